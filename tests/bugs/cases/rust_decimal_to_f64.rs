use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

#[test]
fn a_whole_amount_converts_exactly() {
    let amount: Decimal = "100000.000000000000000000".parse().unwrap();
    assert_eq!(amount.to_f64().unwrap(), 100000.0);
}
