#[test]
fn jaro_agrees_with_its_definition() {
    let similarity = strsim::jaro("abcdefgh", "cdabefgh");
    assert_eq!((similarity * 1000.0).round(), 917.0);
}
