use rangemap::RangeMap;

#[test]
fn neighbours_with_one_value_are_joined() {
    let mut rooms = RangeMap::new();
    rooms.insert(8..12, "free");
    rooms.insert(12..15, "booked");
    rooms.insert(12..15, "free");
    let ranges: Vec<_> = rooms.iter().map(|(range, _)| range.clone()).collect();
    assert_eq!(ranges, [8..15]);
}
