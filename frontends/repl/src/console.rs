//! The prompt's commands for other front ends: gdb's `monitor`, and an editor's debug console.

use reprise_debugger::command::{Reply, SPECS, Update, split_command};
use reprise_debugger::{Result, Session};
use reprise_terminal::say::escape;
use reprise_words as words;

use crate::text;

/// How much of one answer is kept. The hits that it leaves out can still be gone to.
const MOST_BYTES: usize = 1 << 20;

/// A session, with commands that answer in plain text.
pub struct Console {
    session: Session,
    has_quit: bool,
}

impl Console {
    /// Wraps a session, and leaves it where it stands.
    pub fn new(session: Session) -> Self {
        let has_quit = false;
        Self { session, has_quit }
    }

    /// The session.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The session, for moving it.
    pub fn session_mut(&mut self) -> &mut Session {
        &mut self.session
    }

    /// The first word of `line`, if it is a command's name or one of its short forms.
    pub fn command_in(line: &str) -> Option<&str> {
        let (word, _) = split_command(line);
        SPECS
            .iter()
            .any(|it| it.names.contains(&word))
            .then_some(word)
    }

    /// Carries out a command. Returns what it printed, even if it failed after that.
    pub fn run(&mut self, line: &str) -> (String, Result<()>) {
        let mut transcript = Transcript::default();
        let mut listener = |update: Update<'_>| {
            transcript.add(text::update(update), matches!(update, Update::Note(_)));
            Ok(())
        };
        let command = self.session.parse(line);
        let outcome = command.and_then(|it| self.session.execute(it, &mut listener));
        if let Ok(answer) = &outcome {
            transcript.add(text::reply(&self.session, &answer.value), false);
            self.has_quit = matches!(answer.value, Reply::Quit {});
        }
        (transcript.finish(), outcome.map(drop))
    }

    /// Whether a command has asked to leave.
    pub fn has_quit(&self) -> bool {
        self.has_quit
    }
}

/// The lines of an answer up to a limit, and how many came after that.
#[derive(Default)]
struct Transcript {
    text: String,
    left_out: usize,
}

impl Transcript {
    /// A note may be a caveat, so it is kept however long the answer is.
    fn add(&mut self, lines: Vec<String>, is_note: bool) {
        for line in lines {
            match is_note || self.text.len() < MOST_BYTES {
                true => self.text.extend([&escape::plain(&line), "\n"]),
                false => self.left_out += 1,
            }
        }
    }

    fn finish(self) -> String {
        match self.left_out {
            0 => self.text,
            count => format!("{}… and {}\n", self.text, words::count(count, "more line")),
        }
    }
}
