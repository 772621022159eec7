use url::Url;

#[test]
fn a_url_without_a_host_has_no_user() {
    let url = Url::parse("app:/.//settings").unwrap();
    assert_eq!(url.username(), "");
}
