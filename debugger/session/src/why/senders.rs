//! Replaying the processes that may have written what a slice has come to as an input.

use std::collections::BTreeMap;

use reprise_abi::{Moment, StreamId};
use reprise_slicer::Received;
use rustc_hash::FxHashSet;

use super::Walked;
use super::transfers::{Log, Transfers};
use crate::descriptors::{Completed, Descriptors};
use crate::{CaveatKind, Result, Session, limits};

impl Session {
    /// Makes `transfers` cover the calls at these moments.
    pub(super) fn find_transfers(
        &mut self,
        transfers: &mut Transfers,
        streams: impl Iterator<Item = StreamId>,
    ) -> Result<()> {
        let mut wanted = transfers.streams.clone();
        wanted.extend(streams.flat_map(|it| self.lineage(it)));
        wanted.sort();
        wanted.dedup();
        if wanted != transfers.streams {
            *transfers = self.transfers_of(wanted)?;
        }
        Ok(())
    }

    /// A stream and its ancestors.
    fn lineage(&self, stream: StreamId) -> impl Iterator<Item = StreamId> {
        let parent = |it: &StreamId| Some(self.trace().stream(*it)?.origin.moment()?.stream);
        std::iter::successors(Some(stream), parent)
    }

    /// What recorded processes wrote of some bytes that were received.
    pub(super) fn senders(
        &mut self,
        walked: &mut Walked,
        received: &[Received],
    ) -> Result<Vec<Received>> {
        let transfers = &mut walked.transfers;
        self.find_transfers(transfers, received.iter().map(|it| it.moment.stream))?;
        let moments = FxHashSet::from_iter(received.iter().map(|it| it.moment));
        let kind = |&it: &Moment| Some((it.stream, transfers.is_from_file(it)?));
        let readers = FxHashSet::from_iter(moments.iter().filter_map(kind));
        // Under cargo, the others include each compiler. A test reads the files of its own children.
        let may_have_written = |&writer: &StreamId| {
            let is_child_of = |reader| self.lineage(writer).any(|it| it == reader);
            (readers.iter()).any(|&(reader, is_file)| !is_file || is_child_of(reader))
        };
        let writers = Vec::from_iter(self.streams().into_iter().filter(may_have_written));
        self.find_transfers(transfers, writers.into_iter())?;
        if moments.iter().any(|&it| transfers.is_unmatched(it)) {
            let most = reprise_words::size(limits::SLICE_COMPARED_BYTES);
            let text = format!(
                "a value is not followed to its write to a file or a socket, since the file was \
                mapped, or the run had read and written over {most}"
            );
            self.process.add_caveat(CaveatKind::Limit, text);
            walked.effort.is_cut = true;
        }
        let senders = received.iter().filter_map(|it| transfers.senders(it));
        Ok(senders.flatten().collect())
    }

    /// Takes streams in order, each with its ancestors.
    fn transfers_of(&mut self, streams: Vec<StreamId>) -> Result<Transfers> {
        let (mut log, mut inherited) = (Log::default(), BTreeMap::new());
        let trace = self.trace().clone();
        let starts = Vec::from_iter(trace.streams().iter().filter_map(|it| it.origin.moment()));
        for &stream in &streams {
            let start = trace.stream(stream).and_then(|it| it.origin.moment());
            let mut descriptors = start
                .and_then(|it| inherited.remove(&it))
                .unwrap_or_default();
            let visit = |descriptors: &Descriptors, done: &Completed<'_>| {
                if starts.contains(&done.moment) {
                    inherited.insert(done.moment, descriptors.inherited(done.thread));
                }
                log.add(descriptors, done);
                true
            };
            self.visit(stream, |process| {
                let last = process.replay.last_moment();
                process.follow_descriptors(&mut descriptors, last, Log::is_wanted, visit)
            })?;
        }
        Ok(Transfers::new(streams, log))
    }
}
