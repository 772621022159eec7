//! The transcript in the manual is what the debugger says.

use std::fs;
use std::process::Command;

use reprise_tests::{Sandbox, tests_dir};

/// Whether `text` is `pattern`, with anything in place of each `…`.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('…') else {
        return pattern == text;
    };
    text.strip_prefix(start).is_some_and(|text| {
        let mut tails = (0..=text.len()).filter_map(|skipped| text.get(skipped..));
        tails.any(|tail| matches(rest, tail))
    })
}

#[test]
fn the_tutorial_is_true() {
    let sandbox = Sandbox::new();
    let (root, binary) = (
        tests_dir().parent().unwrap(),
        sandbox.work_dir().join("bank"),
    );
    let library = sandbox.work_dir().join("libbank.rlib");
    let example = root.join("examples/bank");
    let rustc = |output, arguments: &[&str]| {
        let mut command = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        command
            .current_dir(&example)
            .args(["-g", "--edition=2024", "--crate-name=bank"]);
        assert!(
            command
                .args(arguments)
                .arg("-o")
                .arg(output)
                .status()
                .unwrap()
                .success()
        );
    };
    rustc(&library, &["--crate-type=lib", "src/lib.rs"]);
    rustc(
        &binary,
        &[
            "--test",
            "tests/bank.rs",
            "--extern",
            &format!("bank={}", library.display()),
        ],
    );
    let trace = sandbox.record(&binary, &["--test-threads=2"]).trace;

    let manual = fs::read_to_string(root.join("docs/debugging.md")).unwrap();
    let blocks = manual
        .split("```text\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap());
    let transcript: String = blocks.collect();
    let exchanges = transcript.split("(reprise) ").skip(1);
    let (commands, answers): (Vec<_>, Vec<_>) =
        exchanges.map(|it| it.split_once('\n').unwrap()).unzip();
    assert!(commands.len() > 5);

    // A fixed text marks where each answer ends.
    let script: String = commands
        .iter()
        .map(|command| format!("{command}\nhelp when\n"))
        .collect();
    let outcome = sandbox
        .reprise("replay")
        .arg(trace)
        .current_dir(example)
        .stdin(script)
        .run();
    let said = outcome.assert_success().stdout_text();
    let said: Vec<_> = said.split_terminator("when\nShow this moment\n").collect();
    assert_eq!(said.len(), commands.len(), "{outcome}");
    for (expected, said) in answers.iter().zip(said) {
        assert!(
            matches(expected, said),
            "expected\n{expected}\nbut it said\n{said}\n{outcome}"
        );
    }
}
