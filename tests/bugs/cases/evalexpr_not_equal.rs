#[test]
fn unequal_numbers_are_unequal() {
    let differs = evalexpr::eval_boolean("2 * 3 != 7").unwrap();
    assert_eq!(differs, true);
}
