use dissimilar::Chunk;

#[test]
fn the_chunks_add_up_to_both_texts() {
    let (old, new) = ("<乀丁 words 一>", "<一 words 丁>");
    let mut rebuilt = (String::new(), String::new());
    for chunk in dissimilar::diff(old, new) {
        if let Chunk::Equal(text) | Chunk::Delete(text) = chunk {
            rebuilt.0 += text;
        }
        if let Chunk::Equal(text) | Chunk::Insert(text) = chunk {
            rebuilt.1 += text;
        }
    }
    assert_eq!(rebuilt, (old.to_owned(), new.to_owned()));
}
