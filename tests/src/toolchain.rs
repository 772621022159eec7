//! The compiler and the C library of the programs that are recorded. They need not be reprise's own.

use std::env;
use std::ffi::OsString;
use std::process::Command;
use std::sync::LazyLock;

/// The compiler of the Rust fixtures, for a test that must build one outside the cache.
pub fn rustc() -> OsString {
    let chosen = env::var_os("REPRISE_TEST_RUSTC").or_else(|| env::var_os("RUSTC"));
    chosen.unwrap_or_else(|| "rustc".into())
}

/// The `N` of its version 1.N.
pub fn rust_version() -> u32 {
    static MINOR: LazyLock<u32> = LazyLock::new(|| {
        let output = Command::new(rustc()).arg("--version").output();
        let text = String::from_utf8(output.expect("the compiler is installed").stdout);
        let minor = text.ok().and_then(|it| it.split('.').nth(1)?.parse().ok());
        minor.expect("the compiler has a version")
    });
    *MINOR
}

/// The flags that a fixture is compiled with. They go with [`bootstrap`].
///
/// Fixtures are written for today's Rust, of which an older compiler has some as unstable features.
pub fn rust_flags() -> Vec<String> {
    const STABLE_SINCE: [(u32, &str); 5] = [
        (82, "raw_ref_op"),
        (82, "unsafe_extern_blocks"),
        (85, "noop_waker"),
        (88, "let_chains"),
        (89, "repr128"),
    ];
    let unstable = STABLE_SINCE.iter().filter(|it| rust_version() < it.0);
    let mut flags: Vec<_> =
        (unstable.map(|it| format!("-Zcrate-attr=feature({})", it.1))).collect();
    flags.extend((rust_version() < 85).then(|| "-Zunstable-options".into()));
    flags.push("--edition=2024".into());
    flags.extend(glibc_flag());
    flags
}

/// The value of `RUSTC_BOOTSTRAP`. On a newer compiler, a 1 would turn on the defaults of nightly.
pub fn bootstrap() -> &'static str {
    if rust_version() < 89 { "1" } else { "0" }
}

/// The flag that makes a Rust program run on the C library in `REPRISE_TEST_GLIBC`, if that is set.
pub(crate) fn glibc_flag() -> Option<String> {
    let folder = env::var("REPRISE_TEST_GLIBC").ok()?;
    let loader = format!("--dynamic-linker={folder}/ld-linux-x86-64.so.2");
    Some(format!(
        "-Clink-arg=-Wl,{loader},--disable-new-dtags,-rpath={folder}"
    ))
}
