//! Lets the thread that listens to a client stop the one that works for it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use reprise_debugger::Session;

/// A cancellation flag that stays set until it is cleared.
#[derive(Clone, Default)]
pub struct Cancellation(Arc<State>);

#[derive(Default)]
struct State {
    is_requested: AtomicBool,
    /// A session clears its flag as it begins a call, so a request that came just before is repeated
    /// at its first sign of life. Any later, that would stop it on its way back from giving up.
    is_starting: AtomicBool,
    session_flag: OnceLock<Arc<AtomicBool>>,
}

impl Cancellation {
    /// Makes this stop `session`, whose progress then goes to `progress`.
    pub fn attach(&self, session: &mut Session, progress: impl Fn(f64) + 'static) {
        self.0.session_flag.get_or_init(|| session.interrupter());
        let cancellation = self.clone();
        session.on_progress(move |share| {
            if cancellation.0.is_starting.swap(false, SeqCst) && cancellation.is_requested() {
                cancellation.request();
            }
            progress(share);
        });
    }

    /// Says that a call of the session is about to begin.
    pub fn arm(&self) {
        self.0.is_starting.store(true, SeqCst);
    }

    /// Asks the session to stop.
    pub fn request(&self) {
        self.0.is_requested.store(true, SeqCst);
        if let Some(flag) = self.0.session_flag.get() {
            flag.store(true, SeqCst);
        }
    }

    /// Clears the request to stop.
    pub fn clear(&self) {
        self.0.is_requested.store(false, SeqCst);
    }

    /// Whether a stop has been requested.
    pub fn is_requested(&self) -> bool {
        self.0.is_requested.load(SeqCst)
    }
}
