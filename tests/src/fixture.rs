//! Single-file Rust and C programs, compiled into a cache that is keyed by their content.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::cargo::{Profile, target_dir};
use crate::{tests_dir, toolchain};

/// A `.rs` or `.c` file that compiles alone. Files that it includes are not part of the cache key.
#[derive(Clone, Debug)]
pub struct Fixture {
    source: PathBuf,
    flags: Vec<String>,
}

impl Fixture {
    /// The fixture at `source`, which is absolute or relative to the `tests` folder.
    pub fn new(source: impl AsRef<Path>) -> Self {
        Self {
            source: tests_dir().join(source),
            flags: Vec::new(),
        }
    }

    /// Adds compiler flags. They come last, so `-g0` or `-Cstrip=debuginfo` undoes the default `-g`.
    #[must_use]
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// The absolute path of the source file.
    pub fn source(&self) -> &Path {
        &self.source
    }

    /// The number of the one line that ends in the comment `// @marker`.
    #[track_caller]
    pub fn line(&self, marker: &str) -> u32 {
        let comment = format!("// @{marker}");
        let text = self.text();
        let lines: Vec<u32> = (1..)
            .zip(text.lines())
            .filter(|(_, line)| line.trim_end().ends_with(&comment))
            .map(|(number, _)| number)
            .collect();
        match lines[..] {
            [line] => line,
            _ => panic!(
                "`{comment}` is on lines {lines:?} of {}; it must be on one",
                self.source.display()
            ),
        }
    }

    /// The marked line as `file.rs:LINE`, ready for `break` or `log`.
    #[track_caller]
    pub fn location(&self, marker: &str) -> String {
        let file = self.source.file_name().expect("a fixture is a file");
        format!("{}:{}", file.display(), self.line(marker))
    }

    /// `command`, with the marked line's location in place of each word `@marker`.
    #[track_caller]
    pub fn expand(&self, command: &str) -> String {
        let word = |word: &str| match word.strip_prefix('@') {
            Some(marker) => self.location(marker),
            None => word.to_owned(),
        };
        command.split(' ').map(word).collect::<Vec<_>>().join(" ")
    }

    /// Compiles the fixture unless the cache has it. Tests share the result, so a test that changes
    /// or deletes it works on a copy from [`Sandbox::copy`](crate::Sandbox::copy).
    #[track_caller]
    pub fn build(&self, profile: Profile) -> PathBuf {
        let compiler = Compiler::of(&self.source);
        let mut compile = compiler.command(profile);
        let mut key = DefaultHasher::new();
        // The path counts, since it ends up in the debug info.
        (
            self.text(),
            &self.source,
            &self.flags,
            Vec::from_iter(compile.get_args()),
            compiler.version(),
            toolchain::glibc_flag(),
        )
            .hash(&mut key);
        let folder = target_dir().join(format!("fixtures/{:016x}", key.finish()));
        let name = self.source.file_stem().expect("a fixture is a file");
        let binary = folder.join(name);
        // A test that needs the fixture while another compiles it waits for that.
        fs::create_dir_all(&folder).expect("creates the fixture cache");
        let turn = File::open(&folder).expect("opens the fixture's folder");
        turn.lock().expect("locks the fixture's folder");
        if binary.exists() {
            return binary;
        }
        let scratch = tempfile::tempdir_in(&folder).expect("creates a scratch folder");
        let fresh = scratch.path().join(name);
        // cargo's debug builds are incremental, which splits a crate into many more units.
        if let (Compiler::Rust, Profile::Debug) = (compiler, profile) {
            compile.arg(format!("-Cincremental={}", scratch.path().display()));
        }
        compile
            .arg(&self.source)
            .arg("-o")
            .arg(&fresh)
            .args(&self.flags);
        let output = compile.output().expect("the compiler starts");
        assert!(
            output.status.success(),
            "{compile:?} failed\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        fs::rename(&fresh, &binary).expect("moves the fixture into the cache");
        binary
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.source)
            .unwrap_or_else(|error| panic!("cannot read {}: {error}", self.source.display()))
    }
}

#[derive(Clone, Copy)]
enum Compiler {
    Rust,
    C,
}

impl Compiler {
    fn of(source: &Path) -> Self {
        match source.extension().and_then(|extension| extension.to_str()) {
            Some("rs") => Self::Rust,
            Some("c") => Self::C,
            _ => panic!("{} is neither Rust nor C", source.display()),
        }
    }

    fn program(self) -> OsString {
        match self {
            Self::Rust => toolchain::rustc(),
            Self::C => std::env::var_os("CC").unwrap_or_else(|| "cc".into()),
        }
    }

    fn version(self) -> &'static [u8] {
        static VERSIONS: [OnceLock<Vec<u8>>; 2] = [const { OnceLock::new() }; 2];
        VERSIONS[self as usize].get_or_init(|| {
            let output = Command::new(self.program()).arg("--version").output();
            output.expect("the compiler is installed").stdout
        })
    }

    fn command(self, profile: Profile) -> Command {
        let mut command = Command::new(self.program());
        if let Self::Rust = self {
            command.args(toolchain::rust_flags());
            command.env("RUSTC_BOOTSTRAP", toolchain::bootstrap());
        }
        command.arg("-g").args(match (self, profile) {
            (Self::Rust, Profile::Debug) => &[][..],
            (Self::Rust, Profile::Release) => &["-O"],
            (Self::C, Profile::Debug) => &["-pthread", "-O0"],
            (Self::C, Profile::Release) => &["-pthread", "-O2"],
        });
        command
    }
}
