use diffy::Patch;

#[test]
fn hunks_may_touch() {
    let text = "--- old\n+++ new\n@@ -1,2 +1,2 @@\n a\n-b\n+B\n@@ -3,2 +3,2 @@\n-c\n+C\n d\n";
    let patch = Patch::from_str(text).unwrap();
    assert_eq!(patch.hunks().len(), 2);
}
