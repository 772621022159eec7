//! Which threads use and write the statics of a recorded program.
//!
//! Nothing watches reads. But code must take a static's address before it can use it, so a probe on
//! each instruction that does stands in for that.

use std::collections::{BTreeSet, HashMap};

use iced_x86::{Decoder, DecoderOptions};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use reprise_abi::{Address, AddressRange, Moment, ThreadId};
use reprise_replayer::Replay;
use reprise_symbols::{Place, Program};

use crate::process::{Filter, Scan};
use crate::stack::users_place;
use crate::{Result, Session};

/// The statics of these crates are left out.
const RUNTIME: [&str; 5] = ["std", "core", "alloc", "test", "__rustc"];

/// The first time that one thread used a static, or wrote it.
pub struct StaticUse {
    /// The static's path.
    pub name: String,
    /// The thread.
    pub thread: ThreadId,
    /// Whether it wrote.
    pub is_write: bool,
    /// Where the thread last took its address.
    pub place: Option<Place>,
}

struct Static {
    name: String,
    range: AddressRange,
}

/// A program's statics, and the instructions that take their addresses.
#[derive(Default)]
struct Table {
    /// In order of address.
    statics: Vec<Static>,
    mentions: HashMap<Address, usize>,
}

impl Session {
    /// Runs the present process from its start to its end. The session stays where it is.
    pub fn static_uses(&mut self) -> Result<Vec<StaticUse>> {
        let (trace, stream) = (self.trace(), self.process.stream());
        let bytes = trace.stream(stream).map(|it| trace.contents(it.program));
        let table = (bytes.transpose()?).and_then(|it| Table::read(&it, self.program()));
        let Some(table) = table.filter(|table| !table.mentions.is_empty()) else {
            return Ok(Vec::new());
        };
        let mut filter = Filter::at(table.mentions.keys().copied());
        filter.watches = table.statics.iter().map(|it| it.range).collect();
        let (mut uses, mut seen, mut last_mention) = (Vec::new(), BTreeSet::new(), HashMap::new());
        let scan = Scan::until(None).from(self.first_moment());
        self.attempt(|session| {
            session.process.scan_all(scan, &filter, |process| {
                for (moment, is_write, thread, index) in table.accesses(&process.replay) {
                    if !is_write {
                        last_mention.insert((thread, index), moment.pc);
                    }
                    if seen.insert((thread, index, is_write)) {
                        let mention = last_mention.get(&(thread, index));
                        uses.push(StaticUse {
                            name: table.statics[index].name.clone(),
                            thread,
                            is_write,
                            place: mention.map(|&pc| users_place(&process.program().describe(pc))),
                        });
                    }
                }
            })
        })?;
        Ok(uses)
    }
}

impl Table {
    /// There is none for a stripped program.
    fn read(bytes: &[u8], program: &Program) -> Option<Self> {
        let elf = object::File::parse(bytes).ok()?;
        let bias = program.symbol("main")?.0 - elf.symbol_by_name("main")?.address();
        let loaded = |address: u64| Address(address.wrapping_add(bias));
        let variable = |symbol: object::Symbol| {
            let section = elf.section_by_index(symbol.section_index()?).ok()?;
            let is_mutable = [".data", ".bss"].contains(&section.name().ok()?);
            let name = rustc_demangle::try_demangle(symbol.name().ok()?).ok()?;
            let name = format!("{name:#}");
            let origin = name.trim_start_matches('<').split("::").next()?;
            let start = loaded(symbol.address());
            (is_mutable && !RUNTIME.contains(&origin)).then(|| Static {
                range: AddressRange::new(start, start + symbol.size()),
                name,
            })
        };
        let mut table = Self::default();
        table.statics.extend(elf.symbols().filter_map(variable));
        table.statics.sort_by_key(|it| it.range.start);

        // One crate reaches another's statics through slots that the loader fills in.
        let relocations = elf.dynamic_relocations().into_iter().flatten();
        let slots: HashMap<_, _> = relocations
            .map(|(at, it)| (at, it.addend() as u64))
            .collect();
        for section in elf.sections().filter(|it| it.kind() == SectionKind::Text) {
            let code = section.data().ok()?;
            for instruction in Decoder::with_ip(64, code, section.address(), DecoderOptions::NONE) {
                if instruction.is_ip_rel_memory_operand() {
                    let named = instruction.ip_rel_memory_address();
                    let through_slot = || table.holding(loaded(*slots.get(&named)?));
                    if let Some(index) = table.holding(loaded(named)).or_else(through_slot) {
                        table.mentions.insert(loaded(instruction.ip()), index);
                    }
                }
            }
        }
        Some(table)
    }

    fn holding(&self, address: Address) -> Option<usize> {
        let after = self.statics.partition_point(|it| it.range.start <= address);
        (after.checked_sub(1)).filter(|&index| self.statics[index].range.contains(address))
    }

    /// What the last batch did to the statics, in order: when, whether it wrote, who, and to which.
    fn accesses(&self, replay: &Replay) -> Vec<(Moment, bool, ThreadId, usize)> {
        let mentions = replay.hits().filter_map(|hit| {
            let index = *self.mentions.get(&hit.moment.pc)?;
            Some((hit.moment, false, hit.thread, index))
        });
        let writes = (replay.writes())
            .filter_map(|it| Some((it.moment, true, it.thread, self.holding(it.range.start)?)));
        let mut accesses: Vec<_> = mentions.chain(writes).collect();
        accesses.sort_unstable();
        accesses
    }
}
