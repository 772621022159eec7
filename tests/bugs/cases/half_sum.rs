use half::bf16;

#[test]
fn weights_add_up() {
    let weights = [1.5, 2.0, 4.0].map(bf16::from_f32);
    let total: bf16 = weights.iter().sum();
    assert_eq!(total.to_f32(), 7.5);
}
