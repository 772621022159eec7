//! The addresses at which lines begin, and the probes that notice them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use reprise_abi::{Address, AddressRange, Gpr, Moment};
use reprise_replayer::{Capture, Probe, Probes};
use reprise_symbols::{LinePoint, Place, Program, is_downloaded};
use rustc_hash::FxHashMap;

use crate::Position;
use crate::epochs::{ModuleEpoch, ModuleEpochs};

/// Which source lines count: the user's, those of downloaded crates too, or even those of std.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Whose {
    User,
    Crates,
    Anyone,
}

/// Whether a place is in a crate that cargo has downloaded.
pub fn is_in_dependency(place: &Place) -> bool {
    place.file.as_deref().is_some_and(is_downloaded)
}

/// A program, with the line points that have been asked for so far.
pub struct Lines {
    pub epochs: Rc<ModuleEpochs>,
    /// The one that all answers are for.
    pub epoch: Cell<ModuleEpoch>,
    known: RefCell<FxHashMap<(ModuleEpoch, AddressRange, Whose), Points>>,
}

/// Sorted by address, and then from the outer frame to the inner.
pub type Points = Rc<[LinePoint]>;

impl Lines {
    pub fn new(epochs: Rc<ModuleEpochs>) -> Self {
        Self {
            epochs,
            epoch: Cell::default(),
            known: RefCell::default(),
        }
    }

    pub fn program(&self) -> &Program {
        self.epochs.program(self.epoch.get())
    }

    /// Answers a question about another module epoch.
    pub fn during<T>(&self, epoch: ModuleEpoch, question: impl FnOnce(&Self) -> T) -> T {
        let present = self.epoch.replace(epoch);
        let answer = question(self);
        self.epoch.set(present);
        answer
    }

    /// The points of the functions that overlap `range`.
    fn near(&self, range: AddressRange, whose: Whose) -> Points {
        let find = || {
            let mut points = match whose {
                Whose::User => self.program().user_line_points(range),
                Whose::Crates | Whose::Anyone => self.program().line_points(range),
            };
            points.retain(|it| whose != Whose::Crates || it.is_user || is_downloaded(&it.file));
            points.sort_by_key(|point| (point.address, point.scope.depth()));
            points.into()
        };
        let mut known = self.known.borrow_mut();
        known
            .entry((self.epoch.get(), range, whose))
            .or_insert_with(find)
            .clone()
    }

    /// The points of the function that holds `pc`.
    pub fn of_function(&self, pc: Address, whose: Whose) -> Points {
        let range = self.program().function_range(pc);
        self.near(range.unwrap_or(AddressRange::sized(pc, 1)), whose)
    }

    /// The depth of inlining of each line that begins at `pc`, outermost first.
    pub fn depths_at(&self, pc: Address, whose: Whose) -> Vec<u32> {
        let points = self.of_function(pc, whose);
        let here = at(&points, pc).iter();
        here.map(|point| point.scope.depth()).collect()
    }

    /// How many inlined calls have been entered at a position.
    pub fn depth(&self, position: Position) -> u32 {
        (position.depth).unwrap_or_else(|| self.plain_depth(position.moment.pc))
    }

    /// That of the outermost of the user's lines to begin at `pc`. Within a line, all are entered.
    fn plain_depth(&self, pc: Address) -> u32 {
        let outermost = self.depths_at(pc, Whose::User).first().copied();
        outermost.unwrap_or(u32::MAX)
    }

    /// What a position must say to name the line at this depth.
    pub fn suffix(&self, pc: Address, depth: u32) -> Option<u32> {
        (depth != self.plain_depth(pc)).then_some(depth)
    }

    /// The one name of the line that begins at `moment`, this many inlined calls deep.
    pub fn position(&self, moment: Moment, depth: u32) -> Position {
        let depth = self.suffix(moment.pc, depth);
        Position { moment, depth }
    }

    /// Probes on those of the user's lines that are `wanted`. Only code that runs is looked into.
    pub fn user_probes(self: &Rc<Self>, wanted: impl Fn(&LinePoint) -> bool + 'static) -> Probes {
        self.probes(Whose::User, wanted)
    }

    /// Likewise, on anyone's lines.
    pub fn probes(
        self: &Rc<Self>,
        whose: Whose,
        wanted: impl Fn(&LinePoint) -> bool + 'static,
    ) -> Probes {
        let lines = self.clone();
        Rc::new(move |range| {
            let points = lines.near(range, whose);
            let within = points
                .iter()
                .filter(|point| range.contains(point.address) && wanted(point));
            let mut probes: Vec<_> = within
                .map(|point| probe(point.address, point.cfa))
                .collect();
            probes.dedup_by_key(|probe| probe.address);
            probes
        })
    }
}

/// Those of some sorted points that are at `address`.
pub fn at(points: &[LinePoint], address: Address) -> &[LinePoint] {
    let from = &points[points.partition_point(|point| point.address < address)..];
    &from[..from.partition_point(|point| point.address == address)]
}

/// A probe that copies no memory.
pub fn probe(address: Address, cfa: Option<(Gpr, i64)>) -> Probe {
    Probe {
        address,
        frame: cfa.and_then(|(register, offset)| Some((register, offset.try_into().ok()?))),
        captures: Vec::new(),
    }
}

/// A probe that copies `len` bytes, from `offset` past where `base` points.
pub fn copying(address: Address, base: Gpr, offset: i64, len: u16) -> Probe {
    let captures = vec![Capture::new(Probe::register(base), offset, len)];
    Probe {
        captures,
        ..probe(address, None)
    }
}

/// Just these probes. Of several at one address, the first counts.
pub fn fixed(probes: impl IntoIterator<Item = Probe>) -> Probes {
    let mut probes: Vec<_> = probes.into_iter().collect();
    probes.sort_by_key(|probe| probe.address);
    probes.dedup_by_key(|probe| probe.address);
    Rc::new(move |range| {
        let from = |address| probes.partition_point(|probe| probe.address < address);
        probes[from(range.start)..from(range.end)].to_vec()
    })
}

/// The probes of both. Where both have one, that of `first` counts.
pub fn both(first: Probes, second: Probes) -> Probes {
    Rc::new(move |range| {
        let mut probes = [first(range), second(range)].concat();
        probes.sort_by_key(|probe| probe.address);
        probes.dedup_by_key(|probe| probe.address);
        probes
    })
}
