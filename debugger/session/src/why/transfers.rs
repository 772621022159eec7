//! Where the bytes that a process read came from: which file and offset, or which write to a pipe.

use std::collections::BTreeMap;

use reprise_abi::syscall::{self, Sysno};
use reprise_abi::{Address, AddressRange, Moment, StreamId};
use reprise_slicer::Received;
use rustc_hash::FxHashMap;

use crate::descriptors::{Channel, Completed, Description, Descriptors};
use crate::{Result, Session};

/// One call that moved bytes, or mapped them.
struct Transfer {
    serial: u64,
    moment: Moment,
    description: Description,
    is_read: bool,
    /// Their place in the file, or among all that has gone the same way.
    offset: Option<u64>,
    /// Whether it moves the description's own offset.
    advances: bool,
    memory: Vec<AddressRange>,
}

impl Transfer {
    fn of(descriptors: &Descriptors, done: &Completed<'_>) -> Option<Self> {
        use Sysno::*;
        let (call, sysno) = (&done.call, done.call.sysno()?);
        let sent = syscall::sent(call, done.result as i64, done.memory).map(|(_, it)| it);
        let (descriptor, offset, memory) = match sysno {
            lseek => (0, Some(done.result), Vec::new()),
            mmap => {
                let range = AddressRange::sized(Address(done.result), call.args[1]);
                (4, Some(call.args[5]), vec![range.pages()])
            }
            _ => {
                let is_placed = matches!(sysno, pread64 | preadv | pwrite64 | pwritev);
                let received = || syscall::received(call, done.result, done.memory);
                (
                    0,
                    is_placed.then_some(call.args[3]),
                    sent.clone().or_else(received)?,
                )
            }
        };
        Some(Self {
            serial: done.event.serial,
            moment: done.moment,
            description: descriptors.get(done.thread, call.int(descriptor))?.clone(),
            is_read: sent.is_none(),
            advances: offset.is_none() || sysno == lseek,
            offset,
            memory,
        })
    }

    fn channel(&self) -> Channel {
        self.description.channels[usize::from(!self.is_read)]
    }

    fn is_file(&self) -> bool {
        self.description.channels[0] == self.description.channels[1]
    }

    /// Each of its ranges of memory, with the offset of its first byte.
    fn parts(&self) -> impl Iterator<Item = (u64, AddressRange)> {
        self.memory
            .iter()
            .scan(self.offset.unwrap_or(0), |next, &range| {
                Some((std::mem::replace(next, *next + range.len()), range))
            })
    }

    fn offset_of(&self, address: Address) -> Option<u64> {
        let (offset, range) = self.parts().find(|(_, it)| it.contains(address))?;
        Some(offset + (address - range.start))
    }
}

/// The reads and writes of some processes.
#[derive(Default)]
pub struct Transfers {
    streams: Vec<StreamId>,
    reads: FxHashMap<Moment, Transfer>,
    /// Those to pipes and sockets, in order.
    writes: FxHashMap<Channel, Vec<Transfer>>,
}

impl Transfers {
    /// The name of what the call at `moment` read into `address`, and that byte's offset there.
    pub fn source(&self, moment: Moment, address: Option<Address>) -> Option<(&str, Option<u64>)> {
        let read = self.reads.get(&moment)?;
        Some((
            &read.description.name,
            address.and_then(|it| read.offset_of(it)),
        ))
    }

    fn is_from_pipe(&self, received: &Received) -> bool {
        (self.reads.get(&received.moment)).is_some_and(|it| !it.is_file())
    }

    /// The bytes that were sent as these, as far as a recorded process sent them.
    pub fn senders(&self, received: &Received) -> Vec<Received> {
        let find = || {
            let read = self.reads.get(&received.moment)?;
            let wanted = Address(read.offset_of(received.range.start)?);
            let wanted = AddressRange::sized(wanted, received.range.len());
            let writes = self.writes.get(&read.channel())?;
            let first = writes.partition_point(|it| it.offset <= Some(wanted.start.0));
            let near = writes[first.saturating_sub(1)..].iter();
            let near = near.take_while(|it| it.offset < Some(wanted.end.0));
            let parts = near.flat_map(|write| write.parts().map(|it| (write.moment, it)));
            let sent = parts.filter_map(|(moment, (offset, range))| {
                let common = AddressRange::sized(Address(offset), range.len()).intersect(wanted)?;
                Some(Received {
                    range: AddressRange::sized(
                        range.start + (common.start.0 - offset),
                        common.len(),
                    ),
                    moment,
                    ..*received
                })
            });
            Some(sent.collect())
        };
        find().unwrap_or_default()
    }
}

impl Session {
    /// Makes `transfers` cover the calls at these moments.
    pub(super) fn find_transfers(
        &mut self,
        transfers: &mut Transfers,
        streams: impl Iterator<Item = StreamId>,
    ) -> Result<()> {
        let mut wanted = transfers.streams.clone();
        for stream in streams {
            let parent = |it: &StreamId| Some(self.trace().stream(*it)?.origin.moment()?.stream);
            wanted.extend(std::iter::successors(Some(stream), parent));
        }
        wanted.sort();
        wanted.dedup();
        if wanted != transfers.streams {
            *transfers = self.transfers_of(wanted)?;
        }
        Ok(())
    }

    /// What recorded processes sent of some bytes that were received.
    pub(super) fn senders(
        &mut self,
        transfers: &mut Transfers,
        received: &[Received],
    ) -> Result<Vec<Received>> {
        self.find_transfers(transfers, received.iter().map(|it| it.moment.stream))?;
        if received.iter().any(|it| transfers.is_from_pipe(it)) {
            self.find_transfers(transfers, self.streams().into_iter())?;
        }
        Ok(received
            .iter()
            .flat_map(|it| transfers.senders(it))
            .collect())
    }

    /// Takes streams in order, each with its ancestors.
    fn transfers_of(&mut self, streams: Vec<StreamId>) -> Result<Transfers> {
        let is_wanted = |sysno| {
            use Sysno::*;
            matches!(
                sysno,
                write | writev | pwrite64 | pwritev | sendto | sendmsg | lseek | mmap
            )
        };
        let (mut all, mut inherited) = (Vec::new(), BTreeMap::new());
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
                all.extend(Transfer::of(descriptors, done));
                true
            };
            self.visit(stream, |process| {
                let last = process.replay.last_moment();
                process.follow_descriptors(&mut descriptors, last, is_wanted, visit)
            })?;
        }

        all.sort_by_key(|it| it.serial);
        let (mut transfers, mut offsets) = (Transfers::default(), FxHashMap::default());
        for mut transfer in all {
            // A file has one offset for both ways.
            let way = (transfer.channel(), transfer.is_read || transfer.is_file());
            let next = offsets.entry(way).or_insert(0);
            let start = *transfer.offset.get_or_insert(*next);
            if transfer.advances {
                *next = start + transfer.memory.iter().map(|it| it.len()).sum::<u64>();
            }
            if transfer.is_read {
                transfers.reads.insert(transfer.moment, transfer);
            } else if !transfer.is_file() {
                transfers
                    .writes
                    .entry(transfer.channel())
                    .or_default()
                    .push(transfer);
            }
        }
        Ok(Transfers {
            streams,
            ..transfers
        })
    }
}
