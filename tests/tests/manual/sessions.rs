//! Runs each `console` block of the manual, and compares what it prints.
//!
//! The comment before a block says where: `<!-- in stock -->` is a copy of that example, which the
//! blocks of a page share, and `<!-- in stock, after COMMAND -->` prepares it first. A session that
//! needs another program names its test instead: `<!-- tested in PATH -->`.

use std::fs;
use std::path::Path;

use reprise_tests::checks::matches;
use reprise_tests::{Sandbox, checkout, reprise_bin};

use crate::pages;

/// A number after one of these words differs from run to run.
const CHANCY: [&str; 6] = ["run", "--seed", "thread", "after", "took", "in"];

/// The starts of the lines of progress that only a busy machine prints.
const PROGRESS: [&str; 2] = ["reprise: hunting: ", "  replaying it to find the failure"];

/// A line of the shell, with what is typed into it and what it prints.
#[derive(Default)]
struct Exchange {
    command: String,
    input: String,
    output: String,
}

fn exchanges(block: &str) -> Vec<Exchange> {
    let mut all = Vec::<Exchange>::new();
    for line in block.lines() {
        if let Some(command) = line.strip_prefix("$ ") {
            all.push(Exchange {
                command: command.into(),
                ..Exchange::default()
            });
            continue;
        }
        let last = all.last_mut().expect("a block opens with a command");
        match line.strip_prefix("(reprise) ") {
            Some(typed) => last.input += &format!("{typed}\n"),
            None => last.output += &format!("{line}\n"),
        }
    }
    all
}

fn is_moment(word: &str) -> bool {
    let is_number = |part: &str| u64::from_str_radix(part, 16).is_ok();
    word.split('.').count() >= 3 && word.split('.').all(is_number)
}

/// The name of a test binary, if that is what this is, without cargo's hash.
fn unhashed(word: &str) -> Option<&str> {
    let (name, hash) = word.rsplit_once('-')?;
    (hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok()).then_some(name)
}

/// The words of some output, without the moments, ids and times in it.
fn steady(text: &str) -> String {
    let is_progress = |line: &&str| PROGRESS.iter().any(|start| line.starts_with(start));
    let lines = text.lines().filter(|line| !is_progress(line));
    let words = lines.flat_map(|it| it.split(|c: char| c.is_whitespace() || "()[],;".contains(c)));
    let (mut kept, mut before) = (Vec::new(), "");
    for word in words.filter(|word| !word.is_empty()) {
        let is_chancy = word.starts_with(|c: char| c.is_ascii_digit())
            && (CHANCY.contains(&before) || before.ends_with('\''));
        if !(is_chancy || is_moment(word) || ["ms", "s"].contains(&word.trim_end_matches(':'))) {
            kept.push(unhashed(word).unwrap_or(word));
        }
        before = word;
    }
    kept.join(" ").replace(" …", "…").replace("… ", "…")
}

/// Whether `said` is `shown`, but for what varies, and with anything in place of each `…`.
fn agrees(shown: &str, said: &str) -> bool {
    matches(&steady(shown), "…", &steady(said))
}

fn run(sandbox: &Sandbox, example: &str, exchange: &Exchange) -> String {
    let folder = sandbox.work_dir().join(example);
    if !folder.exists() {
        let mut copy = sandbox.command("cp");
        copy.arg("-r")
            .arg(checkout().join("examples").join(example));
        copy.arg(".").run().assert_success();
        let _ = fs::remove_dir_all(folder.join("target"));
    }
    let words = exchange.command.split(' ');
    let words =
        words.map(|it| unhashed(it).map_or(it.into(), |name| format!("{name}-{}", "?".repeat(16))));
    let script = format!(
        "PATH=$0:$PATH; exec 2>&1; {}",
        Vec::from_iter(words).join(" ")
    );
    let mut shell = sandbox.command("sh");
    shell
        .args(["-c", &script])
        .arg(reprise_bin().parent().unwrap());
    shell.current_dir(folder).env("CARGO_TARGET_DIR", "target");
    shell.stdin(exchange.input.as_str()).run().stdout_text()
}

/// Gives the number of commands that it has run.
fn check(page: &Path, text: &str) -> usize {
    let (sandbox, mut count) = (Sandbox::new(), 0);
    let parts: Vec<_> = text.split("```console\n").collect();
    for [before, after] in parts.windows(2).map(|two| [two[0], two[1]]) {
        let block = after.split("```").next().unwrap();
        let comment = before
            .lines()
            .last()
            .and_then(|it| it.strip_prefix("<!-- ")?.strip_suffix(" -->"));
        let comment =
            comment.unwrap_or_else(|| panic!("{}: nothing runs\n{block}", page.display()));
        if let Some(test) = comment.strip_prefix("tested in ") {
            assert!(checkout().join(test).exists(), "there is no {test}");
            continue;
        }
        let place = comment.strip_prefix("in ").expect(comment);
        let (example, command) = place.split_once(", after ").unwrap_or((place, "true"));
        run(&sandbox, example, &exchanges(&format!("$ {command}"))[0]);
        for exchange in exchanges(block) {
            let said = run(&sandbox, example, &exchange);
            let (command, output) = (&exchange.command, &exchange.output);
            assert!(
                agrees(output, &said),
                "{}: `{command}` should print\n{output}\nbut printed\n{said}",
                page.display()
            );
            count += 1;
        }
    }
    count
}

#[test]
fn every_session_is_true() {
    let pages = pages();
    let commands: usize = std::thread::scope(|scope| {
        let checks = pages
            .iter()
            .map(|(path, text)| scope.spawn(|| check(path, text)));
        Vec::from_iter(checks)
            .into_iter()
            .map(|it| it.join().unwrap())
            .sum()
    });
    assert!(commands > 15, "only {commands} commands were run");
}

#[test]
fn only_what_varies_is_let_pass() {
    assert!(agrees(
        "run 3 failed at 1.20.5f … took 9 ms: x",
        "run 7 failed at 1.31.4e and so took 1.2 s: x"
    ));
    assert!(!agrees("have 5 … x", "have 2 x"));
    assert!(!agrees("a … b", "a b c"));
}
