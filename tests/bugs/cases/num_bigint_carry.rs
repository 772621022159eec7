use num_bigint::BigUint;

#[test]
fn a_mersenne_number_can_be_squared() {
    let number = (BigUint::from(1u8) << 2112) - 1u8;
    let square: BigUint = &number * &number;
    assert_eq!(square.bits(), 4224);
}
