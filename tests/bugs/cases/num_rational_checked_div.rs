use num_rational::Ratio;
use num_traits::CheckedDiv;

#[test]
fn zero_by_zero_is_none() {
    let done = Ratio::new(0, 4);
    let total = Ratio::new(1, 2) - Ratio::new(2, 4);
    assert_eq!(done.checked_div(&total), None);
}
