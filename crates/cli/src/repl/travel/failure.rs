//! `panic`: going to what failed, and choosing among failed tests.

use anyhow::{Result, bail, ensure};
use reprise_debugger::{FailedTest, Failure, Session};
use reprise_trace::Ending;
use serde_json::{Value, json};

use crate::repl::{Repl, show};
use crate::say::{BAD, DIM};
use crate::words;

impl Repl {
    pub(in crate::repl) fn panic(&mut self, choice: &str) -> Result<()> {
        let (failure, tests, chosen);
        if choice.is_empty() {
            failure = self.moving(Session::goto_failure)?;
            tests = self.session.failed_tests()?;
            let here = self.session.position().moment;
            let by_exit = matches!(failure, Failure::Ending(Ending::Exited(_)));
            chosen = (tests.iter()).position(|test| match test.panic {
                Some(moment) => moment == here,
                None => by_exit && test.stream == here.stream,
            });
        } else {
            tests = self.session.failed_tests()?;
            let index = choose(&tests, choice)?;
            failure = self.moving(|session| session.goto_test(&tests[index]))?;
            chosen = Some(index);
        }
        self.list_tests(&tests, chosen)?;

        let test = chosen.map(|index| tests[index].name.as_str());
        test.inspect(|&name| self.reply.field("test", name));
        let is_deadlock = failure == Failure::Ending(Ending::Deadlock);
        let (kind, headline) = match failure {
            Failure::Panic(None) => ("panic".into(), format!("{BAD}panicked{BAD:#}")),
            Failure::Panic(Some(message)) => {
                self.reply.field("message", message.as_str());
                ("panic".into(), format!("{BAD}panicked{BAD:#}: {message}"))
            }
            Failure::Ending(ending) => {
                let text = test.map(|name| format!("{name} failed without a panic, and ends here"));
                let text = text.unwrap_or_else(|| words::ending(Some(ending)));
                let kind = words::ending_json(Some(ending))["kind"].take();
                (kind, format!("{BAD}{text}{BAD:#}"))
            }
        };
        self.reply.field("failure", kind);
        self.reply.line(headline)?;
        if is_deadlock {
            self.locks("")?;
        }
        self.show_position()
    }

    fn list_tests(&mut self, tests: &[FailedTest], chosen: Option<usize>) -> Result<()> {
        if tests.is_empty() {
            return Ok(());
        }
        let to_json = |test: &FailedTest| {
            let moment = test.panic.map(|moment| moment.to_string());
            json!({"test": test.name, "moment": moment, "message": test.message})
        };
        self.reply
            .field("tests", tests.iter().map(to_json).collect::<Value>());
        if tests.len() == 1 && chosen.is_some() {
            return Ok(());
        }
        let count = words::count(tests.len(), "test");
        self.reply
            .line(format_args!("{count} failed; `panic N` goes to one"))?;
        for (index, test) in tests.iter().enumerate() {
            let message = test.message.as_ref().and_then(|text| text.lines().next());
            self.reply.line(format_args!(
                "{}{:>3}  {}  {DIM}{}{DIM:#}",
                show::pointer(chosen == Some(index)),
                index + 1,
                test.name,
                message.unwrap_or_default(),
            ))?;
        }
        Ok(())
    }
}

/// The test with this number, or this name, or the only one whose name holds it.
fn choose(tests: &[FailedTest], choice: &str) -> Result<usize> {
    ensure!(
        !tests.is_empty(),
        "no test has failed\nhelp: a bare `panic` finds other failures"
    );
    if let Ok(number) = choice.parse::<usize>() {
        let count = tests.len();
        ensure!(
            (1..=count).contains(&number),
            "there is no failed test {number}: they go from 1 to {count}"
        );
        return Ok(number - 1);
    }
    let fitting = |fits: &dyn Fn(&str) -> bool| -> Vec<_> {
        (0..tests.len())
            .filter(|&at| fits(&tests[at].name))
            .collect()
    };
    let choices = [
        fitting(&|name| name == choice),
        fitting(&|name| name.ends_with(&format!("::{choice}"))),
        fitting(&|name| name.contains(choice)),
    ];
    match choices.iter().find(|it| !it.is_empty()).map(Vec::as_slice) {
        Some(&[only]) => Ok(only),
        Some(_) => {
            bail!("`{choice}` fits several failed tests\nhelp: `panic` lists them with numbers")
        }
        None => bail!("no failed test is called `{choice}`\nhelp: `panic` lists them"),
    }
}
