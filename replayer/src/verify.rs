//! Replaying a whole trace, to see that it does what was recorded.

use std::rc::Rc;

use reprise_abi::StreamId;
use reprise_machine::{Options, Phase};
use reprise_trace::{Channel, Origin, Trace};

use crate::{Printed, Replay, Result, Run};

/// How much has been replayed faithfully.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verified {
    /// Streams: one for each fork and each program.
    pub streams: u64,
    /// Events, each with a check of the registers.
    pub events: u64,
}

/// Replays every stream. `output` gets what the replayed programs write, in the recorded order.
pub fn verify(trace: Rc<Trace>, output: &mut dyn FnMut(Channel, &[u8])) -> Result<Verified> {
    trace.check()?;
    // Streams are replayed one after another, so their output has to be put back in order.
    let mut unsorted = Vec::new();
    let is_alone = trace.streams().len() == 1;
    let mut print = |printed: Printed| match is_alone {
        true => output(printed.channel, &printed.bytes),
        false => unsorted.push(printed),
    };
    let mut verified = Verified::default();
    let streams = trace.streams().iter();
    let mut roots = streams.filter(|stream| !matches!(stream.origin, Origin::Fork(_)));
    let outcome = roots.try_for_each(|root| {
        let replay = Replay::launch(trace.clone(), root.id, Options::default())?;
        verify_family(replay, &mut verified, &mut print)
    });
    unsorted.sort_by_key(|printed| printed.serial);
    for printed in unsorted {
        output(printed.channel, &printed.bytes);
    }
    outcome.map(|()| verified)
}

impl Replay {
    /// The stream that the next event forks off, if that is due and the trace has the stream.
    pub(crate) fn next_child(&self) -> Option<StreamId> {
        let is_whole =
            |&child: &_| child > self.moment().stream && self.trace.stream(child).is_some();
        self.next_event_forks().filter(is_whole)
    }
}

/// Replays a stream, and at each fork the child first, while the parent waits in a checkpoint.
fn verify_family(
    mut replay: Replay,
    verified: &mut Verified,
    print: &mut dyn FnMut(Printed),
) -> Result<()> {
    replay.keep_output(true);
    let mut parents = Vec::new();
    let mut phase = Phase::Arrived;
    loop {
        if let Some(child) = replay.next_child() {
            parents.push(replay.fork_checkpoint()?);
            replay.begin_stream(child)?;
            phase = Phase::Arrived;
            continue;
        }
        let mut stop = replay.step(&Run::quietly(None), &mut phase)?;
        while stop.is_some() {
            // A stream's last event is checked, but not applied.
            verified.streams += 1;
            verified.events += 1 + std::mem::take(&mut replay.applied);
            let Some(parent) = parents.pop() else {
                return Ok(());
            };
            replay.resume_from(parent)?;
            stop = replay.step(&Run::quietly(None), &mut phase)?;
        }
        replay.take_output().into_iter().for_each(&mut *print);
    }
}
