//! Builds with cargo: the binary under test, and the crates that are recorded.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, OnceLock};

use serde_json::Value;

use crate::{tests_dir, toolchain};

/// How a program to be recorded is compiled. Both keep debug info.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub enum Profile {
    /// Unoptimised.
    Debug,
    /// Optimised.
    Release,
}

impl Profile {
    /// Both profiles, for a test that must hold in each.
    pub const ALL: [Self; 2] = [Self::Debug, Self::Release];

    /// `debug` or `release`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Debug => "debug",
            Self::Release => "release",
        }
    }
}

/// The `reprise` binary: `$REPRISE_BIN`, or else one built on first use, in the profile and target
/// folder of the running test.
pub fn reprise_bin() -> &'static Path {
    // A failure is kept too, so that every test reports it without building again.
    static BINARY: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| {
        if let Some(path) = env::var_os("REPRISE_BIN") {
            return std::fs::canonicalize(path).map_err(|error| format!("REPRISE_BIN: {error}"));
        }
        let folder = profile_dir();
        let name = folder.file_name().expect("a profile folder has a name");
        let mut build = command();
        build.current_dir(tests_dir());
        build.args(["build", "-p", "reprise", "--target-dir"]);
        build.arg(target_dir());
        if name != "debug" {
            build.arg("--profile").arg(name);
        }
        executable(&mut build, "reprise")
    });
    BINARY.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

/// The binary of `tests/programs`, built on first use.
pub fn programs(profile: Profile) -> &'static Path {
    built("programs", profile)
}

/// What [`build_crate`] gives. All tests of a process share one build, or its failure.
pub fn built(folder: &'static str, profile: Profile) -> &'static Path {
    type Build = &'static OnceLock<Result<PathBuf, String>>;
    static BUILDS: LazyLock<Mutex<HashMap<(&str, Profile), Build>>> = LazyLock::new(Mutex::default);
    let mut builds = BUILDS.lock().expect("nothing panics under this lock");
    let build: Build = builds
        .entry((folder, profile))
        .or_insert_with(|| Box::leak(Box::default()));
    drop(builds);
    let binary = build.get_or_init(|| build_crate(folder, profile));
    binary.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

/// Builds the crate in `tests/<folder>`, a workspace of its own, and returns the binary that is
/// named after its folder. With `/oldest` after that folder, its second manifest is used.
pub fn build_crate(folder: &str, profile: Profile) -> Result<PathBuf, String> {
    let own = folder.trim_end_matches("/oldest");
    let name = own.rsplit_once('/').map_or(own, |(_, name)| name);
    let mut build = command();
    // It may have a second manifest, for a compiler without the edition 2024.
    let (usual, oldest) = (
        tests_dir().join(folder),
        tests_dir().join(folder).join("oldest"),
    );
    let is_old = toolchain::rust_version() < 85 && oldest.exists();
    build.current_dir(if is_old { oldest } else { usual });
    build.args(["build", "--locked", "--target-dir"]);
    // The two manifests would write the same binary.
    build.arg(target_dir().join(format!("{name}{}", &folder[own.len()..])));
    build.env("RUSTC", toolchain::rustc());
    build.envs(toolchain::glibc_flag().map(|flag| ("CARGO_ENCODED_RUSTFLAGS", flag)));
    if profile == Profile::Release {
        build.arg("--release");
    }
    executable(&mut build, name)
}

/// The cargo that started this process, or else the one on the path.
pub fn command() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// Runs a cargo build command, and returns its JSON messages about executables.
pub fn artifacts(build: &mut Command) -> Result<Vec<Value>, String> {
    let output = build
        .arg("--message-format=json-render-diagnostics")
        .output()
        .map_err(|error| format!("cannot run {build:?}: {error}"))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{build:?} failed\n{stderr}"));
    }
    Ok(String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["executable"].is_string())
        .collect())
}

/// The target folder that holds the running executable.
pub fn target_dir() -> PathBuf {
    let mut folder = profile_dir();
    folder.pop();
    folder
}

fn profile_dir() -> PathBuf {
    let mut folder = env::current_exe().expect("the running executable has a path");
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    folder
}

fn executable(build: &mut Command, name: &str) -> Result<PathBuf, String> {
    artifacts(build)?
        .iter()
        .find(|artifact| artifact["target"]["name"] == name)
        .and_then(|artifact| artifact["executable"].as_str())
        .map(PathBuf::from)
        .ok_or_else(|| format!("{build:?} built no binary named {name}"))
}
