//! Sizes, times, commands and endings, as people read them.

#![forbid(unsafe_code)]

mod json;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;
use reprise_runtimes::stdlib;
use reprise_trace::Ending;

pub use self::json::{
    FileLine, TaggedEnding, absolute_path, channel_name, lossy_path, lossy_words, tagged_ending,
};

/// `1 thread`, `2 threads`, `3 processes`.
pub fn count(number: usize, noun: &str) -> String {
    match number {
        1 => format!("1 {noun}"),
        _ if noun.ends_with('s') => format!("{number} {noun}es"),
        _ => format!("{number} {noun}s"),
    }
}

/// `512 B`, `1.5 MB`.
pub fn size(bytes: u64) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.iter().find(|(unit, _)| bytes as f64 >= *unit) {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

/// `12 ms`, `3.4 s`, `2 min`, `5 h`, `3 d`.
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{} ms", duration.as_millis()),
        1..10 => format!("{:.1} s", duration.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} d", seconds / 86_400),
    }
}

/// `SIGSEGV`, or `signal 40` for one without a name.
pub fn signal(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |name| name.to_string())
}

/// `ENOENT`.
pub fn errno(number: i32) -> String {
    format!("{:?}", nix::errno::Errno::from_raw(number))
}

/// How a run ended. There is no ending if the trace was cut short.
pub fn ending(ending: Option<Ending>) -> String {
    match ending {
        Some(Ending::Exited(status)) => format!("exit status {status}"),
        Some(Ending::Killed(number)) => format!("killed by {}", signal(number)),
        Some(Ending::Interrupted(number)) => format!("interrupted by {}", signal(number)),
        Some(Ending::Replaced) => "became another program".into(),
        Some(Ending::Deadlock) => "deadlock".into(),
        Some(Ending::Timeout) => "timed out".into(),
        Some(Ending::Outlived) => "still running at the end".into(),
        None => "cut short".into(),
    }
}

/// A word as it would be typed to a shell, on one line.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let Some(word) = word.as_ref().to_str() else {
        return format!("$'{}'", word.as_ref().as_bytes().escape_ascii());
    };
    let is_plain = |c: char| c.is_alphanumeric() || "%+,-./:=@_".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else if word.contains(char::is_control) {
        let spell = |c: char| match c.is_ascii() || c.is_control() {
            true => c.to_string().as_bytes().escape_ascii().to_string(),
            false => c.into(),
        };
        format!("$'{}'", word.chars().map(spell).collect::<String>())
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// A command as it would be typed to a shell.
pub fn command(words: &[impl AsRef<OsStr>]) -> String {
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// `text` with its control characters spelt out, so that it cannot steer the terminal.
pub fn printable(text: &str) -> String {
    let spell = |c: char| match c.is_control() {
        true => c.escape_debug().to_string(),
        false => c.into(),
    };
    text.chars().map(spell).collect()
}

/// The start of `text`, in at most `width` characters.
pub fn clipped(text: &str, width: usize) -> String {
    if text.chars().count() <= width {
        return text.to_owned();
    }
    text.chars().take(width - 1).chain(['…']).collect()
}

/// `path`, from the current folder if it lies within. A library's file is given from its crate.
pub fn path(path: &Path) -> String {
    let text = path.to_string_lossy();
    let after_hash = |folder| {
        let (hashed, rest) = text.split_once(folder)?.1.split_once('/')?;
        let digits = hashed.bytes().rev().take_while(u8::is_ascii_hexdigit);
        (digits.count() >= 16).then_some(rest)
    };
    if let Some(rest) = after_hash(stdlib::SOURCES).or_else(|| after_hash("/registry/src/")) {
        return printable(rest);
    }
    let here = std::env::current_dir().unwrap_or_default();
    let within = path.strip_prefix(&here).ok();
    let within = within.filter(|rest| here.parent().is_some() && *rest != Path::new(""));
    printable(&within.unwrap_or(path).to_string_lossy())
}

/// Lines whose cells are padded into columns.
pub fn table<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let widths: [usize; N] = std::array::from_fn(|column| {
        let cells = rows.iter().map(|row| row[column].chars().count());
        cells.max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).filter(|(_, width)| *width > 0);
        let padded: Vec<_> = cells
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        padded.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_librarys_file_is_given_from_its_crate() {
        let short = |whole: &str| path(whole.as_ref());
        let downloaded = "/c/registry/src/index-0123456789abcdef/rand-0.9.0/src/lib.rs";
        assert_eq!(short(downloaded), "rand-0.9.0/src/lib.rs");
        assert_eq!(
            short("/rustc/0123456789abcdef0123/library/a.rs"),
            "library/a.rs"
        );
        assert_eq!(short("/p/registry/src/db/a.rs"), "/p/registry/src/db/a.rs");
    }

    #[test]
    fn a_shell_reads_a_command_back() {
        let words = [
            "plain",
            "",
            "two words",
            "it's",
            "$HOME",
            "a\n'b'\\",
            "é*",
            "é\x1b",
        ];
        let mut words = words.map(OsStr::new).to_vec();
        words.push(OsStr::from_bytes(b"caf\xe9"));
        let script = format!("printf '%s|' {}", command(&words));
        let shell = std::process::Command::new("bash")
            .args(["-c", &script])
            .output();
        assert_eq!(
            shell.unwrap().stdout,
            [words.join("|".as_ref()).as_bytes(), b"|"].concat()
        );
    }
}
