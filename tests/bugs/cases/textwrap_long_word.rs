use textwrap::Wrapper;

#[test]
fn a_long_word_gets_a_line_of_its_own() {
    let wrapper = Wrapper::new(6).break_words(false);
    assert_eq!(
        wrapper.wrap("an enormously big cat"),
        ["an", "enormously", "big", "cat"]
    );
}
