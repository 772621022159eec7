//! Variables that the user cannot name, and those that the optimiser has left nothing of.

use reprise_runtimes::stdlib;
use reprise_symbols::dwarf::{Entry, EntryId};
use reprise_symbols::names::AWAITEE;
use rustc_hash::FxHashSet;

/// Whether the expansion of `?`, `.await` or a formatting macro declares the variable. `others` are
/// all the variables of its function.
pub(super) fn is_desugared(name: &str, variable: &Entry<'_>, others: &[Entry<'_>]) -> bool {
    let is_beside = |wanted: &str| {
        let line = variable.declared_line();
        others
            .iter()
            .any(|other| other.declared_line() == line && other.name().as_deref() == Some(wanted))
    };
    let holds_arguments = |entry: &Entry<'_>| {
        let element = entry.ty().and_then(|ty| ty.follow(gimli::DW_AT_type));
        element.and_then(|element| element.path()).as_deref() == Some(stdlib::FORMAT_ARGUMENT)
    };
    match name {
        AWAITEE | "_task_context" => true,
        "residual" => is_beside("val"),
        "val" => is_beside("residual"),
        "result" => is_beside(AWAITEE),
        // One holds references to the arguments, and the next their formatters.
        "args" => {
            let is_tuple = |ty: Entry<'_>| ty.name().is_some_and(|name| name.starts_with("(&"));
            holds_arguments(variable)
                || variable.ty().is_some_and(is_tuple)
                    && others.iter().any(|other| {
                        other.declared_line() == variable.declared_line() && holds_arguments(other)
                    })
        }
        _ => false,
    }
}

/// The variables of a function's abstract entry, and the blocks that they are in.
pub(super) struct Original<'a> {
    pub variables: Vec<Entry<'a>>,
    /// For each variable, the blocks around it, outermost first.
    blocks: Vec<Vec<EntryId>>,
}

impl<'a> Original<'a> {
    pub fn read(function: &Entry<'a>) -> Self {
        let mut original = Self {
            variables: Vec::new(),
            blocks: Vec::new(),
        };
        let mut open = Vec::new();
        for (depth, entry) in function.descendants() {
            open.truncate(depth - 1);
            if matches!(
                entry.tag(),
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter
            ) {
                original.variables.push(entry.clone());
                original.blocks.push(open.clone());
            }
            open.push(entry.id());
        }
        original
    }

    /// Those that may be in scope at `line`, but for the `kept`. Abstract blocks have no extent, so
    /// a block counts as open until a variable outside of it is declared.
    pub fn dropped(
        &self,
        line: u32,
        kept: &FxHashSet<EntryId>,
    ) -> impl Iterator<Item = &Entry<'a>> {
        let all = || self.variables.iter().zip(&self.blocks);
        let file = self.variables.first().and_then(Entry::declared_file);
        let is_earlier = move |variable: &Entry<'a>| {
            variable.declared_file() == file && variable.declared_line() < Some(line)
        };
        let latest = all()
            .filter(|(variable, _)| is_earlier(variable))
            .max_by_key(|(variable, blocks)| (variable.declared_line(), blocks.len()));
        let open = latest.map_or(&[][..], |(_, blocks)| blocks);
        let in_scope = all().filter(move |(variable, blocks)| {
            blocks.is_empty() || open.starts_with(blocks) && is_earlier(variable)
        });
        in_scope
            .map(|(variable, _)| variable)
            .filter(|variable| !kept.contains(&variable.id()))
    }

    /// Whether the compiler declares `variable`, to judge by the variables inside its block.
    pub fn is_made_up(&self, name: &str, variable: &Entry<'_>) -> bool {
        let all = || self.variables.iter().zip(&self.blocks);
        let own = all()
            .find(|(other, _)| other.id() == variable.id())
            .map_or(&[][..], |(_, blocks)| blocks);
        let mut inside =
            all().filter(|(_, blocks)| blocks.len() > own.len() && blocks.starts_with(own));
        match name {
            // The pattern of a `for` is on the line of its iterator.
            "iter" => {
                !own.is_empty()
                    && inside.any(|(other, _)| other.declared_line() == variable.declared_line())
            }
            "val" | "result" if inside.next().is_some() => false,
            _ => is_desugared(name, variable, &self.variables),
        }
    }
}
