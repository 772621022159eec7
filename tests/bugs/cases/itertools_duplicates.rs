use itertools::Itertools;

#[test]
fn a_duplicate_at_the_end_is_found() {
    let repeated: Vec<_> = [4, 8, 15, 16, 8].into_iter().duplicates().collect();
    assert_eq!(repeated, [8]);
}
