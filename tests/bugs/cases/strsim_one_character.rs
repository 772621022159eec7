#[test]
fn a_letter_is_like_itself() {
    assert_eq!(strsim::jaro_winkler("x", "x"), 1.0);
}
