use url::Url;

#[test]
fn a_link_to_another_folder_keeps_its_file() {
    let page = Url::parse("https://example.com/guide/index.html").unwrap();
    let target = Url::parse("https://example.com/api/index.html").unwrap();
    assert_eq!(page.make_relative(&target).unwrap(), "../api/index.html");
}
