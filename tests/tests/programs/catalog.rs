//! The programs to record: those that the `programs` binary lists, and those built on their own.

use std::ffi::OsString;

use reprise_tests::{Fixture, Profile, Watched, cargo};

#[derive(Clone)]
pub struct Program {
    pub name: String,
    /// As a shell reports it. A program that deadlocks has none.
    pub status: Option<i32>,
    words: Vec<Word>,
}

/// A word of a command line.
#[derive(Clone)]
enum Word {
    Text(String),
    ProgramsBinary,
    Built(Fixture),
}

impl Program {
    /// Builds what the program needs, unless that is cached.
    pub fn command_line(&self, profile: Profile) -> Vec<OsString> {
        let expand = |word: &Word| match word {
            Word::Text(text) => text.into(),
            Word::ProgramsBinary => cargo::programs(profile).into(),
            Word::Built(fixture) => fixture.build(profile).into(),
        };
        self.words.iter().map(expand).collect()
    }
}

pub fn all() -> Vec<Program> {
    [
        listed(),
        linkages(),
        libraries(),
        c_features(),
        sanitizers(),
    ]
    .concat()
}

fn listed() -> Vec<Program> {
    let listing = Watched::new(cargo::programs(Profile::Debug))
        .arg("--list")
        .run();
    let parse = |line: &str| {
        let (name, status) = line.split_once(' ').expect("a name and a status");
        Program {
            name: name.into(),
            status: (status != "deadlock").then(|| status.parse().expect("a status is a number")),
            words: vec![Word::ProgramsBinary, Word::Text(name.into())],
        }
    };
    listing
        .assert_success()
        .stdout_text()
        .lines()
        .map(parse)
        .collect()
}

fn linkages() -> Vec<Program> {
    const STATIC: &str = "-Ctarget-feature=+crt-static";
    const FIXED: &str = "-Crelocation-model=static";
    const STRIPPED: &str = "-Cstrip=symbols";
    const BARE: &[&str] = &[
        "-nostdlib",
        "-static",
        "-s",
        "-fno-stack-protector",
        "-fno-asynchronous-unwind-tables",
    ];
    let builds = [
        ("static_pie", built("linked.rs", &[STATIC])),
        ("fixed_address", built("linked.rs", &[FIXED])),
        ("stripped", built("linked.rs", &[STRIPPED])),
        (
            "static_fixed_stripped",
            built("linked.rs", &[STATIC, FIXED, STRIPPED]),
        ),
        ("without_libc", built("bare.c", BARE)),
        (
            "one_writable_segment",
            built("bare.c", &[BARE, &["-Wl,-N"]].concat()),
        ),
    ];
    builds
        .map(|(name, binary)| standalone("linking", name, vec![binary]))
        .into()
}

fn libraries() -> Vec<Program> {
    let plugin = |version| built("plugin.c", &["-shared", "-fPIC", version]);
    let program = |name: &str| {
        let words = vec![
            built("loader.c", &[]),
            Word::Text(name.into()),
            plugin("-DVERSION=1"),
            plugin("-DVERSION=2"),
        ];
        standalone("libraries", name, words)
    };
    ["side_by_side", "in_turn", "rewritten", "from_threads"]
        .map(program)
        .into()
}

fn c_features() -> Vec<Program> {
    let program = |(name, flags): (&str, &[&str])| {
        standalone(
            "c",
            name,
            vec![built("c_features.c", flags), Word::Text(name.into())],
        )
    };
    [
        ("long_jump", &[][..]),
        ("cancellation", &[]),
        ("vfork_then_exec", &[]),
        ("code_on_stack", &["-zexecstack"]),
    ]
    .map(program)
    .into()
}

fn sanitizers() -> Vec<Program> {
    /// What LeakSanitizer exits with when it finds a leak.
    const LEAKED: i32 = 23;
    let program = |(name, flag, status): (&str, &str, i32)| {
        let words = vec![built("sanitized.c", &[flag]), Word::Text(name.into())];
        Program {
            status: Some(status),
            ..standalone("sanitizers", name, words)
        }
    };
    [
        ("address", "-fsanitize=address", 0),
        ("no_leaks", "-fsanitize=leak", 0),
        ("leaks", "-fsanitize=leak", LEAKED),
    ]
    .map(program)
    .into()
}

fn standalone(subject: &str, name: &str, words: Vec<Word>) -> Program {
    Program {
        name: format!("{subject}::{name}"),
        status: Some(0),
        words,
    }
}

fn built(file: &str, flags: &[&str]) -> Word {
    Word::Built(Fixture::new(format!("programs/standalone/{file}")).flags(flags.iter().copied()))
}
