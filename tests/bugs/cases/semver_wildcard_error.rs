use semver::VersionReq;

#[test]
fn the_error_blames_the_wildcard() {
    let error = VersionReq::parse(">=1.2, *").unwrap_err();
    assert_eq!(
        error.to_string(),
        "wildcard req (*) must be the only comparator in the version req"
    );
}
