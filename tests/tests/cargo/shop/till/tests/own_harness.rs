//! A test that would choke on the standard harness's options.

use std::env;

fn main() {
    assert!(!env::args().any(|word| word == "--list" || word == "--nocapture"));
    assert_eq!(env::var("CARGO_PKG_NAME").unwrap(), "till");
    assert!(std::path::Path::new("tests/own_harness.rs").exists());
    println!("own harness, wrapped in {:?}", env::var("WRAPPER").ok());
}
