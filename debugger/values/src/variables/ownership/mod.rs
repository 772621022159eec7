//! Which parts of a variable have been moved from or dropped, in a debug build.
//!
//! Debug info does not say. But the code does, since it must drop all that it still owns.

mod flow;
mod parts;
mod sites;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use reprise_abi::Address;
use reprise_symbols::accesses::{Access, AccessKind, Accesses, Base, Cell, Step, Unwind};
use reprise_symbols::dwarf::{Entry, EntryId, ScopeIndex};
use reprise_symbols::machine::Bytecode;
use reprise_symbols::{AtLines, Unavailable};
use rustc_hash::{FxHashMap, FxHashSet};

use self::flow::{Event, Flow, State};
use self::parts::MovePath;
use self::sites::Site;
use super::scope::Frame;
use super::{Storage, Uses, declaration};
use crate::layout::{Member, TypeTable};
use crate::types::Type;
use crate::value::{At, Context};

/// What may be gone from a variable or a field, at one instruction.
pub struct Ownership {
    member: Member,
    /// Why the whole is gone, unless the drop flag at this address is set.
    gone: Option<(Unavailable, Option<Bytecode>)>,
    fields: Vec<Self>,
}

impl Ownership {
    /// Where to read the value that lies `at` some place.
    pub fn apply<'a>(&'a self, cx: &Context<'_>, at: At<'a>) -> At<'a> {
        match (self.whole(cx), at) {
            (Some(why), _) => At::Missing(why),
            (None, At::Memory(address)) if self.has_gaps(cx) => At::Partial(address, self),
            (None, _) => at,
        }
    }

    /// What is known of one of its fields.
    pub fn field(&self, member: Member) -> Option<&Self> {
        let is_it = |it: &&Self| (it.member.offset, it.member.ty) == (member.offset, member.ty);
        self.fields.iter().find(is_it)
    }

    fn whole(&self, cx: &Context<'_>) -> Option<Unavailable> {
        let (why, flag) = self.gone.as_ref()?;
        let read =
            |flag: &Bytecode| cx.number(At::Memory(Address(flag.run(&cx.machine, None)?)), 1);
        match flag.as_ref().map(read) {
            _ if cx.is_dry_run => None,
            None | Some(Ok(0)) => Some(*why),
            Some(set) => set.err(),
        }
    }

    fn has_gaps(&self, cx: &Context<'_>) -> bool {
        self.fields
            .iter()
            .any(|it| it.whole(cx).is_some() || it.has_gaps(cx))
    }
}

/// The analyses of the functions and variables that have been looked at.
#[derive(Default)]
struct Cache {
    functions: RefCell<FxHashMap<u64, Option<Rc<Accesses>>>>,
    flows: RefCell<FxHashMap<Part, Rc<Flow>>>,
}

/// A variable, and some of its bytes.
type Part = (EntryId, Range<u64>);

/// One variable in the code of its function.
pub(super) struct Analysis<'f, 'a> {
    frame: &'f Frame<'a>,
    code: Rc<Accesses>,
    entry: EntryId,
    ty: Type<'f>,
    /// The block that declares it.
    block: ScopeIndex,
    start: Cell,
    /// The position of the frame's instruction.
    here: usize,
}

/// A part that is gone, or may be, and how that came about.
struct Verdict {
    state: State,
    sites: Vec<Site>,
}

impl<'f, 'a> Analysis<'f, 'a> {
    /// `None` if the code cannot be followed to the variable's `location`.
    pub fn new(
        frame: &'f Frame<'a>,
        entry: EntryId,
        ty: Type<'f>,
        block: ScopeIndex,
        location: &Bytecode,
    ) -> Option<Self> {
        let analyse = || Accesses::of(&frame.image.module, frame.unit, frame.function).map(Rc::new);
        let mut functions = frame.image.module.cache::<Cache>().functions.borrow_mut();
        let code = functions
            .entry(frame.function.entry)
            .or_insert_with(analyse)
            .clone()?;
        Some(Self {
            start: code.cell(location)?,
            here: code.position(frame.address)?,
            frame,
            code,
            entry,
            ty,
            block,
        })
    }

    /// `None` if all of it is there, or nothing is known.
    ///
    /// A variable behind a pointer may be one that a closure only borrows. So unless it is an
    /// argument, it counts as the function's own only if a panic would drop it, or it is moved.
    pub fn ownership(&self, is_argument: bool) -> Option<Ownership> {
        let path = MovePath::of(self.ty)?;
        let is_own = match self.start.base {
            Base::Frame(_) => true,
            _ if is_argument => !self.is_shadow(),
            _ => self.is_dropped_on_panic() || self.is_copied_whole(),
        };
        is_own.then(|| self.judge(&path).0)?
    }

    /// Recognises `let later = earlier;` where it takes no instruction that reads this variable: the
    /// two may share their place, or the value may be in a register.
    pub fn moved_into(&self, later: &Entry<'_>) -> Option<Ownership> {
        let (variable, line) = (self.frame.locator().variable(later), later.declared_line()?);
        let Storage::Memory(location) = &variable.storage else {
            return None;
        };
        let is_copied_from_it = || {
            let (text, name) = (
                declaration(later, self.ty.table)?,
                self.frame.unit.dwarf.entry(self.entry)?.name()?,
            );
            Some(text.split_once(';')?.0.split_once('=')?.1.trim() == name)
        };
        // A future also shares its bytes among variables that have nothing to do with each other.
        let is_coroutine = self.frame.function.root().is_coroutine(self.frame.unit);
        let is_same = variable.ty == self.ty.id
            && (!is_coroutine && self.code.cell(location) == Some(self.start)
                || is_copied_from_it() == Some(true) && self.is_shadow());
        let path = MovePath::of(self.ty).filter(|_| is_same)?;
        Some(Ownership {
            member: path.member,
            gone: Some((Unavailable::Moved(AtLines([line, 0, 0])), None)),
            fields: Vec::new(),
        })
    }

    pub fn is_accessed_whole(&self) -> bool {
        let is_whole = |it: &Access| it.cell == self.start && it.size == Some(self.ty.size);
        !matches!(self.start.base, Base::Frame(_))
            || self
                .code
                .steps
                .iter()
                .flat_map(|it| &it.accesses)
                .any(is_whole)
    }

    pub fn needs_drop(&self) -> bool {
        MovePath::of(self.ty).is_some()
    }

    fn is_dropped_on_panic(&self) -> bool {
        let pad = |step: &Step| match step.unwind {
            Unwind::Pad(pad) => Some(pad),
            _ => None,
        };
        let (mut pending, mut seen): (Vec<_>, FxHashSet<_>) = (
            self.code.steps.iter().filter_map(pad).collect(),
            FxHashSet::default(),
        );
        while let Some(at) = pending.pop() {
            if self
                .accesses(at)
                .any(|(_, kind)| matches!(kind, AccessKind::Drop(_)))
            {
                return true;
            }
            pending.extend(
                self.code.steps[at]
                    .successors
                    .iter()
                    .filter(|&&it| seen.insert(it)),
            );
        }
        false
    }

    /// Also returns the verdict on the path as a whole, if all its parts are in one state.
    fn judge(&self, path: &MovePath) -> (Option<Ownership>, Option<Verdict>) {
        let (fields, verdicts): (Vec<_>, Vec<_>) =
            path.children.iter().map(|it| self.judge(it)).unzip();
        let verdict = match verdicts.into_iter().reduce(|all, next| all?.and(next?)) {
            Some(verdict) => verdict,
            None => self.verdict(path),
        };
        let gone = verdict.as_ref().and_then(|verdict| {
            let is_whole = |site: &Site| path.plain.iter().all(|&offset| site.covers(offset));
            (verdict.sites.iter().all(is_whole) || self.is_only_moved_whole()).then_some(())?;
            let flag = match verdict.state {
                State::Flagged(flag) => Some(self.code.location(flag)?),
                _ => None,
            };
            Some((sites::describe(&verdict.sites), flag))
        });
        let fields: Vec<_> = fields.into_iter().flatten().collect();
        let is_useful = gone.is_some() || !fields.is_empty();
        (
            is_useful.then_some(Ownership {
                member: path.member,
                gone,
                fields,
            }),
            verdict,
        )
    }

    /// Whether the source shows that no part goes without the rest. The code does not, where it
    /// moves a value from registers.
    fn is_only_moved_whole(&self) -> bool {
        let uses = || Uses::of(&self.frame.unit.dwarf.entry(self.entry)?, self.ty.table);
        self.is_shadow() && uses().is_some_and(|it| !it.is_taken_apart)
    }

    fn verdict(&self, path: &MovePath) -> Option<Verdict> {
        let flow = self.flow(path);
        let state = match flow.during[self.here] {
            during if self.is_calling() && during != State::Unknown => during,
            _ => flow.before[self.here],
        };
        matches!(state, State::Gone | State::Flagged(_)).then(|| Verdict {
            state,
            sites: self.sites(&flow, state, &path.bytes),
        })
    }

    /// Whether the frame is a caller, so that its instruction has begun.
    fn is_calling(&self) -> bool {
        self.code.steps[self.here].address != self.frame.address
    }

    fn flow(&self, path: &MovePath) -> Rc<Flow> {
        let bytes = &path.bytes;
        let solve = || {
            let has_initialiser = self.has_initialiser();
            let events = (0..self.code.steps.len())
                .map(|at| self.event(at, bytes, has_initialiser))
                .collect();
            let is_coroutine = self.frame.function.root().is_coroutine(self.frame.unit);
            Rc::new(Flow::new(
                &self.code,
                events,
                is_coroutine,
                self.is_shadow(),
                path.is_in_enum,
                |at| self.is_in_scope(at),
            ))
        };
        let mut flows = self.frame.image.module.cache::<Cache>().flows.borrow_mut();
        flows
            .entry((self.entry, bytes.clone()))
            .or_insert_with(solve)
            .clone()
    }

    /// Whether it is not declared as `let x;`.
    fn has_initialiser(&self) -> bool {
        let declares = |at| self.event(at, &(0..self.ty.size), true) == Some(Event::Declare);
        self.block == self.frame.index || (0..self.code.steps.len()).any(declares)
    }

    /// Whether the code never reads the variable's memory.
    fn is_shadow(&self) -> bool {
        let mut all = (0..self.code.steps.len()).flat_map(|at| self.accesses(at));
        all.all(|(_, kind)| matches!(kind, AccessKind::Store(_)))
    }

    /// A call may write its result straight into a variable only if that has no initialiser.
    fn event(&self, at: usize, part: &Range<u64>, has_initialiser: bool) -> Option<Event> {
        let events = self.accesses(at).filter_map(|(bytes, kind)| match kind {
            // A variable's scope begins after the code that gives it its first value.
            AccessKind::Store(_) | AccessKind::FirstArgument if !self.is_in_scope(at) => {
                Some(Event::Declare)
            }
            _ if bytes.end <= part.start || part.end <= bytes.start => None,
            AccessKind::Compare => None,
            AccessKind::Store(_) => Some(Event::Assign),
            AccessKind::FirstArgument if !has_initialiser => Some(Event::Assign),
            AccessKind::Drop(_) => Some(Event::Drop),
            AccessKind::Use | AccessKind::FirstArgument => Some(Event::Use),
        });
        events.last()
    }

    fn is_in_scope(&self, at: usize) -> bool {
        self.frame.function[self.block].contains(self.code.steps[at].address)
    }

    /// The bytes of the variable that an instruction may touch, and how.
    fn accesses(&self, at: usize) -> impl Iterator<Item = (Range<u64>, AccessKind)> {
        let within = |access: &Access| {
            let start = access.cell.offset.checked_sub(self.start.offset)?;
            (access.cell.base == self.start.base && start < self.ty.size as i64).then_some(())?;
            let size = match access.kind {
                AccessKind::Drop(glue) if start >= 0 => self.dropped_size(glue),
                _ => access.size,
            };
            let end = match size {
                Some(size) => size.checked_add_signed(start).filter(|&end| end > 0)?,
                None => (start >= 0).then_some(self.ty.size)?,
            };
            Some((start.max(0) as u64..end, access.kind))
        };
        self.code.steps[at].accesses.iter().filter_map(within)
    }

    /// The size of the type that the drop glue at an address is for.
    fn dropped_size(&self, glue: u64) -> Option<u64> {
        let module = &self.frame.image.module;
        let (unit, function) = module.dwarf().function_at(glue)?;
        let entry = unit.entry(function.root().offset)?;
        let parameter = entry.inherited(|it| {
            it.children()
                .find(|it| it.tag() == gimli::DW_TAG_template_type_parameter)
        })?;
        Some(
            self.ty
                .get(TypeTable::of_module(module).of_holder(&parameter))
                .size,
        )
        .filter(|&size| size > 0)
    }
}

impl Verdict {
    fn and(mut self, other: Self) -> Option<Self> {
        self.sites.extend(other.sites);
        (self.state == other.state).then_some(self)
    }
}
