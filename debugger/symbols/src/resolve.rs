//! Finds all the code that a location stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::dwarf::{Entry, EntryId, FunctionId, Point, ScopeIndex, Unit};
use crate::names::{FunctionPath, without_generics};
use crate::points::Lines;
use crate::program::Image;
use crate::source::{SourceFile, normalize};
use crate::{Error, LinePoint, Location, Program, Result, Suggestions};

/// The code that a location stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    /// Every point, sorted by address. There is at least one.
    pub points: Vec<LinePoint>,
    /// The file that was meant. Functions of one name may be in several; this is the first's.
    pub file: Arc<Path>,
    /// The line that is used: the one asked for, or the next that has code.
    pub line: u32,
}

impl Resolved {
    fn new(mut points: Vec<LinePoint>) -> Option<Self> {
        points.sort_by_key(|point| (point.address, point.scope));
        points.dedup();
        let first = points
            .iter()
            .min_by_key(|point| (&point.file, point.line))?;
        Some(Self {
            file: first.file.clone(),
            line: first.line,
            points,
        })
    }
}

/// The lines of `file`, from `first` on, that a unit has code or inlined calls on, each with the
/// functions that hold those.
fn lines_from(unit: Unit<'_>, file: &SourceFile, first: u32) -> BTreeSet<(u32, FunctionId)> {
    let numbers: Vec<_> = unit.numbers_of(&file.path).collect();
    if numbers.is_empty() {
        return BTreeSet::new();
    }
    let wanted = |number, line| line >= first && numbers.contains(&u64::from(number));
    let (rows, index) = (unit.lines().rows.iter(), unit.index());
    let rows = rows.filter(|row| wanted(row.file, row.line));
    let host = |address: u64| {
        index
            .functions_in(address..address.saturating_add(1))
            .next()
    };
    let in_rows = rows.filter_map(|row| Some((row.line, host(row.address)?)));
    let calls = (index.inlined_calls.iter()).filter(|call| wanted(call.file, call.line));
    in_rows.chain(calls.map(|it| (it.line, it.host))).collect()
}

impl Unit<'_> {
    /// The numbers that a file has in the line table.
    pub(crate) fn numbers_of(self, path: &Path) -> impl Iterator<Item = u64> {
        let name = path.file_name().unwrap_or_default().as_bytes();
        self.files_named(move |other| other == name)
            .filter(move |(_, file)| *file.path == *path)
            .map(|(number, _)| number)
    }
}

impl Program {
    /// Finds every generic instance, inlined copy and closure at `location`.
    pub fn resolve(&self, location: &Location) -> Result<Resolved> {
        match location {
            Location::Line { file, line } => self.resolve_line(&self.find_file(file)?, *line),
            Location::Function(path) => self.resolve_function(path),
        }
    }

    /// The first line of the program's own `main`. A test harness has none.
    pub fn main(&self) -> Option<Resolved> {
        let is_main = |function: &Entry<'_>| {
            function.name().as_deref() == Some("main")
                && (function.flag(gimli::DW_AT_main_subprogram) || function.namespace().len() <= 1)
        };
        let by_symbol = || {
            self.symbol_starts(Lines::User, |path| {
                path.split_once("::")
                    .is_some_and(|(_, rest)| rest == "main")
            })
        };
        Resolved::new(self.function_starts(Lines::User, is_main))
            .or_else(|| Resolved::new(by_symbol()))
    }

    fn user_units(&self) -> impl Iterator<Item = Unit<'_>> {
        self.units(Lines::User).map(|(_, unit)| unit)
    }

    /// The one source file whose path ends in `tail`. The user's files hide all others.
    pub fn source_file(&self, tail: &Path) -> Result<Arc<Path>> {
        Ok(self.find_file(tail)?.path)
    }

    fn find_file(&self, written: &Path) -> Result<SourceFile> {
        let tail: PathBuf = normalize(written)
            .components()
            .skip_while(|part| *part == Component::ParentDir)
            .collect();
        let name = tail.file_name().unwrap_or_default().as_bytes();
        let matches = |file: &&SourceFile| {
            file.path.ends_with(&tail) || file.path.is_relative() && tail.ends_with(&file.path)
        };
        let by_path = |file: &SourceFile| (file.path.clone(), file.clone());
        let user_files = || self.user_units().flat_map(Unit::user_files);
        let mut found: BTreeMap<_, _> = user_files().filter(matches).map(by_path).collect();
        if found.is_empty() {
            let named = self
                .units(Lines::All)
                .flat_map(|(_, unit)| unit.files_named(|other| other == name));
            found = named
                .map(|(_, file)| file)
                .filter(matches)
                .map(by_path)
                .collect();
        }
        if user_files().next().is_none() && found.len() != 1 {
            return Err(Error::NoDebugInfo);
        }
        let show = |path: &Path| path.display().to_string();
        if found.len() > 1 {
            const MOST_LISTED: usize = 10;
            let candidates = found
                .keys()
                .take(MOST_LISTED)
                .map(|path| show(path))
                .collect();
            return Err(Error::Ambiguous {
                name: show(written),
                candidates,
            });
        }
        found.into_values().next().ok_or_else(|| {
            let paths: BTreeSet<_> = user_files().map(|file| show(&file.path)).collect();
            let name = String::from_utf8_lossy(name);
            Error::Unknown {
                kind: "source file",
                name: show(written),
                context: "has code in the program".to_owned(),
                nearest: Suggestions::by_key(name.trim_end_matches(".rs"), paths, |path| {
                    path.rsplit('/')
                        .next()
                        .unwrap_or(path)
                        .trim_end_matches(".rs")
                }),
            }
        })
    }

    fn resolve_line(&self, file: &SourceFile, line: u32) -> Result<Resolved> {
        let mut mentions: BTreeMap<u32, Vec<(&Image, Unit<'_>, FunctionId)>> = BTreeMap::new();
        let lines = if file.is_user {
            Lines::User
        } else {
            Lines::All
        };
        for (image, unit) in self.units(lines) {
            for (line, function) in lines_from(unit, file, line) {
                let functions = mentions.entry(line).or_default();
                functions.push((image, unit, function));
            }
        }
        let resolved = mentions.into_iter().find_map(|(line, functions)| {
            let on_line = |it: &Point| it.source.line == line && it.source.file.path == file.path;
            let mut points = Vec::new();
            for (image, unit, id) in functions {
                if let Some(function) = unit.index().function(unit, id) {
                    points.extend(image.points_where(unit, function, lines, on_line));
                }
            }
            Resolved::new(points)
        });
        resolved.ok_or_else(|| Error::NoCode {
            file: file.path.to_path_buf(),
            line,
        })
    }

    fn resolve_function(&self, written: &str) -> Result<Resolved> {
        let tail = FunctionPath::new(written);
        let matches = |function: &Entry<'_>| {
            let Some(name) = function.name() else {
                return false;
            };
            let is_async_body = name.starts_with("{async_fn#");
            (is_async_body || without_generics(&name) == tail.name())
                && function.function_path().is_some_and(|path| {
                    let path = FunctionPath::new(&path);
                    if is_async_body { path.parent() } else { path }.ends_with(&tail)
                })
        };
        let search = |lines| {
            let mut points = self.function_starts(lines, matches);
            points.extend(self.symbol_starts(lines, |path| {
                path.contains(tail.name()) && FunctionPath::new(path).ends_with(&tail)
            }));
            Resolved::new(points)
        };
        if let Some(resolved) = search(Lines::User).or_else(|| search(Lines::All)) {
            return Ok(resolved);
        }
        self.user_units().next().ok_or(Error::NoDebugInfo)?;
        Err(Error::Unknown {
            kind: "function",
            name: written.to_owned(),
            context: "has code in the program".to_owned(),
            nearest: self.functions_like(tail.name()),
        })
    }

    /// The user's functions to offer for a last segment that none has.
    pub fn functions_like(&self, name: &str) -> Suggestions {
        Suggestions::by_key(name, self.user_functions(), |path| {
            path.rsplit("::").next().unwrap_or(path)
        })
    }

    /// The paths of the user's functions that have code, sorted. Closures are left out.
    pub fn user_functions(&self) -> Vec<String> {
        let functions = self.user_units().flat_map(|unit| {
            let ids = BTreeSet::from_iter(unit.index().copies(unit).map(|(_, id)| id));
            ids.into_iter().filter_map(move |id| unit.dwarf.entry(id))
        });
        let paths: BTreeSet<_> = functions
            .filter(|function| function.declared_file().is_some_and(|file| file.is_user))
            .filter_map(|function| function.function_path().filter(|path| !path.ends_with('}')))
            .collect();
        paths.into_iter().collect()
    }

    /// The first points of the functions whose symbols `matches` accepts, where the user's code has
    /// only line tables, and so only its symbols have paths.
    fn symbol_starts(&self, lines: Lines, matches: impl Fn(&str) -> bool) -> Vec<LinePoint> {
        if self.user_units().all(|unit| unit.index().has_types) {
            return Vec::new();
        }
        let start = |address| {
            let (image, unit, function) = self.function_holding(address)?;
            let mut points = function.points(&image.module, unit, lines).iter();
            let first = points.find(|point| point.is_first && point.frame == ScopeIndex::ROOT)?;
            Some(image.line_point(function, first))
        };
        self.symbols(matches)
            .into_iter()
            .filter_map(start)
            .collect()
    }

    /// The first point of every copy of the functions that `matches` accepts.
    fn function_starts(
        &self,
        lines: Lines,
        matches: impl Fn(&Entry<'_>) -> bool,
    ) -> Vec<LinePoint> {
        let mut points = Vec::new();
        for (image, unit) in self.units(lines) {
            let index = unit.index();
            let mut verdicts = FxHashMap::default();
            let mut accepts = |id| {
                *verdicts
                    .entry(id)
                    .or_insert_with(|| unit.dwarf.entry(id).is_some_and(|entry| matches(&entry)))
            };
            let hosts: BTreeSet<_> = index
                .copies(unit)
                .filter(|&(_, id)| accepts(id))
                .map(|(host, _)| host)
                .collect();
            for function in hosts.iter().filter_map(|&host| index.function(unit, host)) {
                let frame = |point: &Point| EntryId {
                    unit: unit.id,
                    offset: function[point.frame].offset,
                };
                let is_start = |point: &Point| point.is_first && accepts(frame(point));
                points.extend(image.points_where(unit, function, lines, is_start));
            }
        }
        points
    }
}
