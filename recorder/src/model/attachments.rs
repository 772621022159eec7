//! The threads that the program has itself stopped with `ptrace`.

use reprise_abi::ThreadId;

pub struct Attachment {
    pub tracer: ThreadId,
    pub tracee: ThreadId,
    /// Whether the tracer has waited for the stop.
    pub is_reported: bool,
}

/// The threads that another has stopped.
#[derive(Default)]
pub struct Attachments(pub Vec<Attachment>);

impl Attachments {
    pub fn holds(&self, id: ThreadId) -> bool {
        self.0.iter().any(|attachment| attachment.tracee == id)
    }
}
