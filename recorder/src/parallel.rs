//! Timeslices that run side by side, each on a CPU of its own.
//!
//! A process that can write no shared memory, and makes no call, cannot be told from one that has run
//! before or after another. So the trace has such timeslices in a row, like any others.

use reprise_abi::ThreadId;
use reprise_machine::{Phase, ResumeRequest, Stop};

use crate::Result;
use crate::model::task::{State, Thread};
use crate::recorder::Recorder;

/// About four milliseconds. Waking another CPU may take a tenth of one.
const TICKS: u64 = 2_000_000;

impl Recorder<'_> {
    /// The threads to run side by side, if the next one in the queue is among them.
    pub fn parallel_threads(&self) -> Option<Vec<ThreadId>> {
        let (queue, threads) = (&self.queue.ready, &self.tree.threads);
        let is_apart = |id: &ThreadId| self.is_apart(&threads[*id]);
        let first = queue.front().filter(|_| self.tree.streams.len() > 1);
        let mut chosen = vec![*first.filter(|it| self.queue.is_fair() && is_apart(it))?];
        for id in queue.iter().filter(|it| threads[**it].is_computing) {
            let is_new = (chosen.iter()).all(|it| threads[*it].stream != threads[*id].stream);
            if is_new && chosen.len() < self.pin.count() && is_apart(id) {
                chosen.push(*id);
            }
        }
        // Each then stays with the caches of one CPU.
        chosen.sort_unstable();
        (chosen.len() > 1).then_some(chosen)
    }

    /// Whether a thread is likely to compute for a while, with nothing for us or another to see.
    fn is_apart(&self, thread: &Thread) -> bool {
        thread.is_computing
            && matches!(thread.state, State::Ready)
            && thread.tracee.held.is_empty()
            && !self.tree.processes[thread.pid].is_suspended()
            && !self.tree.streams[thread.stream].inherited.pages
            && self.writable_objects(thread.stream).is_empty()
    }

    /// Gives each a timeslice. One that comes to a call makes that in its next turn.
    pub fn run_in_parallel(&mut self, mut ids: Vec<ThreadId>) -> Result<()> {
        for &id in &ids {
            self.unless_killed(id, |this| {
                this.dequeue(id);
                this.enter(id)?;
                this.tree.threads[id].unpark()?;
                this.prepare_run(id)
            })?;
        }
        ids.retain(|id| self.tree.threads.contains_key(id));
        tracing::trace!(threads = ?ids, "in parallel");
        // Until all have stopped again, nothing else may look at any of them.
        let started = Vec::from_iter(ids.iter().enumerate().rev().map(|(index, &id)| {
            let (thread, stream) = self.tree.both(id);
            let request = ResumeRequest {
                phase: Phase::Arrived,
                start: stream.ticks,
                budget: TICKS,
                eager: !thread.is_starved_by_timer(),
            };
            if index > 0 {
                self.pin.send_away(thread.tid(), index - 1);
            }
            // If that fails, so does the run.
            let _ = (stream.machine).start(&thread.tracee, &thread.context(), request);
            (id, request)
        }));
        let stops = Vec::from_iter(started.into_iter().rev().map(|(id, request)| {
            let (thread, stream) = self.tree.both(id);
            let mut context = thread.context();
            let pause = (stream.machine).run(&mut thread.tracee, &mut context, request);
            self.pin.bring(thread.tid());
            let pause = pause?;
            thread.set_context(context);
            thread.is_computing = matches!(pause.stop, Stop::Budget);
            stream.ticks += pause.ticks;
            self.tree.ticks += pause.ticks;
            Ok(pause.stop)
        }));
        for (id, stop) in ids.into_iter().zip(stops) {
            self.unless_killed(id, |this| match stop {
                // Its instruction may be half done, and then no other event can come first.
                Ok(fault @ Stop::Fault(_)) => this.handle_stop(id, fault, &mut 0),
                other => other.map(drop),
            })?;
            self.make_ready(id);
        }
        Ok(())
    }
}
