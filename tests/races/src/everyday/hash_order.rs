//! The first route that matches wins, in the order of a `HashMap`. One run in eight, that is the
//! catch-all. There is only one thread.

use std::collections::HashMap;

use crate::Version;

const PATH: &str = "/a/b/c/d/e/f/g/index.html";

pub fn run(version: Version) {
    let mut routes = HashMap::from([("/", "not found")]);
    routes.extend((1..8).map(|depth| (&PATH[..2 * depth], "files")));

    let mut matching = routes.keys().filter(|prefix| PATH.starts_with(**prefix));
    let route = match version {
        Version::Buggy => matching.next(),
        Version::Fixed => matching.max_by_key(|prefix| prefix.len()),
    };
    assert_eq!(routes[route.unwrap()], "files");
}
