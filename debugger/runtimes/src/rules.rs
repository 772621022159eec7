//! The built-in rules, which say what the types of common crates show and hold.

/// Names each file in `rules` after its crate.
macro_rules! rules {
    ($($library:literal),* $(,)?) => {
        &[$(($library, include_str!(concat!("../rules/", $library, ".toml")))),*]
    };
}

/// The text of each crate's rules, by the name that the crate has in paths.
pub const RULES: &[(&str, &str)] = rules![
    "anyhow",
    "arrayvec",
    "bytes",
    "chrono",
    "crossbeam_channel",
    "dashmap",
    "deranged",
    "eyre",
    "http",
    "indexmap",
    "jiff",
    "lock_api",
    "serde_json",
    "slab",
    "smallvec",
    "std",
    "time",
    "tokio",
    "url",
    "uuid",
];
