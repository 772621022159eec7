//! The life of a value on the heap: where it lies, from `malloc` through each `realloc` to `free`,
//! or from `mmap` to `munmap`.

use iced_x86::FlowControl;
use reprise_abi::{Address, AddressRange, Gpr, Memory, Moment};
use reprise_replayer::{Hit, Probe};
use reprise_runtimes::glibc::{self, SIZE_WORD};
use reprise_runtimes::stdlib;
use reprise_symbols::Place;
use reprise_symbols::points::decode;
use reprise_trace::Effect;
use rustc_hash::FxHashMap;

use crate::events::each_event;
use crate::process::{Filter, Process, Scan};
use crate::{Caveat, Result, lines};

/// The time for which a value lies at one address.
#[derive(Clone, Copy, Debug)]
pub struct Stay {
    pub address: Address,
    /// `None` if the memory was never another's before.
    pub since: Option<Moment>,
    /// `None` if it lasts to the end.
    pub until: Option<Moment>,
}

/// A call of `realloc` that has succeeded.
struct Reallocation {
    call: Moment,
    done: Moment,
    old: AddressRange,
    new: AddressRange,
}

/// Where a byte of one block lies in the other, if both have it.
fn carried(address: Address, from: AddressRange, to: AddressRange) -> Option<Address> {
    Some(to.start + (address - from.start)).filter(|&it| from.contains(address) && to.contains(it))
}

/// Whether the move of a block takes a byte away, or puts another in its place.
fn is_displaced(address: Address, old: AddressRange, new: AddressRange) -> bool {
    (old.contains(address) || new.contains(address)) && carried(address, old, new) != Some(address)
}

/// Whether other memory, or none, is at an address after this.
fn replaces(effect: &Effect, address: Address) -> bool {
    match *effect {
        Effect::Map(range, ..) | Effect::Unmap(range) => range.contains(address),
        Effect::Remap(old, new) => is_displaced(address, old, new),
        _ => false,
    }
}

/// Until it hands a block out, the C library keeps its own notes there.
pub(super) fn is_allocator(place: &Place) -> bool {
    let name = place.function.as_deref().unwrap_or_default();
    let is_entry = glibc::HEAP_WRITERS.iter().any(|it| name.ends_with(it));
    is_entry && !place.is_user && !name.contains("::")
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
    /// Each place of the value that is at `address` now, in order.
    pub(super) fn stays(&mut self, address: Address, now: Moment) -> Result<Vec<Stay>> {
        let mut stays = self.allocated_stays(address, now)?;
        let (first, last) = (stays[0], stays[stays.len() - 1]);
        let (stream, start) = (self.stream(), self.replay.first_moment());
        let (mut since, mut until) = (first.since, last.until);
        each_event(self.replay.trace(), stream, |event| {
            let at = event.moment(stream);
            let replaces = |address| event.effects.iter().any(|it| replaces(it, address));
            if start < at && at < first.until.map_or(now, |it| it.min(now)) {
                since = since.max(replaces(first.address).then_some(at));
            } else if Some(at) >= last.since.max(Some(now)) && replaces(last.address) {
                until = Some(until.map_or(at, |it| it.min(at)));
            }
        })?;
        let last = stays.len() - 1;
        (stays[0].since, stays[last].until) = (since, until);
        Ok(stays)
    }

    /// Whether the instruction at hand gives the heap memory in `range` its first value. It leaves
    /// the replay anywhere.
    pub(super) fn initialises(&mut self, range: AddressRange) -> Result<bool> {
        let places = self.places();
        let calls = places.iter().filter_map(|it| it.function.as_deref());
        // The C library's `memcpy` has no path.
        let calls = Vec::from_iter(calls.skip_while(|it| !it.contains("::")));
        if stdlib::initialises(&calls) {
            return Ok(true);
        }
        // Zeros may be those that `calloc` has promised.
        let bytes = self.replay.memory().read_ranges(&[range]);
        let is_zero = bytes.unwrap_or_default().iter().all(|&it| it == 0);
        if is_zero || self.program().module_at(range.start).is_some() {
            return Ok(false);
        }
        let now = self.replay.moment();
        let Some(earlier) = self.last_write(range)? else {
            return Ok(false);
        };
        let mut is_freed = self.places().iter().any(is_allocator);
        let [free, _] = glibc::RELEASE_BLOCK.map(|name| self.program().symbol(name));
        let filter = Filter::new(lines::fixed(free.map(block_probe)));
        self.scan_hits(Scan::until(now).from(earlier.moment), &filter, |hit| {
            is_freed |= block(&hit).contains(range.start);
        })?;
        Ok(is_freed)
    }

    /// The stays as far as the C library's allocator tells. With another one, there is a single
    /// place for all time.
    fn allocated_stays(&mut self, address: Address, now: Moment) -> Result<Vec<Stay>> {
        let present = Stay {
            address,
            since: None,
            until: None,
        };
        if self.program().symbol(glibc::SIGNATURE).is_none() {
            return Ok(vec![present]);
        }
        let [free, realloc] = glibc::RELEASE_BLOCK.map(|name| {
            let entry = self.program().symbol(name);
            (self.monitor).add_caveats(entry.is_none().then(|| Caveat::missing(glibc::NAME, name)));
            entry
        });
        let reallocations = realloc.map_or(Ok(Vec::new()), |it| self.reallocations(it))?;
        let mut stays = follow(present, &reallocations, now);

        let filter = Filter::new(lines::fixed(free.map(block_probe)));
        let scan = Scan::until(stays.last().and_then(|it| it.until));
        let scan = scan.from(stays[0].since.unwrap_or(self.replay.first_moment()));
        self.scan(scan, &filter, |process, _| {
            for hit in process.replay.hits() {
                let is_freed = |it: &Stay| {
                    it.since <= Some(hit.moment)
                        && it.until.is_none_or(|until| hit.moment < until)
                        && block(&hit).contains(it.address)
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

    fn reallocations(&mut self, entry: Address) -> Result<Vec<Reallocation>> {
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
        let scan = Scan::until(None).from(self.replay.first_moment());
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
        if is_displaced(stays[0].address, it.old, it.new) {
            stays[0].since = Some(it.done);
            let Some(address) = carried(stays[0].address, it.new, it.old) else {
                break;
            };
            stays.insert(
                0,
                Stay {
                    address,
                    since: None,
                    until: Some(it.call),
                },
            );
        }
    }
    for it in future {
        let last = stays.len() - 1;
        if is_displaced(stays[last].address, it.old, it.new) {
            stays[last].until = Some(it.call);
            let Some(address) = carried(stays[last].address, it.old, it.new) else {
                break;
            };
            stays.push(Stay {
                address,
                since: Some(it.done),
                until: None,
            });
        }
    }
    stays
}
