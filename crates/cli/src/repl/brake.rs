//! Lets the thread that listens to a client stop the one that works for it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use reprise_debugger::Session;

/// A wish to stop, which stands until it is withdrawn.
#[derive(Clone, Default)]
pub struct Brake(Arc<State>);

#[derive(Default)]
struct State {
    is_pulled: AtomicBool,
    /// A session clears its flag as it begins a call, so a wish that came just before is repeated
    /// at its first sign of life. Any later, that would stop it on its way back from giving up.
    is_starting: AtomicBool,
    session_flag: OnceLock<Arc<AtomicBool>>,
}

impl Brake {
    /// Makes this stop `session`, whose progress then goes to `progress`.
    pub fn fit(&self, session: &mut Session, progress: impl Fn(f64) + 'static) {
        self.0.session_flag.get_or_init(|| session.interrupter());
        let brake = self.clone();
        session.on_progress(move |share| {
            if brake.0.is_starting.swap(false, SeqCst) && brake.is_pulled() {
                brake.pull();
            }
            progress(share);
        });
    }

    /// Says that a call of the session is about to begin.
    pub fn arm(&self) {
        self.0.is_starting.store(true, SeqCst);
    }

    pub fn pull(&self) {
        self.0.is_pulled.store(true, SeqCst);
        if let Some(flag) = self.0.session_flag.get() {
            flag.store(true, SeqCst);
        }
    }

    pub fn release(&self) {
        self.0.is_pulled.store(false, SeqCst);
    }

    pub fn is_pulled(&self) -> bool {
        self.0.is_pulled.load(SeqCst)
    }
}
