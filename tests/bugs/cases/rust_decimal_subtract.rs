use rust_decimal::Decimal;

#[test]
fn subtraction_survives_a_large_scale() {
    let mut dust = Decimal::new(3, 28);
    dust.rescale(29);
    let difference = dust - Decimal::new(1, 1);
    assert_eq!(difference.to_string(), "-0.0999999999999999999999999997");
}
