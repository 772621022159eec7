//! The package with unit tests, a feature and doctests.

/// What is left after a sale.
///
/// ```
/// let expected = if std::env::var_os("BAD_DOCTEST").is_some() { 4 } else { 3 };
/// assert_eq!(stock::left(5, 2), expected);
/// ```
///
/// ```should_panic,standalone_crate
/// stock::left(1, 2);
/// ```
pub fn left(had: u32, sold: u32) -> u32 {
    let left = had.checked_sub(sold).expect("more was sold than there was"); // @sale
    left + u32::from(cfg!(feature = "miscount"))
}

#[test]
fn counts() {
    assert_eq!(left(5, 2), 3);
}
