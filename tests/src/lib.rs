//! What the end-to-end tests share: the binary under test, compiled fixtures, and a sandbox to run
//! them in. These helpers panic when something goes wrong, since that is how a test fails.

#![deny(unsafe_code)]

pub mod cargo;
pub mod checks;
mod fixture;
pub mod network;
pub mod npm;
mod outcome;
pub mod registry;
mod sandbox;
pub mod secrets;
mod tool;
mod toolchain;
mod watchdog;
pub mod workloads;

pub use cargo::{Profile, reprise_bin};
pub use fixture::Fixture;
pub use outcome::{Ending, Outcome};
pub use sandbox::{Recording, Sandbox};
pub use tool::{skip, tool};
pub use toolchain::{bootstrap, rust_flags, rust_version, rustc};
pub use watchdog::{Aim, Watched};

use std::path::Path;

/// The `tests` folder of the repository.
pub fn tests_dir() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The root of the repository.
pub fn checkout() -> &'static Path {
    tests_dir().parent().expect("`tests` is in the repository")
}
