use rangemap::RangeMap;

#[test]
fn ranges_that_touch_have_no_gap() {
    let mut day = RangeMap::new();
    day.insert(9..11, "review");
    day.insert(11..12, "lunch");
    let gaps: Vec<_> = day.gaps(&(8..17)).collect();
    assert_eq!(gaps, [8..9, 12..17]);
}
