//! Reads the events of a stream, without replaying it.

use reprise_abi::StreamId;
use reprise_trace::{Event, Trace};

use crate::Result;

pub fn each_event(trace: &Trace, stream: StreamId, mut each: impl FnMut(&Event)) -> Result<()> {
    let mut events = trace.events(stream)?;
    while let Some(event) = events.peek() {
        each(event);
        events.advance(trace)?;
    }
    Ok(())
}
