use similar::Algorithm;
use similar::algorithms::{Capture, diff_slices};

#[test]
fn equal_lists_are_one_equal_run() {
    let colours = ["red", "green", "blue"];
    let mut capture = Capture::new();
    diff_slices(Algorithm::Lcs, &mut capture, &colours, &colours).unwrap();
    assert_eq!(capture.ops().len(), 1);
}
