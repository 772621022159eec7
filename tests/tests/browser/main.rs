//! `reprise view`: the server by raw HTTP, and the page in a browser.

mod agreement;
mod comparing;
mod guards;
mod page;
mod server;
mod stage;
mod timeline;
mod trees;

use std::path::Path;

use reprise_tests::Fixture;

fn fixture(name: &str) -> Fixture {
    Fixture::new(Path::new("tests/browser/fixtures").join(name))
}
