//! The prompt on a real terminal: editing, signals, pasting, paging and progress.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use reprise_tests::{Fixture, Profile};

use crate::pty::{PROMPT, ROWS, Terminal};
use crate::{Case, shop};

const ERASE_LINE: &str = "\x1b[2K";
const MORE: &str = "Enter for more";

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
            true => drop(terminal.send("\x1a", &[])),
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

#[test]
fn lines_that_are_typed_ahead_or_pasted_all_run() {
    let case = shop();
    let mut terminal = Terminal::controlling(&case, &["replay"]);
    // Before the first prompt, then behind a command, and then as a terminal sends a paste.
    let keys = case.expand("until @write ") + "\rprint total * 101\r";
    terminal.send(&keys, &["1515", PROMPT]);
    let keys = "print total * 102\rprint total * 103\rprint total *";
    terminal.send(keys, &["1530", "1545", PROMPT]);
    terminal.send(" 104\r", &["1560", PROMPT]);
    let paste = "print total * 105\r\r# a comment\rhelp\rprint total * 106\r";
    let keys = format!("\x1b[200~{paste}\x1b[201~\r");
    let shown = terminal.send(&keys, &["1575", "reverse-next", "1590", PROMPT]);
    assert!(!shown.contains("error") && !shown.contains(MORE), "{shown}");
    terminal.send("\x1b[A\x1b[A\x1b[A\r", &["1575", PROMPT]);
}

#[test]
fn fields_and_methods_complete() {
    let case = shop();
    let mut terminal = Terminal::at(&case, "write");
    for (keys, answer) in [
        ("print sha\t.cus\t", "\"ann\""),
        ("print 1+shared.lin\t[1].pr\t", "6"),
        ("print shared.customer.starts\t\"a\")", "true"),
        ("print shared.lo\t).unwrap().to\t)", "15"),
        ("print/x shared.lines.la\t).unwrap().kind.\t", "0x2"),
    ] {
        assert_eq!(terminal.ask(keys), [answer], "{keys:?}");
    }
    // A print point's names are those of its own line.
    let hits = terminal.ask(&case.expand("log @add \"{li\t.pr\t} {se\t.cu\t}\""));
    assert!(hits[0].ends_with("4 ann"), "{hits:?}");
    terminal.send("print shared.\t\t", &["customer", "lines", "total("]);
}

#[test]
fn a_long_answer_comes_a_screenful_at_a_time() {
    let case = shop();
    let mut terminal = Terminal::at(&case, "write");
    let log = case.expand("log @turn turn-{turn}-") + "\r";
    let last = ROWS - 2;
    let shown = terminal.send(&log, &[&format!("turn-{last}-"), MORE]);
    assert!(!shown.contains(&format!("turn-{}-", last + 1)), "{shown}");
    terminal.send("\r", &[&format!("turn-{}-", last + 1), MORE]);
    let shown = terminal.send("q\r", &[PROMPT]);
    assert!(
        !shown.contains("turn-") && !shown.contains("error"),
        "{shown}"
    );

    terminal.send(&log, &[MORE]);
    terminal.send("hit 8\r", &["(reprise) hit 8", "shop::count", PROMPT]);
    assert_eq!(terminal.ask("print turn"), ["7"]);
    terminal.send(&log, &[MORE]);
    terminal.send("\x03", &["interrupted", PROMPT]);
    terminal.send(&log, &[MORE]);
    terminal.send("c\r", &["turn-299-", "306 hits", PROMPT]);
    terminal.send("help\r", &["continue", MORE]);
    terminal.send("\r", &["Leave", PROMPT]);

    let mut terminal = Terminal::controlling(&case, &["replay", "--no-pager"]);
    terminal.send("", &[PROMPT]);
    terminal.send(&log, &["306 hits", PROMPT]);
}

#[test]
fn a_long_why_shows_its_progress_and_ends_at_ctrl_c() {
    const BAR: &str = "Ctrl-C stops";
    let long = Fixture::new("tests/why/fixtures/long.rs");
    let case = Case::record(long, Profile::Debug, &["together", "1000000"]);

    let mut terminal = Terminal::controlling(&case, &["why"]);
    terminal.send("", &[BAR]);
    let shown = terminal.send("\x03", &["interrupted"]);
    assert!(shown.contains(ERASE_LINE), "{shown:?}");
    assert_eq!(terminal.child.wait().unwrap().code(), Some(2));
    reprise_tests::checks::assert_no_process_left(&case.sandbox);

    let mut terminal = Terminal::controlling(&case, &["replay"]);
    terminal.send("", &[PROMPT]);
    terminal.ask("panic");
    terminal.send("why\r", &[BAR]);
    terminal.send("\x03", &[ERASE_LINE, "interrupted", PROMPT]);
    assert_eq!(terminal.ask("print rounds"), ["1000000"]);
}
