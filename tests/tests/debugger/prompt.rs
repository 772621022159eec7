//! The prompt itself: scripts, a real terminal, and bad input.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use reprise_tests::checks::{assert_prints, assert_says};
use reprise_tests::{Fixture, Profile, Sandbox, reprise_bin};

use crate::{Case, fixture};

#[test]
fn every_answer_says_where_the_replay_stands() {
    let case = Case::new("calls", Profile::Debug);
    let commands = ["until @leaf", "backtrace", "print nothing", "up", "locals"];
    let answers = case.run_failing(&commands);
    for (answer, command) in answers.iter().zip(&commands) {
        assert_eq!(answer["command"], case.expand(command));
        assert_eq!(answer["ok"], answer.get("error").is_none());
        assert_eq!(answer["moment"], answers[0]["moment"]);
        assert_eq!(answer["thread"], 1);
        assert_eq!(answer["function"], "calls::fibonacci");
        assert_eq!(answer["file"].as_str(), case.fixture.source().to_str());
    }
    let frames = answers[1]["frames"].as_array().unwrap().iter();
    let lines: Vec<_> = frames
        .filter(|it| it["user"] == true)
        .map(|it| &it["line"])
        .collect();
    let markers = ["leaf", "recurse", "recurse", "recurse", "recurse", "first"];
    assert_eq!(
        lines,
        markers
            .map(|marker| case.fixture.line(marker))
            .iter()
            .collect::<Vec<_>>()
    );
    assert_eq!(
        answers[4]["locals"],
        serde_json::json!([{"name": "n", "type": "u64", "value": "2"}])
    );
}

#[test]
fn piped_commands_run_and_list_the_source_as_it_was() {
    let sandbox = Sandbox::new();
    let source = sandbox.copy(fixture("calls").source());
    let trace = sandbox
        .record(Fixture::new(&source).build(Profile::Debug), &[])
        .trace;
    std::fs::write(source, "gone").unwrap();
    let script = "# a comment\nnext\n\nnext\nprint small\n\nlist spin\nquit\nprint never\n";
    let outcome = sandbox.reprise("replay").arg(trace).stdin(script).run();
    let shown = outcome.assert_success().stdout_text();
    assert!(shown.lines().any(|line| line == "5"), "{outcome}");
    assert!(shown.contains("for turn in 0..turns {"), "{outcome}");
    assert!(outcome.stderr.is_empty(), "{outcome}");
}

#[test]
fn a_blank_line_in_a_script_does_nothing() {
    let case = Case::new("calls", Profile::Debug);
    let replay = |script| {
        case.sandbox
            .reprise("replay")
            .arg(&case.trace)
            .stdin(script)
            .run()
    };
    replay("next\n\n \nwhen\n")
        .assert_success()
        .assert_same_stdout(&replay("next\nwhen\n"));
}

#[test]
fn the_machine_is_shown_as_the_program_sees_it() {
    let case = Case::new("calls", Profile::Debug);
    let answers = case.run(&[
        "until @third",
        "x/1gu &small",
        "x/i $pc",
        "disassemble",
        "events write",
    ]);
    assert!(answers[1]["text"].as_str().unwrap().ends_with(": 5"));
    let mut instructions = answers[3]["instructions"].as_array().unwrap().iter();
    let present = instructions
        .find(|it| it["address"] == answers[2]["address"])
        .unwrap();
    assert!(
        answers[2]["text"]
            .as_str()
            .unwrap()
            .ends_with(present["text"].as_str().unwrap())
    );
    let last_write = format!("write = {}", case.printed.len());
    assert_eq!(crate::texts(&answers[4]["hits"]).pop(), Some(&*last_write));
}

#[test]
fn a_process_is_chosen_by_its_number_or_its_id() {
    let case = Case::new("family", Profile::Debug);
    let child = case.ask(&["processes"])["processes"]
        .as_array_mut()
        .unwrap()
        .pop()
        .unwrap();
    let enter = format!("process {}", child["process"]);
    case.check(&["break @say", &enter, "continue => say", "print turn == 2"]);
    let log = case.log(
        "@say",
        "{who} {turn}",
        &["--bare", "--pid", &child["pid"].to_string()],
    );
    assert_eq!(log.assert_success().stdout_text(), "child 2\n");
}

#[test]
fn a_shell_is_looked_through() {
    let (sandbox, fixture) = (Sandbox::new(), fixture("family"));
    let program = fixture.build(Profile::Debug);
    let stop = format!("break {}", fixture.location("say"));
    for script in ["exec \"$0\" 5", "\"$0\" 5; true"] {
        let trace = sandbox
            .record("sh", &["-c", script, program.to_str().unwrap()])
            .trace;
        let answers = sandbox.replay(&trace, &[&stop, "continue", "print turn"]);
        assert_eq!(answers[2]["value"], "5");
    }
}

#[test]
fn bad_commands_say_what_to_try_and_move_nothing() {
    let case = Case::new("calls", Profile::Debug);
    let bad = [
        ("contineu", "did you mean `continue`"),
        ("rev", "ambiguous"),
        ("next x", "expected a count"),
        ("break cals.rs:3", "calls.rs"),
        ("break fibonaci", "calls::fibonacci"),
        ("break calls.rs:9999", "try an earlier line"),
        ("break spin if trns > 1", "`turns`"),
        ("print smal", "`small`"),
        ("print", "needs more"),
        ("log spin", "expected a location and a format"),
        ("log spin \"{turns\"", "closing `}`"),
        ("goto soon", "not a moment"),
        ("goto 1.5.1", "no moment"),
        ("goto 9.5.1", "no process"),
        ("thread 9", "`threads`"),
        ("frame 999", "`backtrace`"),
        ("delete 4", "`info breakpoints`"),
        ("hit 1", "`log`"),
        ("x 0", "cannot read memory"),
        ("list calls.rs:4294967295", "has only"),
    ];
    let commands = [
        &["next 2"][..],
        &bad.map(|(command, _)| command),
        &["print small"],
    ]
    .concat();
    let answers = case.run_failing(&commands);
    for (answer, (_, hint)) in answers[1..].iter().zip(bad) {
        assert!(
            answer["error"].as_str().is_some_and(|it| it.contains(hint)),
            "{answer}"
        );
        assert_eq!(answer["moment"], answers[0]["moment"]);
    }
    assert_eq!(answers[commands.len() - 1]["value"], "5");
}

#[test]
fn bad_traces_and_binaries_say_what_to_try() {
    let case = Case::record(
        fixture("calls").flags(["-Cstrip=debuginfo"]),
        Profile::Release,
        &[],
    );
    assert_says(&case.log("@first", "here", &[]), 2, &["debug = true"]);
    let step = case.sandbox.try_replay(&case.trace, &["step"]);
    assert_prints(step.assert_exit(1), &["debug = true"]);

    let replay = case.sandbox.try_replay(case.fixture.source(), &["when"]);
    assert_says(&replay, 2, &["is not a trace"]);
}

/// `reprise replay` on a pseudo-terminal.
struct Terminal {
    child: Child,
    master: File,
}

impl Terminal {
    fn open(case: &Case) -> Self {
        let size = Winsize {
            ws_row: 40,
            ws_col: 120,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let pty = openpty(&size, None).unwrap();
        let end = || pty.slave.try_clone().unwrap();
        let mut command = Command::new(reprise_bin());
        command.arg("replay").arg(&case.trace);
        command
            .env("REPRISE_DIR", case.sandbox.store())
            .env("TERM", "xterm")
            .env("NO_COLOR", "1")
            .process_group(0);
        Self {
            child: command
                .stdin(end())
                .stdout(end())
                .stderr(end())
                .spawn()
                .unwrap(),
            master: pty.master.into(),
        }
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    fn is_raw(&self) -> bool {
        let flags = tcgetattr(&self.master).unwrap().local_flags;
        !flags.contains(LocalFlags::ICANON | LocalFlags::ECHO)
    }

    /// Types some keys, and reads until each of `expected` has been shown, in order.
    #[track_caller]
    fn send(&mut self, keys: &str, expected: &[&str]) {
        const PATIENCE_MS: u16 = 60_000;
        self.master.write_all(keys.as_bytes()).unwrap();
        let mut shown = String::new();
        let has_all = |shown: &str| {
            let after = |rest, text: &&str| Some(str::split_once(rest, text)?.1);
            expected.iter().try_fold(shown, after).is_some()
        };
        while !has_all(&shown) {
            let mut bytes = [0; 4096];
            let ready = poll(
                &mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)],
                PATIENCE_MS,
            );
            assert_eq!(ready, Ok(1), "expected {expected:?} in {shown}");
            let len = self
                .master
                .read(&mut bytes)
                .unwrap_or_else(|_| panic!("it ended after {shown}"));
            shown += &String::from_utf8_lossy(&bytes[..len]);
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_terminal_completes_repeats_and_interrupts() {
    const PROMPT: &str = "% (reprise) ";
    let case = Case::new("calls", Profile::Debug);
    let at = |marker| format!("> {:3} |", case.fixture.line(marker));
    let mut terminal = Terminal::open(&case);
    terminal.send("", &[PROMPT]);
    terminal.send("next\r", &[&at("first"), PROMPT]);
    terminal.send("\r", &[&at("second"), PROMPT]);
    terminal.send("brea\t fibon\t\r", &["Breakpoint 1", "(fibonacci)", PROMPT]);

    // Nobody reads the terminal meanwhile, so the log cannot end before the signal comes.
    terminal.send(&(case.expand("log @turn {turn}") + "\r"), &["thread 1"]);
    kill(Pid::from_raw(terminal.child.id() as i32), Signal::SIGINT).unwrap();
    terminal.send("", &["interrupted", PROMPT]);
    terminal.send("print sma\t * 1001\r", &["5005", PROMPT]);
    terminal.send("\x04", &[]);
    assert!(terminal.child.wait().unwrap().success());
}

const PASTE_ON: &str = "\x1b[?2004h";
const PASTE_OFF: &str = "\x1b[?2004l";

#[test]
fn a_signal_at_the_prompt_leaves_the_terminal_as_it_was() {
    let case = Case::new("calls", Profile::Debug);
    for signal in [Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGALRM] {
        let mut terminal = Terminal::open(&case);
        terminal.send("", &["(reprise) "]);
        assert!(terminal.is_raw());
        kill(terminal.pid(), signal).unwrap();
        terminal.send("", &[PASTE_OFF]);
        assert_eq!(terminal.child.wait().unwrap().signal(), Some(signal as i32));
        assert!(!terminal.is_raw());
    }
}

#[test]
fn a_suspended_prompt_gives_the_terminal_back_and_goes_on() {
    let case = Case::new("calls", Profile::Debug);
    let mut terminal = Terminal::open(&case);
    terminal.send("", &["(reprise) "]);
    let pid = terminal.pid();
    for is_typed in [true, false] {
        terminal.send("print 6 *", &["6 *"]);
        match is_typed {
            true => terminal.send("\x1a", &[]),
            false => kill(pid, Signal::SIGTSTP).unwrap(),
        }
        let stop = waitpid(pid, Some(WaitPidFlag::WUNTRACED));
        assert_eq!(stop, Ok(WaitStatus::Stopped(pid, Signal::SIGTSTP)));
        assert!(!terminal.is_raw());
        kill(pid, Signal::SIGCONT).unwrap();
        terminal.send("", &[PASTE_OFF, PASTE_ON]);
        assert!(terminal.is_raw());
        terminal.send(" 1001\r", &["6006", "(reprise) "]);
    }
}
