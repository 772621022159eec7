//! `reprise view`: the server by raw HTTP, and the page in Chromium.

mod agreement;
mod guards;
mod page;
mod server;
mod timeline;
mod trees;

use std::path::Path;

use reprise_tests::Fixture;

fn fixture(name: &str) -> Fixture {
    Fixture::new(Path::new("tests/browser/fixtures").join(name))
}
