//! Print points: a location, a format and a condition, applied to a run that is already over.

mod plan;
mod recall;
mod tracepoints;

use std::path::Path;
use std::sync::Arc;

use reprise_abi::{StreamId, ThreadId};
use reprise_expr::{Expression, Format};
use reprise_symbols::{self as symbols, Frame, Location, Program};
use reprise_trace::Mapped;
use rustc_hash::FxHashMap;

pub(crate) use self::plan::{Partial, PlannedProbe, Watched, batch_after};
use self::tracepoints::Action;
pub(crate) use self::tracepoints::{Evaluation, Tracepoints};
use crate::epochs::{ModuleEpoch, ModuleEpochs};
use crate::{Binaries, Position, Result, ThreadName};

/// A `println!` that is added after the run, like a tracepoint in gdb.
#[derive(Clone)]
pub struct PrintPoint {
    /// Where it stands.
    pub location: Location,
    /// Whether each hit comes with its stack. That costs a stop for each.
    pub backtrace: bool,
    /// A breakpoint is a print point that prints nothing.
    format: Option<Format>,
    condition: Option<Expression>,
}

/// The source line that a location resolves to.
#[derive(Clone, Debug)]
pub struct Site {
    /// The file.
    pub file: Arc<Path>,
    /// The line: the one asked for, or the next that has code.
    pub line: u32,
    /// The streams that have this code. There is at least one.
    pub streams: Vec<StreamId>,
    /// Why some of the line's code is left out. A closure does not see what its host sees.
    pub left_out: Option<symbols::Error>,
}

/// One entry into the line of a print point.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Hit {
    /// When the line was entered.
    #[serde(rename = "moment")]
    pub position: Position,
    /// The thread that ran it.
    pub thread: ThreadId,
    /// What that thread is called. Only the commands that list fill it in.
    #[serde(flatten)]
    pub name: ThreadName,
    /// The async task that the thread was polling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<usize>,
    /// The line's file.
    #[serde(serialize_with = "reprise_words::lossy_path")]
    pub file: Arc<Path>,
    /// The line.
    pub line: u32,
    /// What was printed.
    pub text: String,
    /// The stack, if it was asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
}

/// A print point, made ready for one program.
#[derive(Clone)]
pub(crate) struct Bound {
    site: Site,
    actions: Vec<Action>,
}

impl PrintPoint {
    /// Parses the format and the condition.
    pub fn new(location: Location, format: &str, condition: Option<&str>) -> Result<Self> {
        Ok(Self {
            format: Some(format.parse()?),
            ..Self::silent(location, condition)?
        })
    }

    pub(crate) fn silent(location: Location, condition: Option<&str>) -> Result<Self> {
        Ok(Self {
            location,
            backtrace: false,
            format: None,
            condition: condition.map(str::parse).transpose()?,
        })
    }

    /// Fails if it has no use in any module epoch.
    fn bind(&self, epochs: &ModuleEpochs) -> symbols::Result<Bound> {
        let each = epochs
            .all()
            .map(|(epoch, program)| self.bind_in(epoch, program));
        let merged = each.reduce(|first, second| match (first, second) {
            // A line moves on to the next with code only if it has none in any module epoch.
            (Ok(first), Ok(second))
                if matches!(self.location, Location::Line { .. })
                    && first.site.line != second.site.line =>
            {
                Ok(std::cmp::min_by_key(first, second, |it| it.site.line))
            }
            (Ok(mut first), Ok(second)) => {
                first.actions.extend(second.actions);
                Ok(first)
            }
            (Ok(bound), Err(_)) | (Err(_), Ok(bound)) => Ok(bound),
            (Err(first), Err(second)) => Err(std::cmp::max_by_key(second, first, specificity)),
        });
        merged.unwrap_or(Err(symbols::Error::NoDebugInfo))
    }

    /// Fails if the format and the condition make sense nowhere in the location's code.
    fn bind_in(&self, epoch: ModuleEpoch, program: &Program) -> symbols::Result<Bound> {
        let resolved = program.resolve(&self.location)?;
        let (mut actions, mut left_out) = (Vec::new(), None);
        for point in resolved.points {
            match Action::new(epoch, program, self, point) {
                Ok(action) => actions.push(action),
                Err(error) => left_out = left_out.or(Some(error)),
            }
        }
        if let Some(error) = left_out.take_if(|_| actions.is_empty()) {
            return Err(error);
        }
        let site = Site {
            file: resolved.file,
            line: resolved.line,
            streams: Vec::new(),
            left_out,
        };
        Ok(Bound { site, actions })
    }
}

/// A print point in each stream that has its code.
pub(crate) type Bindings = FxHashMap<StreamId, Bound>;

impl PrintPoint {
    /// Fails if none of `streams` has a use for it. The site is that in `present`, if there is one.
    pub(crate) fn bind_streams(
        &self,
        binaries: &Binaries,
        streams: &[StreamId],
        present: StreamId,
    ) -> Result<(Site, Bindings)> {
        // A forked process has its parent's code.
        let mut known = FxHashMap::<&[Mapped], symbols::Result<Bound>>::default();
        let mut bindings = Bindings::default();
        let mut refusal = symbols::Error::NoDebugInfo;
        for &stream in streams {
            let code = binaries.trace().modules(stream);
            let epochs = binaries.epochs(stream)?;
            if !known.contains_key(code) || epochs.all().len() > 1 {
                known.insert(code, self.bind(&epochs));
            }
            match &known[code] {
                Ok(bound) => drop(bindings.insert(stream, bound.clone())),
                Err(error) if specificity(error) > specificity(&refusal) => refusal = error.clone(),
                Err(_) => {}
            }
        }
        let streams: Vec<_> = (streams
            .iter()
            .copied()
            .filter(|it| bindings.contains_key(it)))
        .collect();
        let bound = (bindings.get(&present))
            .or_else(|| bindings.get(streams.first()?))
            .ok_or(refusal)?;
        let site = Site {
            streams,
            ..bound.site.clone()
        };
        Ok((site, bindings))
    }
}

/// Ranks the errors of binding a print point, so that the program's is shown and not its shell's.
fn specificity(error: &symbols::Error) -> u8 {
    match error {
        symbols::Error::NoDebugInfo => 0,
        symbols::Error::Unknown {
            kind: "source file" | "function",
            ..
        } => 1,
        _ => 2,
    }
}
