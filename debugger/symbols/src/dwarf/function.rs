//! A function with code, as a tree of scopes: itself, its blocks and the calls inlined into it.

use std::cell::OnceCell;
use std::ops::{Index, Range};
use std::sync::Arc;

use gimli::UnitOffset;
use smallvec::SmallVec;

use super::borrowed::BorrowedLine;
use super::points::Points;
use super::{Entry, Row, SourceLine, Unit};
use crate::names::without_generics;

pub struct Function {
    /// Parents come before their children.
    scopes: Vec<Scope>,
    /// Where calls go.
    pub entry: u64,
    pub points: Points,
    borrowed: Option<BorrowedLine>,
}

/// The position of a scope in its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScopeIndex(u32);

impl ScopeIndex {
    /// The function itself.
    pub const ROOT: Self = Self(0);
}

pub struct Scope {
    pub offset: UnitOffset,
    pub kind: ScopeKind,
    pub ranges: SmallVec<[Range<u64>; 1]>,
    pub parent: Option<ScopeIndex>,
    /// The function or inlined call that this scope is, or is a block of.
    pub frame: ScopeIndex,
    /// How many inlined calls deep it is.
    pub depth: u32,
    pub variables: Vec<UnitOffset>,
    children: Vec<ScopeIndex>,
    path: OnceCell<Option<Arc<str>>>,
}

pub enum ScopeKind {
    Function,
    Inlined {
        call: Option<SourceLine>,
        column: u32,
    },
    Block,
}

impl Scope {
    pub fn contains(&self, address: u64) -> bool {
        self.ranges.iter().any(|range| range.contains(&address))
    }

    /// The line that an inlined call was made from.
    pub fn call(&self) -> Option<&SourceLine> {
        match &self.kind {
            ScopeKind::Inlined { call, .. } => call.as_ref(),
            _ => None,
        }
    }

    /// The path of the function that this scope is a copy of.
    pub fn path(&self, unit: Unit<'_>) -> Option<Arc<str>> {
        self.path
            .get_or_init(|| Some(unit.entry(self.offset)?.function_path()?.into()))
            .clone()
    }

    pub fn declared_line(&self, unit: Unit<'_>) -> Option<u32> {
        unit.entry(self.offset)?.declared_line()
    }

    /// Whether this is the body of an `async` function, block or closure.
    pub fn is_coroutine(&self, unit: Unit<'_>) -> bool {
        let name = unit
            .entry(self.offset)
            .and_then(|entry| entry.name())
            .unwrap_or_default();
        ["{async_", "{coroutine#", "{gen_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    }

    /// Whether this is the part of an `async fn` that only packs the arguments into the future.
    pub fn is_async_shell(&self, unit: Unit<'_>) -> bool {
        let check = || {
            let function = unit.entry(self.offset)?;
            let future = function.ty()?;
            future.name()?.starts_with("{async_fn_env#").then_some(())?;
            Some(future.namespace().last()? == without_generics(&function.name()?))
        };
        check().unwrap_or(false)
    }
}

impl Function {
    pub(super) fn read(entry: &Entry<'_>) -> Option<Self> {
        let mut function = Self {
            scopes: Vec::new(),
            entry: entry.ranges().next()?.start,
            points: Points::default(),
            borrowed: None,
        };
        // For each depth, the scope that is open there; `None` inside anything else.
        let mut open = vec![Some(function.add(entry, ScopeKind::Function, None))];
        for (depth, child) in entry.descendants() {
            open.truncate(depth);
            let scope = open.last().copied().flatten().and_then(|parent| {
                let kind = match child.tag() {
                    gimli::DW_TAG_lexical_block => ScopeKind::Block,
                    gimli::DW_TAG_inlined_subroutine => inlined_call(&child),
                    gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                        function.scopes[parent.0 as usize]
                            .variables
                            .push(child.id().offset);
                        return None;
                    }
                    _ => return None,
                };
                Some(function.add(&child, kind, Some(parent)))
            });
            open.push(scope);
        }
        function.borrowed = BorrowedLine::find(entry, &function);
        for scope in function.scopes.iter_mut().filter(|scope| scope.depth == 1) {
            if let (ScopeKind::Inlined { call, .. }, Some(borrowed)) =
                (&mut scope.kind, &function.borrowed)
            {
                *call = call.take().map(|call| borrowed.correct(call));
            }
        }
        Some(function)
    }

    /// A function of which only the extent is known.
    pub(super) fn unlisted(offset: UnitOffset, range: Range<u64>) -> Self {
        Self {
            entry: range.start,
            scopes: vec![Scope {
                offset,
                kind: ScopeKind::Function,
                ranges: [range].into(),
                parent: None,
                frame: ScopeIndex::ROOT,
                depth: 0,
                variables: Vec::new(),
                children: Vec::new(),
                path: None.into(),
            }],
            points: Points::default(),
            borrowed: None,
        }
    }

    fn add(
        &mut self,
        entry: &Entry<'_>,
        kind: ScopeKind,
        parent: Option<ScopeIndex>,
    ) -> ScopeIndex {
        let index = ScopeIndex(self.scopes.len() as u32);
        let (frame, depth) = match (parent.map(|parent| &self[parent]), &kind) {
            (Some(parent), ScopeKind::Block) => (parent.frame, parent.depth),
            (Some(parent), _) => (index, parent.depth + 1),
            (None, _) => (index, 0),
        };
        if let Some(parent) = parent {
            self.scopes[parent.0 as usize].children.push(index);
        }
        self.scopes.push(Scope {
            offset: entry.id().offset,
            ranges: entry.ranges().collect(),
            variables: Vec::new(),
            children: Vec::new(),
            path: OnceCell::new(),
            kind,
            parent,
            frame,
            depth,
        });
        index
    }

    pub fn root(&self) -> &Scope {
        &self[ScopeIndex::ROOT]
    }

    pub fn scopes(&self) -> impl Iterator<Item = (ScopeIndex, &Scope)> {
        (0..).map(ScopeIndex).zip(&self.scopes)
    }

    /// The innermost scope at `address`.
    pub fn scope_at(&self, address: u64) -> ScopeIndex {
        let inner = |&scope: &ScopeIndex| {
            self[scope]
                .children
                .iter()
                .copied()
                .find(|&child| self[child].contains(address))
        };
        std::iter::successors(Some(ScopeIndex::ROOT), inner)
            .last()
            .unwrap_or(ScopeIndex::ROOT)
    }

    /// `scope` and those around it, innermost first.
    pub fn ancestors(&self, scope: ScopeIndex) -> impl Iterator<Item = ScopeIndex> {
        std::iter::successors(Some(scope), |&scope| self[scope].parent)
    }

    /// The inlined calls that `scope` is in, innermost first, and then the function itself.
    pub fn frames(&self, scope: ScopeIndex) -> impl Iterator<Item = ScopeIndex> {
        self.ancestors(scope)
            .filter(|&scope| self[scope].frame == scope)
    }

    /// The lines of the calls that were inlined straight into `block`.
    pub fn calls_in(&self, block: ScopeIndex) -> impl Iterator<Item = &SourceLine> {
        self[block]
            .children
            .iter()
            .filter_map(|&child| self[child].call())
    }

    pub fn rows<'a>(&'a self, unit: Unit<'a>) -> impl Iterator<Item = &'a Row> {
        self.root()
            .ranges
            .iter()
            .flat_map(move |range| unit.lines().within(range))
    }

    /// The line of a row whose code is in `scope`.
    pub fn source(&self, unit: Unit<'_>, scope: ScopeIndex, row: &Row) -> Option<SourceLine> {
        let source = row.source(unit)?;
        Some(match &self.borrowed {
            Some(borrowed) if self[scope].frame == ScopeIndex::ROOT => borrowed.correct(source),
            _ => source,
        })
    }

    /// The line that the instruction at `address` is on in `frame`, if it is of that frame.
    pub fn line_in(&self, unit: Unit<'_>, frame: ScopeIndex, address: u64) -> Option<SourceLine> {
        let scope = self.scope_at(address);
        self.frames(scope).find(|&it| it == frame)?;
        match self.frames(scope).take_while(|&it| it != frame).last() {
            Some(callee) => self[callee].call().cloned(),
            None => self.source(unit, scope, self.row_at(unit, address)?),
        }
    }

    /// The row for `address`. Code that has no line borrows the last one of its frame.
    pub fn row_at<'a>(&self, unit: Unit<'a>, address: u64) -> Option<&'a Row> {
        const LOOK_BACK: usize = 64;
        let frame = |address| self[self.scope_at(address)].frame;
        let mut rows = unit
            .lines()
            .up_to(address)
            .iter()
            .rev()
            .take(LOOK_BACK)
            .peekable();
        let wanted = frame(address);
        rows.next_if(|row| row.line != 0).or_else(|| {
            rows.take_while(|row| self.root().contains(row.address))
                .find(|row| row.line != 0 && frame(row.address) == wanted)
        })
    }

    /// The first address at which the arguments are where the debug info says.
    pub fn prologue_end(&self, unit: Unit<'_>) -> u64 {
        let marked = self.rows(unit).find(|row| row.ends_prologue);
        // GCC marks nothing, but gives the prologue a row of its own.
        let second = || {
            self.rows(unit)
                .filter(|row| row.is_statement && row.line != 0)
                .nth(1)
        };
        let is_rust = || {
            self.rows(unit)
                .filter_map(|row| row.source(unit))
                .any(|at| at.file.path.extension() == Some("rs".as_ref()))
        };
        marked
            .or_else(|| second().filter(|_| !is_rust()))
            .map_or(self.entry, |row| row.address)
    }

    /// Whether this is the `main` that a test harness makes up, which has no column and no line but
    /// the first of the crate's file.
    pub fn is_made_up(&self, unit: Unit<'_>) -> bool {
        self.scopes.len() == 1
            && self.rows(unit).all(|row| row.line <= 1 && row.column == 0)
            && unit.is_rust()
    }

    pub fn has_user_code(&self, unit: Unit<'_>) -> bool {
        if self.is_made_up(unit) {
            return false;
        }
        self.scopes
            .iter()
            .filter_map(Scope::call)
            .any(|call| call.file.is_user)
            || self.rows(unit).any(|row| {
                row.line != 0 && unit.file(row.file.into()).is_some_and(|file| file.is_user)
            })
    }
}

fn inlined_call(entry: &Entry<'_>) -> ScopeKind {
    let number = |name| entry.number(name).unwrap_or(0);
    let [line, column] = [gimli::DW_AT_call_line, gimli::DW_AT_call_column].map(number);
    let (line, column) = super::lines::position(line as u32, column as u32);
    let file = entry
        .unit
        .file(number(gimli::DW_AT_call_file))
        .filter(|_| line != 0);
    ScopeKind::Inlined {
        call: file.map(|file| SourceLine {
            file: file.clone(),
            line,
        }),
        column,
    }
}

impl Index<ScopeIndex> for Function {
    type Output = Scope;

    fn index(&self, index: ScopeIndex) -> &Scope {
        &self.scopes[index.0 as usize]
    }
}
