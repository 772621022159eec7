//! What-ifs: changing a value, and running on in a copy. The recording stays as it is.

mod call;
mod scratch;
mod set;
pub(crate) mod shadow;

use reprise_replayer::Fate;

pub use self::call::Called;
pub use self::set::Reach;
use crate::{Result, Session};

impl Session {
    /// Whether the session has left the recording.
    pub fn is_what_if(&self) -> bool {
        self.process.replay.what_if_origin().is_some()
    }

    /// How the what-if ends, once it has been run that far.
    pub fn fate(&self) -> Option<&Fate> {
        self.process.replay.fate()
    }

    /// Drops the what-if, if this is one, and returns to where it began.
    pub fn rejoin(&mut self) -> Result<()> {
        self.attempt(|session| {
            if !session.is_what_if() {
                return Ok(());
            }
            let rejoined = session.process.replay.rejoin();
            session.arrive(session.process.replay.moment().into())?;
            Ok(rejoined?)
        })
    }
}
