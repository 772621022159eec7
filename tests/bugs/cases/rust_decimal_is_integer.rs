use rust_decimal::Decimal;

#[test]
fn a_half_is_no_integer() {
    let price: Decimal = "2.5000000000".parse().unwrap();
    assert_eq!(price.is_integer(), false);
}
