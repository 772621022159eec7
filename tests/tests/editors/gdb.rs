//! Sessions in a real gdb. What it prints must be what the program printed.

use std::fs;

use reprise_tests::checks::assert_no_temporary_file;
use reprise_tests::{Fixture, Outcome, Profile, Sandbox, Watched, reprise_bin, tool};
use serde_json::Value;

use crate::Case;

/// What stands between the answers to two commands.
const RULE: &str = "--next--";

impl Case {
    /// gdb's arguments for some commands, with the marked line in place of each word `@marker`.
    fn batch(&self, commands: &[&str]) -> Vec<String> {
        let mut arguments = ["-nx", "-batch", "-iex", "set debuginfod enabled off"]
            .map(String::from)
            .to_vec();
        for command in commands {
            let command = self.fixture.expand(command);
            arguments.extend(["-ex".into(), format!("echo {RULE}"), "-ex".into(), command]);
        }
        arguments
    }

    /// A command whose stderr goes with its stdout, as on a terminal.
    fn merged(&self) -> Watched {
        let mut shell = self.sandbox.command("sh");
        shell.args(["-c", r#"exec "$@" 2>&1"#, "sh"]);
        shell
    }

    /// What `reprise gdb` answers to each command.
    fn gdb(&self, commands: &[&str]) -> Answers {
        let mut gdb = self.merged();
        gdb.arg(reprise_bin()).arg("gdb").arg(&self.trace).arg("--");
        let answers = Answers::new(commands, gdb.args(self.batch(commands)).run());
        self.assert_nothing_is_left();
        assert_no_temporary_file(&self.sandbox);
        answers
    }

    /// Runs commands. One that ends in ` => text` must have that text in its answer.
    #[track_caller]
    fn check(&self, script: &[impl AsRef<str>]) -> Answers {
        let split = |line| str::split_once(line, " => ").unwrap_or((line, ""));
        let (commands, texts): (Vec<_>, Vec<_>) =
            script.iter().map(|it| split(it.as_ref())).unzip();
        let answers = self.gdb(&commands);
        for (index, text) in texts.into_iter().enumerate() {
            answers.expect(index, text);
        }
        answers
    }

    /// The ledger's lines: the worker, the amount, and the balance before and after.
    fn deposits(&self) -> Vec<[&str; 4]> {
        let words = |line| {
            str::split(line, ' ')
                .collect::<Vec<_>>()
                .try_into()
                .unwrap()
        };
        self.printed.lines().map(words).collect()
    }
}

struct Answers(Vec<(String, String)>);

impl Answers {
    #[track_caller]
    fn new(commands: &[&str], outcome: Outcome) -> Self {
        let text = outcome.assert_success().stdout_text();
        // Newer releases of gdb have other words for the same stop.
        let text = text.replace(
            "Reached end of recorded history; stopping",
            "No more reverse-execution history",
        );
        let pairs = commands.iter().zip(text.split(RULE).skip(1));
        let all: Vec<_> = pairs.map(|(a, b)| (a.to_string(), b.into())).collect();
        assert_eq!(all.len(), commands.len(), "{outcome}");
        Self(all)
    }

    #[track_caller]
    fn expect(&self, index: usize, text: &str) {
        let so_far = &self.0[..=index];
        let is_there = so_far[index].1.contains(text);
        assert!(is_there, "expected {text:?} at the end of {so_far:#?}");
    }

    fn to<'a>(&'a self, command: &'a str) -> impl Iterator<Item = &'a str> {
        let answers = self.0.iter().filter(move |(asked, _)| asked == command);
        answers.map(|(_, answer)| answer.trim())
    }
}

#[test]
fn breakpoints_see_every_thread_in_both_directions() {
    let Some(_) = tool("gdb") else { return };
    let case = Case::new("ledger", &[]);
    let rows = case.deposits();
    let mut script = vec!["break @write".to_owned()];
    let forward = rows.iter().map(|row| ("continue", row));
    let backward = rows
        .iter()
        .rev()
        .skip(1)
        .map(|row| ("reverse-continue", row));
    for (motion, [worker, amount, before, _]) in forward.chain(backward) {
        script.push(format!("{motion} => worker={worker}, amount={amount})"));
        script.push(format!("print account.balance => = {before}\n"));
    }
    script.push("reverse-continue => No more reverse-execution history".into());
    script.push("delete".into());
    script.push("continue => The end of the recording: exit status 0".into());
    script.push("break @fee".into());
    script.push(format!("run => (amount={})", rows[0][1]));
    case.check(&script);
}

#[test]
fn watchpoints_and_steps_go_both_ways() {
    let Some(_) = tool("gdb") else { return };
    let case = Case::new("ledger", &[]);
    let rows = case.deposits();
    let change = |old: &str, new: &str| format!("Old value = {old}\nNew value = {new}\n");
    let mut script = vec![
        "tbreak @before".to_owned(),
        "continue".into(),
        "watch -l account.balance => Hardware watchpoint".into(),
    ];
    for [_, _, before, after] in &rows {
        script.push(format!("continue => {}", change(before, after)));
    }
    for [_, _, before, after] in rows[4..].iter().rev() {
        script.push(format!("reverse-continue => {}", change(after, before)));
    }
    let [_, amount, before, after] = rows[4];
    // gdb stops several times within a line, and how often depends on its version.
    let line = case.fixture.line("before");
    let back = format!("while gdb.selected_frame().find_sal().line != {line}: gdb.execute('rn')");
    script.extend([
        format!("stepi => {}", change(before, after)),
        "delete".into(),
        "next => @print".into(),
        "print account.history => Vec(size=5)".into(),
        "reverse-next => @push".into(),
        format!("python exec({back:?}) => @write"),
        format!("print account.balance => = {before}\n"),
        "print account.history => Vec(size=4)".into(),
        "next => @net".into(),
        format!("step => fee (amount={amount})"),
        format!("finish => = {}\n", amount.parse::<u64>().unwrap() % 7),
        "set var amount = 1 => Cannot access memory".into(),
        format!("print amount => = {amount}\n"),
    ]);
    case.check(&script);
}

#[test]
fn a_step_follows_the_selected_thread_across_the_turns_of_others() {
    let Some(_) = tool("gdb") else { return };
    const STEPS: usize = 25;
    let case = Case::new("ledger", &[]);
    // The main thread waits, and the first steps back take it out of its system call.
    let mut script = vec![
        "break @write",
        "continue",
        "continue 5",
        "delete",
        "thread 1",
    ];
    for motion in ["reverse-stepi", "stepi"] {
        for _ in 0..STEPS {
            script.extend(["output $pc", motion, "output $_thread => 1"]);
        }
    }
    script.extend(["output $pc", "stepi 20", "output $_thread => 1"]);
    let answers = case.check(&script);
    let path: Vec<_> = answers.to("output $pc").collect();
    assert!(path.iter().eq(path.iter().rev()), "{path:#?}");
    assert!(path.windows(2).all(|it| it[0] != it[1]), "{path:#?}");
}

/// To leave a breakpoint gdb steps one thread alone, which may take it across another's turn.
#[test]
fn no_hit_is_lost_where_a_turn_begins_at_the_breakpoint() {
    let Some(_) = tool("gdb") else { return };
    let case = Case::new("grind", &["0"]);
    let switches = case.sandbox.replay(&case.trace, &["events switch"]);
    let goto = |switch: &Value| format!("goto {}", switch["moment"].as_str().unwrap());
    let switches = switches[0]["hits"].as_array().unwrap();
    let gotos: Vec<_> = switches.iter().map(goto).collect();
    let places = case.sandbox.replay(&case.trace, &gotos);

    // Two switches in the hot loop, with a real turn between them.
    let part = |index: usize, part| gotos[index].split('.').nth(part).unwrap();
    let ticks = |index| part(index, 1).parse::<u64>().unwrap();
    let hot = u64::from(case.fixture.line("hot"));
    let is_hot = |index: usize| {
        let line = places[index]["line"].as_u64();
        places[index]["function"] == "grind::mix" || line.is_some_and(|it| it.abs_diff(hot) <= 1)
    };
    let is_fit = |&n: &usize| is_hot(n - 1) && is_hot(n) && ticks(n) - ticks(n - 1) > 100;
    let index = (1..gotos.len()).find(is_fit).unwrap();
    let pc = part(index - 1, 2);
    let answers = case.check(&[
        &gotos[index],
        &format!("break *0x{pc}"),
        "continue",
        "output $_thread",
        "reverse-continue",
        "output $_thread",
    ]);
    let threads: Vec<_> = answers.to("output $_thread").collect();
    assert_ne!(threads[0], threads[1], "{:#?}", answers.0);
}

#[test]
fn our_own_commands_move_gdb_too() {
    let Some(_) = tool("gdb") else { return };
    let case = Case::new("ledger", &["fail"]);
    let rows = case.deposits();
    let hits = case.sandbox.replay(
        &case.trace,
        &[format!("log {} \"\"", case.fixture.location("push"))],
    );
    let moment = hits[0]["hits"][6]["moment"].as_str().unwrap();
    case.check(&[
        &format!("log @print \"{{amount}}\" =>   {}\n9 hits", rows[8][1]),
        "hit 3",
        &format!("print amount => = {}\n", rows[2][1]),
        &format!("monitor goto {moment}"),
        &format!("when => {moment}"),
        &format!("print before => = {}\n", rows[6][2]),
        "up",
        &format!(
            "monitor print round => {}",
            rows[..6].iter().filter(|it| it[0] == rows[6][0]).count()
        ),
        "frame => #1 ",
        "panic",
        "frame => @panic",
        &format!("print account.balance => = {}\n", rows[8][3]),
        "goto nowhere => error: `nowhere` is not a moment",
        "hit 5",
        "origin before",
        "frame => @before",
        &format!("print account.balance => = {}\n", rows[4][2]),
        "next => @net",
    ]);
}

#[test]
fn a_fatal_signal_is_reported_and_can_be_left_backward() {
    let Some(_) = tool("gdb") else { return };
    let case = Case::new("ledger", &["crash"]);
    case.check(&[
        "continue => received signal SIGSEGV",
        "continue => No more reverse-execution history",
        "break @write",
        &format!("reverse-continue => amount={})", case.deposits()[8][1]),
    ]);
}

#[test]
fn vector_registers_are_each_threads_own() {
    let Some(_) = tool("gdb") else { return };
    let case = Case::new("vectors", &[]);
    let mut script = vec!["break parked".to_owned(), "continue".into()];
    for (thread, line) in (1..).zip(case.printed.lines()) {
        let (register, lanes) = line.split_once(' ').unwrap();
        script.push(format!("thread {thread}"));
        script.push("set language c".into());
        script.push(format!("print ${register} => = {lanes}\n"));
    }
    assert_eq!(script.len(), 8);
    case.check(&script);
}

#[test]
fn the_program_and_its_sources_come_from_the_trace() {
    let Some(gdb) = tool("gdb") else { return };
    let case = Case::of_own_copy();
    let (amount, location) = (case.deposits()[0][1], case.fixture.location("write"));
    let stop = format!("amount={amount})");
    fs::write(case.fixture.source(), "// Edited since.\n".repeat(100)).unwrap();
    case.check(&[format!("break {location}"), "continue => @write".into()]);

    // A gdb of the user's own fetches the files, and none but those.
    let (reprise, trace) = (reprise_bin().display(), case.trace.display());
    let commands = [
        &format!("target remote | {reprise} gdb {trace} --listen -"),
        &format!("break {location}"),
        "continue",
        "info sharedlibrary",
        &format!("remote get {trace} copy"),
        "monitor end",
        "maintenance flush register-cache",
        "info threads",
    ];
    let outcome = case.merged().arg(gdb).args(case.batch(&commands)).run();
    let answers = Answers::new(&commands, outcome);
    answers.expect(2, &stop);
    answers.expect(3, "libc.so");
    answers.expect(4, "No such file");
    answers.expect(5, "gdb does not know of this move");
    answers.expect(7, "exit");
    case.assert_nothing_is_left();
}

#[test]
fn it_opens_the_users_process_and_stays_there() {
    let Some(_) = tool("gdb") else { return };
    let mut case = Case::new("ledger", &[]);
    let script = format!("{}; true", case.program.display());
    let recording = case.sandbox.record("sh", &["-c", &script]);
    (case.trace, case.printed) = (recording.trace, recording.outcome.stdout_text());
    let amount = case.deposits()[0][1];
    case.check(&[
        "break @write",
        &format!("continue => amount={amount})"),
        "monitor process 1 => in another process",
        &format!("print amount => = {amount}\n"),
    ]);
}

#[test]
#[ignore = "records for ten seconds, and prints times"]
fn reverse_next_in_a_long_recording() {
    let Some(_) = tool("gdb") else { return };
    let case = Case::new("grind", &["10000"]);
    let timed = "python import time; t = time.time(); gdb.execute('rn'); print(time.time() - t)";
    let state = case.printed.split_whitespace().nth(1).unwrap();
    let mut script = vec!["tbreak @label".to_owned(), "continue".into()];
    script.push(format!("print state => = {state}\n"));
    script.extend(vec![timed.to_owned(); 4]);
    script.extend(["tbreak @hot".into(), "reverse-continue => @hot".into()]);
    script.extend(vec![timed.to_owned(); 4]);
    for answer in case.check(&script).to(timed) {
        println!("{answer} s");
    }
}

#[test]
fn no_script_of_a_trace_is_run_even_where_all_are_trusted() {
    let Some(gdb) = tool("gdb") else { return };
    let sandbox = Sandbox::new();
    let program = Fixture::new("tests/editors/fixtures/scripted.c").build(Profile::Debug);
    sandbox.write(".gdbinit", "set auto-load safe-path /\n");
    let runs_script = |command: &mut Watched| {
        let outcome = command.env("HOME", sandbox.work_dir()).arg("-batch").run();
        outcome.assert_success();
        fs::remove_file(sandbox.work_dir().join("ran")).is_ok()
    };
    assert!(runs_script(sandbox.command(gdb).arg(&program)));
    let trace = sandbox.record(&program, &[]).trace;
    assert!(!runs_script(sandbox.reprise("gdb").arg(trace).arg("--")));
}
