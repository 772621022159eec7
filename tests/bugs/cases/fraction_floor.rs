use fraction::Fraction;

#[test]
fn floor_goes_down_below_zero() {
    let balance = Fraction::new(1u64, 2u64) - Fraction::new(4u64, 1u64);
    assert_eq!(balance.floor().to_string(), "-4");
}
