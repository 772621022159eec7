//! Command lines in which our options are mixed with cargo's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// cargo's options whose value may be a word of its own.
const TAKE_A_VALUE: [&str; 19] = [
    "--bench",
    "--bin",
    "--color",
    "--config",
    "--example",
    "--exclude",
    "--features",
    "--jobs",
    "--manifest-path",
    "--message-format",
    "--package",
    "--profile",
    "--target",
    "--target-dir",
    "--test",
    "-F",
    "-Z",
    "-j",
    "-p",
];

const CHOOSE_TARGETS: [&str; 11] = [
    "--all-targets",
    "--bench",
    "--benches",
    "--bin",
    "--bins",
    "--doc",
    "--example",
    "--examples",
    "--lib",
    "--test",
    "--tests",
];

/// Rewrites `reprise test WORDS` as `reprise test OURS -- CARGO'S`, and likewise `run` and `sweep`.
/// So our options may stand anywhere, and a `--` of the user's reaches cargo.
pub fn separate_options(mut ours: Vec<OsString>, cli: &clap::Command) -> Vec<OsString> {
    let name = ours
        .get(1)
        .filter(|it| ["test", "run", "sweep"].iter().any(|name| it == name));
    let Some(command) = name.and_then(|name| cli.find_subcommand(name)) else {
        return ours;
    };
    let mut words = ours.split_off(2).into_iter();
    let mut cargos = Vec::new();
    while let Some(word) = words.next() {
        let (name, value) = split(&word);
        let is_named = |option: &&clap::Arg| {
            (option.get_long()).is_some_and(|long| name.strip_prefix("--") == Some(long))
        };
        let (owner, takes_value) = match command.get_arguments().find(is_named) {
            Some(option) => (&mut ours, option.get_action().takes_values()),
            None if ["-h", "--help"].contains(&name) => (&mut ours, false),
            // For `cargo run`, the program's arguments begin with the first plain word.
            None if word == "--" || command.get_name() == "run" && !name.starts_with('-') => {
                cargos.extend([word].into_iter().chain(words));
                break;
            }
            None => (&mut cargos, TAKE_A_VALUE.contains(&name)),
        };
        let value = (takes_value && value.is_none()).then(|| words.next());
        owner.extend([word].into_iter().chain(value.flatten()));
    }
    ours.push("--".into());
    ours.extend(cargos);
    ours
}

/// `--name=value` in its two parts.
fn split(word: &OsStr) -> (&str, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=');
    let name = parts.next().and_then(|name| str::from_utf8(name).ok());
    let value = parts.next().map(OsStr::from_bytes);
    (name.unwrap_or_default(), value)
}

/// Those of cargo's options that affect recording.
#[derive(Debug, Default, PartialEq)]
pub struct CargoOptions {
    /// The profile, unless it is the subcommand's own.
    pub profile: Option<String>,
    /// Each `--target`.
    pub targets: Vec<String>,
    /// Each `--config`.
    pub configs: Vec<String>,
    /// How many words there are up to the end of the last of those.
    pub configs_end: usize,
    /// Whether it is only to build the tests, or to list them.
    pub runs_nothing: bool,
    /// Whether `--doc` is given.
    pub has_only_doctests: bool,
    /// Whether that or any other option chooses among the package's targets.
    pub chooses_targets: bool,
}

impl CargoOptions {
    /// Reads the arguments of `cargo SUBCOMMAND`.
    pub fn of(subcommand: &str, words: &[OsString]) -> Self {
        let mut options = Self {
            runs_nothing: subcommand == "test" && words.iter().any(|word| word == "--list"),
            ..Self::default()
        };
        let count = words.len();
        let mut words = words.iter().map(OsString::as_os_str);
        while let Some(word) = words.next().filter(|word| *word != "--") {
            let (name, mut value) = split(word);
            if value.is_none() && TAKE_A_VALUE.contains(&name) {
                value = words.next();
            }
            let value = value.map(|value| value.display().to_string());
            // Short options may run together, as in `-qr`.
            let is_release = name.starts_with('-') && name[1..].trim_matches(['q', 'v']) == "r";
            options.chooses_targets |= CHOOSE_TARGETS.contains(&name);
            match name {
                _ if is_release || name == "--release" => options.profile = Some("release".into()),
                "--profile" => options.profile = value,
                "--target" => options.targets.extend(value),
                "--config" => {
                    options.configs.extend(value);
                    options.configs_end = count - words.len();
                }
                "--doc" => options.has_only_doctests = true,
                "--no-run" => options.runs_nothing = true,
                _ if subcommand == "run" && !name.starts_with('-') => break,
                _ => {}
            }
        }
        options
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn our_options_may_stand_anywhere_before_the_programs() {
        for (typed, sorted) in [
            (
                "test pay --timeout 5 -p bank --chaos",
                "test --timeout 5 --chaos -- pay -p bank",
            ),
            ("test --seed=1 -- --seed 2", "test --seed=1 -- -- --seed 2"),
            ("test --keep-going -h", "test -h -- --keep-going"),
            (
                "run --bin app --chaos in --seed 2",
                "run --chaos -- --bin app in --seed 2",
            ),
            ("record app --chaos", "record app --chaos"),
        ] {
            let found =
                separate_options(words(&format!("reprise {typed}")), &crate::Cli::command());
            assert_eq!(found[1..], words(sorted));
        }
    }

    #[test]
    fn only_cargos_own_options_are_read() {
        let profile = |subcommand, line| CargoOptions::of(subcommand, &words(line)).profile;
        assert_eq!(profile("test", "pay -qr").unwrap(), "release");
        assert_eq!(profile("test", "--profile=ci").unwrap(), "ci");
        assert_eq!(profile("test", "-- --release"), None);
        assert_eq!(profile("run", "input --release"), None);
        assert_eq!(
            CargoOptions::of("run", &words("--target a --target=b")).targets,
            ["a", "b"]
        );
    }
}
