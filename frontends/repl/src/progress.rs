//! A bar on the terminal, for work that is taking a while.

use std::cell::{Cell, RefCell};
use std::io::{self, IsTerminal};
use std::rc::Rc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reprise_debugger::Session;

/// How long the terminal is silent before the bar appears.
const DELAY: Duration = Duration::from_millis(500);
const STEPS: u64 = 1000;

/// The bar for one session.
pub struct Progress {
    bar: RefCell<Option<ProgressBar>>,
    silent_since: Cell<Instant>,
    shares_terminal: bool,
}

impl Progress {
    /// Shows the progress of `session` from now on, and lets Ctrl-C interrupt it.
    pub fn follow(session: &mut Session) -> io::Result<Rc<Self>> {
        signal_hook::flag::register(signal_hook::consts::SIGINT, session.interrupter())?;
        let progress = Rc::new(Self {
            bar: RefCell::default(),
            silent_since: Cell::new(Instant::now()),
            shares_terminal: io::stdout().is_terminal(),
        });
        let bar = progress.clone();
        session.on_progress(move |share| bar.report(share));
        Ok(progress)
    }

    /// Shows where in the recording the work has got to, from 0 to 1.
    fn report(&self, share: f64) {
        if self.silent_since.get().elapsed() < DELAY {
            return;
        }
        let new = || {
            let style = ProgressStyle::with_template("{bar:30} {percent}%  Ctrl-C stops");
            let bar = ProgressBar::new(STEPS).with_finish(ProgressFinish::AndClear);
            bar.with_style(style.expect("the template is well formed"))
        };
        let position = (share * STEPS as f64) as u64;
        (self.bar.borrow_mut().get_or_insert_with(new)).set_position(position);
    }

    /// Hides the bar, until the terminal has again been silent for a while.
    pub fn clear(&self) {
        self.bar.take();
        self.silent_since.set(Instant::now());
    }

    /// Hides the bar if it is in the way of what is about to go to stdout.
    pub fn make_way(&self) {
        if self.shares_terminal {
            self.clear();
        }
    }
}
