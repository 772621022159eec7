//! Libraries that take turns at one address are told apart.

use reprise_tests::{Fixture, Profile};

use crate::{Case, texts};

#[test]
fn each_library_is_itself_while_it_is_loaded() {
    let [host, plugin] =
        ["host", "plugin"].map(|name| Fixture::new(format!("tests/debugger/fixtures/{name}.c")));
    let [first, second] = ["-DFIRST", "-DSECOND"].map(|which| {
        let library = plugin.clone().flags(["-shared", "-fPIC", which]);
        library.build(Profile::Debug).display().to_string()
    });
    let case = Case::of(
        &host.build(Profile::Debug),
        plugin,
        &[&first, &second, &first],
    );
    let addresses: Vec<_> = case.printed.lines().collect();
    assert_eq!(addresses, [addresses[0]; 3]);

    assert_eq!(
        texts(&case.ask(&["log @first {doubled}"])["hits"]),
        ["2", "6"]
    );
    assert_eq!(texts(&case.ask(&["log @second {tripled}"])["hits"]), ["6"]);
    case.check(&[
        "until @second => second",
        "print tripled == 6",
        "break run",
        "continue",
        "step => first",
        "print doubled == 6",
        "reverse-continue 2",
        "next => second",
        "reverse-until @first => first",
        "print doubled == 2",
    ]);
}
