use fixedbitset::FixedBitSet;

#[test]
fn counts_to_the_end_of_a_full_block() {
    let mut seats = FixedBitSet::with_capacity(64);
    seats.insert(3);
    seats.insert(40);
    assert_eq!(seats.count_ones(..), 2);
}
