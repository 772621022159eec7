//! The built-in rules. A build that links no `Debug` must show what a second build prints.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use reprise_tests::checks::matches;
use reprise_tests::{Fixture, Profile, Sandbox, cargo, reprise_bin, tests_dir};
use serde_json::{Value, json};

use crate::oracle::GONE;

const FOLDER: &str = "tests/values/fixtures/crates";

/// The format that each `show!` and `same!` stands for, by its line.
fn formats(source: &str) -> BTreeMap<u64, String> {
    let format = |line: &str| {
        let (name, rest) = line.trim().strip_suffix(");")?.split_once("!(\"")?;
        Some(match name {
            "show" => rest
                .split_once("\", ")
                .map(|(spec, value)| format!("{{{value}:{spec}}}"))?,
            "same" => format!("{{{}:?}}", rest.split_once("\", ")?.0.replace("\\\"", "\"")),
            _ => return None,
        })
    };
    let lines = (1..).zip(source.lines());
    lines
        .filter_map(|(number, line)| Some((number, format(line)?)))
        .collect()
}

/// The two builds have their memory in different places.
fn without_addresses(text: &str) -> String {
    let mut pieces = text.split("0x");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        text + "0x" + piece.trim_start_matches(|it: char| it.is_ascii_hexdigit())
    })
}

/// What the debugger shows differently from the oracle, which lies beside `silent`. An optimised
/// build may lack parts of some values, but what it shows must be right, and most must be whole.
fn differences(folder: &Path, silent: &Path, profile: Profile) -> Vec<String> {
    let source = folder.join("src/values.rs");
    let formats = formats(&fs::read_to_string(&source).expect("reads the fixture"));
    let mut oracle = Command::new(silent.with_file_name("oracle"));
    let printed = oracle
        .env("RUST_LIB_BACKTRACE", "0")
        .output()
        .expect("runs the oracle");
    assert!(printed.status.success(), "{printed:?}");
    let printed = String::from_utf8(printed.stdout).expect("it prints UTF-8");
    let record = |it: &str| {
        it.split_once(' ')
            .map(|(line, text)| (line.parse().unwrap(), text.to_owned()))
    };
    let printed: BTreeMap<u64, String> = printed.split('\0').filter_map(record).collect();
    assert!(printed.len() > 60, "{printed:?}");

    let sandbox = Sandbox::new();
    let trace = sandbox.record(silent, &[]).trace;
    let (mut shown, mut wrong) = (BTreeMap::new(), Vec::new());
    // Optimised code may not have a line's variables in scope, and one such line fails a whole log.
    let lines = Vec::from_iter(printed.keys());
    for lines in lines.chunks(if profile == Profile::Debug {
        lines.len()
    } else {
        1
    }) {
        let mut log = sandbox.reprise("log");
        log.arg(&trace).arg("--json");
        for &line in lines {
            log.args([
                "--at",
                &format!("{}:{line}", source.display()),
                &formats[line],
            ]);
        }
        let outcome = log.run();
        if profile == Profile::Release && outcome.stderr_text().contains("no variable") {
            shown.insert(*lines[0], GONE.to_owned());
            continue;
        }
        // A caveat would be there.
        wrong.extend(outcome.stderr_text().lines().map(String::from));
        for answer in outcome.assert_success().json() {
            match answer["line"].as_u64().zip(answer["text"].as_str()) {
                Some((line, text)) => drop(shown.entry(line).or_insert(text.to_owned())),
                None => wrong.push(answer.to_string()),
            }
        }
    }
    let mut lacking = 0;
    for (line, expected) in &printed {
        let text = shown.get(line).map_or("no hit", String::as_str);
        let [plain, wanted] = [text, expected].map(without_addresses);
        if plain == wanted {
            continue;
        }
        let is_frank = plain.ends_with(" <unverified>") || matches(&plain, GONE, &wanted);
        lacking += 1;
        if !(profile == Profile::Release && is_frank && 3 * lacking < printed.len()) {
            wrong.push(format!(
                "line {line}\n  shown   {text:.1500}\n  printed {expected:.1500}"
            ));
        }
    }
    wrong
}

/// Skips the test if the compiler cannot build the crates.
fn is_skipped() -> bool {
    let is_old = reprise_tests::rust_version() < 89;
    if is_old {
        reprise_tests::skip("the crates need a newer compiler");
    }
    is_old
}

#[track_caller]
fn assert_reads_as_debug(profile: Profile) {
    if is_skipped() {
        return;
    }
    let silent = cargo::built(FOLDER, profile);
    let wrong = differences(&tests_dir().join(FOLDER), silent, profile);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_value_reads_as_its_debug() {
    assert_reads_as_debug(Profile::Debug);
}

#[test]
#[ignore = "builds the crates with optimisation"]
fn so_does_one_of_an_optimised_build() {
    assert_reads_as_debug(Profile::Release);
}

#[test]
fn an_editors_tree_opens_to_what_a_value_holds() {
    if is_skipped() {
        return;
    }
    let cases = [
        ("mutex", r#"*mutex = Account { balance: 5, data: "d" }"#),
        ("guard", r#"guard.balance = 5, guard.data = "d""#),
        ("rx", "rx[0] = 'a'"),
        ("json", r#"json["a"] = Array [Number(1)]"#),
        ("map", "map[&5] = 'x'"),
        ("request.headers()", r#"request.headers()["te"] = "1""#),
        (
            "error",
            r#"error.chain() = ["lost"], error.root_cause() = "lost", error.source() = None"#,
        ),
    ];
    let sandbox = Sandbox::new();
    let trace = sandbox
        .record(cargo::built(FOLDER, Profile::Debug), &[])
        .trace;
    let location = Fixture::new(format!("{FOLDER}/src/values.rs")).location("trees");
    let mut adapter = Command::new(reprise_bin());
    adapter
        .arg("dap")
        .current_dir(sandbox.work_dir())
        .env("REPRISE_DIR", sandbox.store());
    let mut adapter = adapter
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(adapter.stdout.take().unwrap());
    let mut ask = |command: &str, arguments: Value| {
        let body = json!({"seq": 1, "type": "request", "command": command, "arguments": arguments})
            .to_string();
        write!(
            adapter.stdin.as_ref().unwrap(),
            "Content-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        loop {
            output.by_ref().lines().take(2).for_each(drop);
            let mut messages = serde_json::Deserializer::from_reader(&mut output).into_iter();
            let message: Value = messages.next().expect("the adapter answers").unwrap();
            if message["type"] == "response" {
                assert_eq!(message["success"], true, "{message}");
                return message["body"].clone();
            }
        }
    };
    ask("launch", json!({"trace": trace}));
    for command in [&format!("break {location}"), "continue"] {
        ask("evaluate", json!({"expression": command}));
    }
    for (expression, expected) in cases {
        let top = ask("evaluate", json!({"expression": expression}));
        let children = ask(
            "variables",
            json!({"variablesReference": top["variablesReference"]}),
        );
        let row = |it: &Value| {
            Some(format!(
                "{} = {}",
                it["evaluateName"].as_str()?,
                it["value"].as_str()?
            ))
        };
        let rows: Vec<_> = children["variables"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(row)
            .collect();
        assert_eq!(rows.join(", "), expected);
    }
    assert!(adapter.wait().unwrap().success());
}

/// The requirement for each end of each range of versions in a file of rules, oldest first.
fn claimed(rules: &str) -> Vec<String> {
    let numbers = |version: &str, filler| {
        let numbers = version.split('.').map(|it| it.parse::<u64>().unwrap());
        numbers.chain([filler; 2]).take(3).collect::<Vec<_>>()
    };
    let ranges = rules.lines().filter_map(|it| {
        it.strip_prefix("versions = [\"")?
            .strip_suffix("\"]")?
            .split_once("\", \"")
    });
    let ends = ranges
        .flat_map(|(first, last)| [(numbers(first, 0), first), (numbers(last, u64::MAX), last)]);
    let ends: BTreeSet<_> = ends.collect();
    ends.into_iter()
        .map(|(_, version)| format!("={version}"))
        .collect()
}

#[test]
#[ignore = "builds each crate in several versions"]
fn so_does_one_of_the_oldest_and_the_newest_version_of_each_rule() {
    let (fixture, rules) = (
        tests_dir().join(FOLDER),
        tests_dir().join("../debugger/runtimes/rules"),
    );
    let manifest = fs::read_to_string(fixture.join("Cargo.toml")).unwrap();
    let versions = |line: &str| {
        let file = format!("{}.toml", line.split_once(" = {")?.0.replace('-', "_"));
        Some(claimed(&fs::read_to_string(rules.join(file)).ok()?))
    };
    let rounds = manifest
        .lines()
        .filter_map(versions)
        .map(|it| it.len())
        .max()
        .unwrap();
    let folder = cargo::target_dir().join("crate-versions");
    fs::create_dir_all(folder.join("src")).unwrap();
    for file in ["src/silent.rs", "src/oracle.rs", "src/values.rs"] {
        fs::copy(fixture.join(file), folder.join(file)).unwrap();
    }
    let mut wrong = Vec::new();
    for round in 0..rounds {
        let pin = |line: &str| {
            // parking_lot has no rules of its own, and must be one that takes this lock_api.
            let version = match line.starts_with("parking_lot ") {
                true => ["=0.12.0", "0.12", "=0.13.0", "0.13"][round.min(3)].to_owned(),
                false => versions(line).map(|all| all[round.min(all.len() - 1)].clone())?,
            };
            let [name, _, rest] = line.splitn(3, '"').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(format!("{name}\"{version}\"{rest}"))
        };
        let pinned: Vec<_> = manifest
            .lines()
            .map(|it| pin(it).unwrap_or(it.to_owned()))
            .collect();
        fs::write(folder.join("Cargo.toml"), pinned.join("\n")).unwrap();
        let _ = fs::remove_file(folder.join("Cargo.lock"));
        let mut build = cargo::command();
        build
            .current_dir(&folder)
            .args(["build", "--features=slow", "--target-dir=target"]);
        let found = match cargo::artifacts(&mut build) {
            Ok(_) => differences(&folder, &folder.join("target/debug/crates"), Profile::Debug),
            Err(error) => vec![error],
        };
        wrong.extend(found.into_iter().map(|it| format!("round {round}, {it}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
