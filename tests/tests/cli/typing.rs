//! What people really type and save: odd paths, Windows line ends, pasted locations, `| head`.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use reprise_tests::{Sandbox, reprise_bin, rustc};

use crate::{built, fixture, stored};

const BOM: &str = "\u{feff}";

#[test]
fn paths_may_hold_any_bytes() {
    for name in [&b"two words"[..], "größe 日本".as_bytes(), b"caf\xe9"] {
        let (sandbox, name) = (Sandbox::new(), OsStr::from_bytes(name));
        let folder = sandbox.work_dir().join(name);
        fs::create_dir(&folder).unwrap();
        let (program, trace) = (folder.join(name), Path::new(name).with_extension("trace"));
        let mut copy = sandbox.command("cp");
        copy.arg(built("greet.rs"))
            .arg(&program)
            .run()
            .assert_success();
        let run = |subcommand, words: &[&OsStr]| {
            let mut command = sandbox.reprise(subcommand);
            command
                .current_dir(&folder)
                .env("REPRISE_DIR", folder.join("store"));
            let outcome = command.args(words).run();
            outcome.assert_success();
            outcome
        };
        let word = OsStr::new;

        run(
            "record",
            &[word("-o"), trace.as_ref(), program.as_ref(), name],
        );
        for subcommand in ["verify", "info", "inputs"] {
            run(subcommand, &[trace.as_ref()]);
        }
        let location = fixture("greet.rs").location("pid");
        run("replay", &[trace.as_ref(), word("-x"), word("end")]);
        let logged = run(
            "log",
            &[
                trace.as_ref(),
                word(&location),
                word("{name:?}"),
                word("--bare"),
            ],
        );
        assert_eq!(logged.stdout, b"None\n");
        run("rm", &[trace.as_ref()]);

        // The name that a stored trace is given can be typed as it is shown.
        run("record", &[program.as_ref()]);
        let listed = run("ls", &[word("--json")]).json().remove(0);
        run("info", &[word(listed["name"].as_str().unwrap())]);
    }
}

/// Records `greet.rs` as Notepad would save it, in `my src/grüße.rs`.
fn record_from_windows(sandbox: &Sandbox) -> PathBuf {
    let text = fs::read_to_string(fixture("greet.rs").source()).unwrap();
    fs::create_dir(sandbox.work_dir().join("my src")).unwrap();
    sandbox.write(
        "my src/grüße.rs",
        BOM.to_owned() + &text.replace('\n', "\r\n"),
    );
    let mut rustc = sandbox.command(rustc());
    rustc
        .args(["-g", "--crate-name=greet", "my src/grüße.rs"])
        .run()
        .assert_success();
    sandbox
        .record_with(&[], |it| it.arg("./greet").stdin("you\n"))
        .trace
}

#[test]
fn locations_sources_and_scripts_may_come_from_anywhere() {
    let sandbox = Sandbox::new();
    let (trace, line) = (
        record_from_windows(&sandbox),
        fixture("greet.rs").line("pid"),
    );
    let absolute = sandbox.work_dir().join("my src/grüße.rs");
    for location in [
        format!("./my src/grüße.rs:{line}"),
        format!("{}:{line}", absolute.display()),
        format!("my src/grüße.rs:{line}:5"),
        format!("my src/grüße.rs:{line}:5:"),
    ] {
        let logged = sandbox.log(&trace, &location, "{name:?}", &["--bare"]);
        assert_eq!(logged.assert_success().stdout, b"Some(\"you\")\n");
    }

    let script = format!("break grüße.rs:{line}\ncontinue\nlist grüße.rs:1\nprint name\n");
    let replay = |script: String| sandbox.reprise("replay").arg(&trace).stdin(script).run();
    let (plain, saved) = (
        replay(script.clone()),
        replay(BOM.to_owned() + &script.replace('\n', "\r\n")),
    );
    let shown = saved.assert_same_stdout(&plain).stdout_text();
    assert!(
        shown.contains("//! Asks for") && shown.contains("Some(\"you\")"),
        "{saved}"
    );
    assert!(
        !shown.contains(['\r', '\u{feff}']) && !shown.contains("\\r"),
        "{saved}"
    );
    assert!(saved.stderr.is_empty(), "{saved}");
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    let sandbox = Sandbox::new();
    sandbox
        .reprise("record")
        .arg(built("greet.rs"))
        .run()
        .assert_success();
    let log = format!("log {} {{name:?}}", fixture("greet.rs").location("pid"));
    for line in [
        "--help",
        "ls",
        "ls --json",
        "info -v",
        "inputs --all",
        "verify --output",
        "doctor",
        "completions bash",
        "man",
        "replay -x output",
        "replay --json -x when",
        &log,
    ] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(reprise_bin());
        command
            .args(line.split(' '))
            .env("REPRISE_DIR", sandbox.store());
        let output = command
            .stdin(Stdio::null())
            .stdout(writer)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && !said.contains("error"),
            "{line}: {output:?}"
        );
    }
}

#[test]
fn a_trace_cannot_steer_the_terminal() {
    const TITLE: &str = "\x1b]0;title\x07";
    let sandbox = Sandbox::new();
    let folder = sandbox.work_dir().join(TITLE);
    fs::create_dir(&folder).unwrap();
    let mut copy = sandbox.command("cp");
    copy.arg("/bin/cat").arg(&folder).run().assert_success();
    fs::write(folder.join("text"), format!("{TITLE} is ]0;title\n")).unwrap();
    let mut record = sandbox.reprise("record");
    record
        .current_dir(&folder)
        .args(["./cat", "text", TITLE])
        .run()
        .assert_exit(1);
    assert_eq!(stored(&sandbox), ["cat-1"]);

    for words in [
        &["ls"][..],
        &["info", "-v"],
        &["inputs", "--all"],
        &["info", TITLE],
        &["replay", "-x", "output"],
    ] {
        let mut command = sandbox.command(reprise_bin());
        // Off a terminal, all escapes are taken out anyway.
        let outcome = command
            .env("NO_COLOR", "")
            .env("CLICOLOR_FORCE", "1")
            .args(words)
            .run();
        let all = outcome.stdout_text() + &outcome.stderr_text();
        assert!(
            all.contains("]0;title") && !all.contains("\x1b]"),
            "{outcome}"
        );
    }
}

#[test]
fn a_programs_text_is_spelt_out_on_a_terminal() {
    let (sandbox, loud) = (Sandbox::new(), fixture("loud.rs"));
    let trace = sandbox.record(built("loud.rs"), &[]).trace;
    let (line, trace) = (loud.location("print"), trace.to_str().unwrap());
    let log = format!("log {line} {{text}}");
    for words in [
        &["log", trace, &line, "{text}"][..],
        &["replay", trace, "-x", &log],
        &["replay", trace, "-x", "output"],
        &["replay", trace, "-x", "panic"],
    ] {
        let mut terminal = sandbox.command(built("typist.c"));
        terminal.env("NO_COLOR", "").env("TERM", "xterm");
        let outcome = terminal.arg("").arg(reprise_bin()).args(words).run();
        let shown = outcome.stdout_text();
        assert!(
            shown.contains("[1mX") && shown.contains("\x1b[0m"),
            "{outcome}"
        );
        assert!(
            !shown.contains("\x1b[1mX") && !shown.contains(['\x07', '\u{9b}']),
            "{outcome}"
        );
    }
    let piped = sandbox.log(trace.as_ref(), &line, "{text}", &["--bare"]);
    assert_eq!(piped.stdout_text(), "\x1b[1mX\x07\u{9b}\n");
}
