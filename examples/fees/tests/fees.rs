use fees::shipping;

#[test]
fn a_letter_is_light() {
    assert_eq!(shipping(1), 5);
}

#[test]
fn a_parcel_of_20_kg_is_heavy() {
    assert_eq!(shipping(20), 15);
}
