//! The life of a value on the heap: where it lies, from `malloc` through each `realloc` to `free`,
//! or from `mmap` to `munmap`.

use std::ops::RangeInclusive;

use iced_x86::FlowControl;
use reprise_abi::{Address, AddressRange, Gpr, Memory, Moment, Ticks};
use reprise_replayer::{Hit, Probe};
use reprise_runtimes::glibc::{self, SIZE_WORD};
use reprise_symbols::points::decode;
use reprise_trace::Effect;
use rustc_hash::FxHashMap;

use crate::events::each_event;
use crate::process::{Filter, Process, Scan};
use crate::watcher::Target;
use crate::{Caveat, Result, lines};

/// In ticks. A larger block is moved by the kernel.
const LONGEST_REALLOC: u64 = 1 << 18;

/// A stretch of a run.
type Span = RangeInclusive<Moment>;

/// A watched value with its places in the recording, as far as they have been looked for.
pub(crate) struct Followed {
    target: Target,
    known: Option<RangeInclusive<Ticks>>,
    stays: Vec<Target>,
}

impl Followed {
    pub fn new(target: Target) -> Self {
        Self {
            known: None,
            stays: vec![target.clone()],
            target,
        }
    }

    /// The places to watch. A what-if has a future of its own, so there the value stays where it is.
    pub fn targets(&self, process: &Process) -> Vec<Target> {
        let Some(origin) = process
            .replay
            .what_if_origin()
            .filter(|_| self.known.is_some())
        else {
            return self.stays.clone();
        };
        let is_present =
            |it: &&Target| it.since <= Some(origin) && it.until.is_none_or(|it| origin < it);
        let endless = |it: &Target| Target {
            until: None,
            ..it.clone()
        };
        self.stays.iter().filter(is_present).map(endless).collect()
    }

    /// Finds its places up to `ticks`, and says whether those are news. It may move the replay.
    pub fn reach(&mut self, process: &mut Process, ticks: Ticks) -> Result<bool> {
        if self.target.owner.is_some()
            || process.replay.what_if_origin().is_some()
            || (self.known.as_ref()).is_some_and(|it| it.contains(&ticks))
        {
            return Ok(false);
        }
        let asked_at = self.target.asked_at.ticks;
        let (start, end) = self
            .known
            .clone()
            .map_or((asked_at, asked_at), RangeInclusive::into_inner);
        // It at least doubles, since each search starts afresh.
        let more = end.since(start).max(LONGEST_REALLOC);
        let known = start.min(Ticks(ticks.0.saturating_sub(more)))..=end.max(ticks + more);
        process.seek_near(*known.start())?;
        let span = process.replay.moment()..=process.at(*known.end());
        let stays = process.stays(&self.target, span)?;
        let outline = |it: &Target| (it.range(), it.since, it.until);
        let is_same = (self.stays.iter().map(outline)).eq(stays.iter().map(outline));
        (self.known, self.stays) = (Some(known), stays);
        Ok(!is_same)
    }
}

/// The time for which a value lies at one address.
#[derive(Clone, Copy, Debug)]
struct Stay {
    range: AddressRange,
    /// `None` if the memory was never another's before.
    since: Option<Moment>,
    /// `None` if it lasts to the end.
    until: Option<Moment>,
}

/// A call of `realloc` that has succeeded.
struct Reallocation {
    call: Moment,
    done: Moment,
    old: AddressRange,
    new: AddressRange,
}

/// Where some bytes of one block lie in the other, if both have them.
fn carried(range: AddressRange, from: AddressRange, to: AddressRange) -> Option<AddressRange> {
    let start = from
        .covers(range)
        .then(|| to.start + (range.start - from.start))?;
    Some(AddressRange::sized(start, range.len())).filter(|&it| to.covers(it))
}

/// Whether the move of a block takes some bytes away, or puts others in their place.
fn is_displaced(range: AddressRange, old: AddressRange, new: AddressRange) -> bool {
    (old.overlaps(range) || new.overlaps(range)) && carried(range, old, new) != Some(range)
}

/// Whether other memory, or none, is in a range after this.
fn replaces(effect: &Effect, range: AddressRange) -> bool {
    match *effect {
        Effect::Map(other, ..) | Effect::Unmap(other) => other.contains(range.start),
        Effect::Remap(old, new) => is_displaced(range, old, new),
        _ => false,
    }
}

/// A probe for a function whose first argument is a block.
fn block_probe(entry: Address) -> Probe {
    lines::copying(entry, Gpr::Rdi, -(SIZE_WORD as i64), SIZE_WORD as u16)
}

fn block(hit: &Hit<'_>) -> AddressRange {
    let start = Address(hit.registers()[Gpr::Rdi]);
    let header = (hit.record.memory(&block_probe(Address::NULL))).read_u64(start - SIZE_WORD);
    let size = header.unwrap_or(0) & !glibc::SIZE_FLAGS;
    AddressRange::sized(start, size.saturating_sub(SIZE_WORD))
}

impl Process {
    /// Each place of a target's value within a span, in order. It moves the replay.
    pub(super) fn stays(&mut self, target: &Target, span: Span) -> Result<Vec<Target>> {
        if target.owner.is_some() {
            return Ok(vec![target.clone()]);
        }
        let now = target.asked_at;
        let mut stays = self.allocated_stays(target.range(), now, span)?;
        let (first, last) = (stays[0], stays[stays.len() - 1]);
        let (stream, start) = (self.stream(), self.replay.first_moment());
        let (mut since, mut until) = (first.since, last.until);
        each_event(self.replay.trace(), stream, |event| {
            let at = event.moment(stream);
            let replaces = |range| event.effects.iter().any(|it| replaces(it, range));
            if start < at && at < first.until.map_or(now, |it| it.min(now)) {
                since = since.max(replaces(first.range).then_some(at));
            } else if Some(at) >= last.since.max(Some(now)) && replaces(last.range) {
                until = Some(until.map_or(at, |it| it.min(at)));
            }
        })?;
        let last = stays.len() - 1;
        (stays[0].since, stays[last].until) = (since, until);
        let as_target = |stay: Stay| Target {
            place: target.place.moved_to(stay.range.start),
            since: stay.since,
            until: stay.until,
            ..target.clone()
        };
        Ok(stays.into_iter().map(as_target).collect())
    }

    /// Runs on to `until`, and says whether the block around `address` is freed on the way.
    pub(crate) fn is_freed_by(&mut self, address: Address, until: Moment) -> Result<bool> {
        let [free, _] = glibc::RELEASE_BLOCK.map(|name| self.program().symbol(name));
        let filter = Filter::new(lines::fixed(free.map(block_probe)));
        let mut is_freed = false;
        self.scan_hits(Scan::until(until), &filter, |hit| {
            is_freed |= block(&hit).contains(address);
        })?;
        Ok(is_freed)
    }

    /// The stays as far as the C library's allocator tells. With another one, there is a single
    /// place for all time.
    fn allocated_stays(
        &mut self,
        range: AddressRange,
        now: Moment,
        span: Span,
    ) -> Result<Vec<Stay>> {
        let present = Stay {
            range,
            since: None,
            until: None,
        };
        let is_static = self.program().module_at(range.start).is_some();
        if is_static || self.program().symbol(glibc::SIGNATURE).is_none() {
            return Ok(vec![present]);
        }
        let [free, realloc] = glibc::RELEASE_BLOCK.map(|name| {
            let entry = self.program().symbol(name);
            (self.monitor).add_caveats(entry.is_none().then(|| Caveat::missing(glibc::NAME, name)));
            entry
        });
        let reallocations = realloc.map_or(Ok(Vec::new()), |it| self.reallocations(it, &span))?;
        let mut stays = follow(present, &reallocations, now);

        let filter = Filter::new(lines::fixed(free.map(block_probe)));
        let scan = Scan::until(stays.last().and_then(|it| it.until).unwrap_or(*span.end()));
        let scan = scan.from(stays[0].since.unwrap_or(*span.start()));
        self.scan(scan, &filter, |process, _| {
            for hit in process.replay.hits() {
                let is_freed = |it: &Stay| {
                    it.since <= Some(hit.moment)
                        && it.until.is_none_or(|until| hit.moment < until)
                        && block(&hit).contains(it.range.start)
                };
                match stays.iter().position(is_freed) {
                    Some(index) if hit.moment < now => {
                        stays.drain(..index);
                        stays[0].since = Some(hit.moment);
                    }
                    Some(index) => {
                        stays.truncate(index + 1);
                        stays[index].until = Some(hit.moment);
                        return Ok(Some(()).into());
                    }
                    None => {}
                }
            }
            Ok(None.into())
        })?;
        Ok(stays)
    }

    fn reallocations(&mut self, entry: Address, span: &Span) -> Result<Vec<Reallocation>> {
        let program = self.program();
        let Some((image, range)) = program.image_at(entry).zip(program.function_range(entry))
        else {
            return Ok(Vec::new());
        };
        let code = decode(
            &image.module.elf,
            image.linked(range.start)..image.linked(range.end),
        );
        let returns = code.filter(|it| it.flow_control() == FlowControl::Return);
        let returns = returns.map(|it| lines::probe(image.loaded(it.ip()), None));
        let filter = Filter::new(lines::fixed(returns.chain([block_probe(entry)])));
        let (mut open, mut all) = (FxHashMap::default(), Vec::new());
        let scan = Scan::until(*span.end()).from(*span.start());
        self.scan_hits(scan, &filter, |hit| {
            let registers = hit.registers();
            if hit.moment.pc == entry {
                open.insert(hit.thread, (hit.moment, block(&hit), registers[Gpr::Rsi]));
            } else if let Some((call, old, len)) = open.remove(&hit.thread)
                && registers[Gpr::Rax] != 0
            {
                let (new, done) = (
                    AddressRange::sized(Address(registers[Gpr::Rax]), len),
                    hit.moment,
                );
                all.push(Reallocation {
                    call,
                    done,
                    old,
                    new,
                });
            }
        })?;
        Ok(all)
    }
}

/// The stays that reallocations lead to from the present one, as if nothing were ever freed.
fn follow(present: Stay, all: &[Reallocation], now: Moment) -> Vec<Stay> {
    let (past, future) = all.split_at(all.partition_point(|it| it.done <= now));
    let mut stays = vec![present];
    for it in past.iter().rev() {
        if is_displaced(stays[0].range, it.old, it.new) {
            stays[0].since = Some(it.done);
            let Some(range) = carried(stays[0].range, it.new, it.old) else {
                break;
            };
            stays.insert(
                0,
                Stay {
                    range,
                    since: None,
                    until: Some(it.call),
                },
            );
        }
    }
    for it in future {
        let last = stays.len() - 1;
        if is_displaced(stays[last].range, it.old, it.new) {
            stays[last].until = Some(it.call);
            let Some(range) = carried(stays[last].range, it.old, it.new) else {
                break;
            };
            stays.push(Stay {
                range,
                since: Some(it.done),
                until: None,
            });
        }
    }
    stays
}
