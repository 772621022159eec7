//! Where the bytes that a process read came from: which file and offset, and which write.

use std::ops::Range;

use reprise_abi::syscall::{self, Sysno};
use reprise_abi::{Address, AddressRange, Moment, StreamId};
use reprise_slicer::Received;
use rustc_hash::{FxHashMap, FxHashSet};

use super::files::{FileChange, Files};
use crate::connections::{Connections, SocketCall};
use crate::descriptors::{Channel, Completed, Description, Descriptors, SENDING};
use crate::limits;

/// One call that moved bytes, or mapped them.
struct Transfer {
    moment: Moment,
    description: Description,
    is_read: bool,
    /// Their place in the file, or among all that has gone the same way.
    offset: Option<u64>,
    /// Whether it moves the description's own offset.
    advances: bool,
    memory: Vec<AddressRange>,
    /// What it moved, unless it is a mapping or there has been too much.
    bytes: Vec<u8>,
    /// For a read: the offsets that recorded writes have filled, each with the index of that write.
    sources: Vec<(Range<u64>, usize)>,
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
            moment: done.moment,
            description: descriptors.get(done.thread, call.int(descriptor))?.clone(),
            is_read: sent.is_none(),
            advances: offset.is_none() || sysno == lseek,
            offset,
            memory,
            bytes: Vec::new(),
            sources: Vec::new(),
        })
    }

    fn keep_bytes(&mut self, done: &Completed<'_>) {
        let read = |it: &AddressRange| done.memory.read_vec(it.start, it.len());
        let is_data = |at| self.memory.iter().any(|it| it.contains(at));
        self.bytes = match self.is_read {
            true => done.written(is_data).collect(),
            false => self.memory.iter().flat_map(read).flatten().collect(),
        };
    }

    /// Gives it its offset, and moves on the description's `next`. One that appends writes at `end`.
    fn place(&mut self, next: &mut u64, end: Option<u64>) {
        self.offset = (end.filter(|_| !self.is_read).or(self.offset)).or(Some(*next));
        if self.advances {
            *next = self.offsets().end;
        }
    }

    fn len(&self) -> u64 {
        self.memory.iter().map(|it| it.len()).sum()
    }

    fn offsets(&self) -> Range<u64> {
        let start = self.offset.unwrap_or(0);
        start..start + self.len()
    }

    fn bytes_at(&self, offsets: &Range<u64>) -> Option<&[u8]> {
        let index = |offset: u64| (offset - self.offsets().start) as usize;
        self.bytes.get(index(offsets.start)..index(offsets.end))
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

enum Operation {
    Transfer(Transfer),
    Change(FileChange),
    Socket(SocketCall),
}

/// The calls of some processes, by their serial numbers.
#[derive(Default)]
pub struct Log {
    operations: Vec<(u64, Operation)>,
    /// How much they have read and written.
    bytes: u64,
}

impl Log {
    /// The calls to add, besides reads.
    pub fn is_wanted(sysno: Sysno) -> bool {
        use Sysno::*;
        let moves = matches!(
            sysno,
            write | writev | pwrite64 | pwritev | sendto | sendmsg
        );
        moves
            || matches!(sysno, lseek | mmap)
            || FileChange::is_made_by(sysno)
            || SocketCall::is_made_by(sysno)
    }

    pub fn add(&mut self, descriptors: &Descriptors, done: &Completed<'_>) {
        let mut transfer = Transfer::of(descriptors, done);
        let is_mapping = done.call.sysno() == Some(Sysno::mmap);
        if let Some(transfer) = transfer.as_mut().filter(|_| !is_mapping) {
            self.bytes += transfer.len();
            if self.bytes <= limits::SLICE_COMPARED_BYTES {
                transfer.keep_bytes(done);
            }
        }
        let operation = (transfer.map(Operation::Transfer))
            .or_else(|| FileChange::of(descriptors, done).map(Operation::Change))
            .or_else(|| SocketCall::of(descriptors, done).map(Operation::Socket));
        (self.operations).extend(operation.map(|it| (done.event.serial, it)));
    }
}

/// The reads and writes of some processes.
#[derive(Default)]
pub struct Transfers {
    pub streams: Vec<StreamId>,
    reads: FxHashMap<Moment, Transfer>,
    /// In order.
    writes: Vec<Transfer>,
    /// The reads whose writes are not known, for lack of the bytes to compare.
    unmatched: FxHashSet<Moment>,
}

impl Transfers {
    /// From the log of these streams.
    pub fn new(streams: Vec<StreamId>, log: Log) -> Self {
        let mut transfers = Self {
            streams,
            ..Self::default()
        };
        transfers.link(log);
        // The bytes were only kept to be compared.
        let all = transfers.reads.values_mut().chain(&mut transfers.writes);
        all.for_each(|it| it.bytes = Vec::new());
        transfers
    }

    /// The name of what the call at `moment` read into `address`, and that byte's offset there.
    pub fn source(&self, moment: Moment, address: Option<Address>) -> Option<(&str, Option<u64>)> {
        let read = self.reads.get(&moment)?;
        Some((
            &read.description.name,
            address.and_then(|it| read.offset_of(it)),
        ))
    }

    /// Whether the call at `moment` read from a file or from something else, if it read.
    pub fn is_from_file(&self, moment: Moment) -> Option<bool> {
        self.reads.get(&moment).map(Transfer::is_file)
    }

    pub fn is_unmatched(&self, moment: Moment) -> bool {
        self.unmatched.contains(&moment)
    }

    /// Puts the calls of all processes in order, and finds the writes behind each read.
    fn link(&mut self, Log { mut operations, .. }: Log) {
        operations.sort_by_key(|(serial, _)| *serial);
        let (mut files, mut connections) = (Files::default(), Connections::default());
        let (mut offsets, mut reads) = (FxHashMap::default(), Vec::new());
        let mut pipes = FxHashMap::<_, Vec<usize>>::default();
        for (_, operation) in operations {
            match operation {
                Operation::Change(change) => files.change(change),
                Operation::Socket(call) => connections.follow(call),
                Operation::Transfer(mut transfer) => {
                    let (channel, is_file) = (transfer.channel(), transfer.is_file());
                    // A file has one offset for both ways.
                    let next = offsets.entry((channel, transfer.is_read || is_file));
                    transfer.place(next.or_insert(0), files.appends_at(channel));
                    if transfer.is_read {
                        transfer.sources = files.writes_to(channel, transfer.offsets());
                        reads.push(transfer);
                        continue;
                    }
                    match is_file {
                        true => files.write(channel, transfer.offsets(), self.writes.len()),
                        false => pipes.entry(channel).or_default().push(self.writes.len()),
                    }
                    self.writes.push(transfer);
                }
            }
        }
        // A write that had to wait returns after the first reads of it.
        let peers = FxHashMap::from_iter(connections.peers());
        for mut read in reads {
            let peer = peers.get(&read.channel().0).map(|&it| (it, SENDING));
            if let Some(pipe) = pipes.get(&peer.unwrap_or(read.channel())) {
                read.sources.extend(self.sent_at(pipe, read.offsets()));
            }
            if read.is_file() || peer.is_some() {
                self.drop_unequal(&mut read);
            }
            self.reads.insert(read.moment, read);
        }
    }

    /// Those of the writes to one pipe that have some of the `wanted` offsets, each with its part.
    fn sent_at(&self, pipe: &[usize], wanted: Range<u64>) -> Vec<(Range<u64>, usize)> {
        let sent = |it: usize| self.writes[it].offsets();
        let near = pipe[pipe.partition_point(|&it| sent(it).end <= wanted.start)..].iter();
        let near = near.take_while(|&&it| sent(it).start < wanted.end);
        let part = |it| sent(it).start.max(wanted.start)..sent(it).end.min(wanted.end);
        let parts = near.map(|&it| (part(it), it));
        parts.filter(|(part, _)| !part.is_empty()).collect()
    }

    /// Keeps only the sources that had the same bytes. Something unseen may have come between.
    fn drop_unequal(&mut self, read: &mut Transfer) {
        let mut sources = std::mem::take(&mut read.sources);
        sources.retain(|(part, write)| {
            let both = self.writes[*write].bytes_at(part).zip(read.bytes_at(part));
            self.unmatched.extend(both.is_none().then_some(read.moment));
            both.is_some_and(|(written, read)| written == read)
        });
        read.sources = sources;
    }

    /// The bytes that were written as these, as far as a recorded process wrote them.
    pub fn senders(&self, received: &Received) -> Option<Vec<Received>> {
        let read = self.reads.get(&received.moment)?;
        let wanted = Address(read.offset_of(received.range.start)?);
        let wanted = AddressRange::sized(wanted, received.range.len());
        let mut senders = Vec::new();
        let first = (read.sources).partition_point(|(it, _)| it.end <= wanted.start.0);
        for (part, write) in &read.sources[first..] {
            let part = AddressRange::new(Address(part.start), Address(part.end));
            let Some(wanted) = part.intersect(wanted) else {
                break;
            };
            let write = &self.writes[*write];
            senders.extend(write.parts().filter_map(|(offset, range)| {
                let common = AddressRange::sized(Address(offset), range.len()).intersect(wanted)?;
                let start = range.start + (common.start.0 - offset);
                Some(Received {
                    range: AddressRange::sized(start, common.len()),
                    moment: write.moment,
                    ..*received
                })
            }));
        }
        Some(senders)
    }
}
