//! `doctor` and `completions`.

use reprise_tests::{Sandbox, reprise_bin};

use crate::{built, reprise, stored};

#[test]
fn this_machine_passes() {
    let sandbox = Sandbox::new();
    let checks = reprise(&sandbox, "doctor --json").assert_success().json();
    let trial = checks.last().unwrap();
    assert!(trial["check"] == "trial" && trial["status"] == "ok");
    assert_eq!(stored(&sandbox), [""; 0]);
}

#[test]
fn a_container_without_ptrace_is_told_what_to_change() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(built("no_ptrace.c"));
    let outcome = command.arg(reprise_bin()).arg("doctor").run();
    let report = outcome.assert_exit(1).stdout_text();
    assert!(report.contains("ptrace is not allowed"), "{outcome}");
    assert!(report.contains("--cap-add SYS_PTRACE"), "{outcome}");
}

#[test]
fn a_limit_on_address_space_is_pointed_out() {
    let sandbox = Sandbox::new();
    let mut shell = sandbox.command("sh");
    shell.args(["-c", r#"ulimit -v 200000; exec "$0" doctor"#]);
    let outcome = shell.arg(reprise_bin()).run();
    let report = outcome.assert_exit(1).stdout_text();
    assert!(report.contains("ulimit -v unlimited"), "{outcome}");
}

#[test]
fn bash_completes_a_subcommand() {
    let sandbox = Sandbox::new();
    let script = r#"source <("$0" completions bash); COMP_WORDS=(reprise ver) COMP_CWORD=1
        _reprise reprise ver reprise; echo "${COMPREPLY[@]}""#;
    let mut bash = sandbox.command("bash");
    let outcome = bash.args(["-c", script]).arg(reprise_bin()).run();
    assert_eq!(outcome.stdout, b"verify\n", "{outcome}");
}
