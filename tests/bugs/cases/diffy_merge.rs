#[test]
fn a_change_on_both_sides_is_merged_once() {
    let base = "one\ntwo\nthree\nfour\nfive\n";
    let ours = "zero\none\ntwo\nthree\n4\nfive\n";
    let theirs = "one\ntwo\nthree\n4\nfive\n";
    let merged = diffy::merge(base, ours, theirs).unwrap();
    assert_eq!(merged, "zero\none\ntwo\nthree\n4\nfive\n");
}
