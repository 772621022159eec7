#[test]
fn colours_take_no_room() {
    let text = "\x1b[31mred\x1b[0m and \x1b[34mblue\x1b[0m";
    assert_eq!(textwrap::wrap(text, 16), [text]);
}
