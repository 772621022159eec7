use wildmatch::WildMatch;

#[test]
fn a_doubled_letter_does_not_match() {
    let pattern = WildMatch::new("*.rs");
    let names = ["main.rs", "notes.rrs", "lib.c"];
    let matches: Vec<_> = names
        .into_iter()
        .filter(|name| pattern.is_match(name))
        .collect();
    assert_eq!(matches, ["main.rs"]);
}
