//! `const` items. The debug info has none, so they are worked out from the stored source.

mod cfg;
mod fold;
mod index;
mod resolve;

use std::rc::Rc;

use reprise_symbols::{Error, Result, invalid};
use reprise_values::variables::Scope;
use reprise_values::view::Supplement;

pub(crate) use self::index::Index;
use self::index::{ConstId, ScopeId};
use self::resolve::Found;
use crate::expression::Node;
use crate::supplement::Extras;

/// Where a name is looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// As the compiler would on this line.
    InScope,
    /// In the whole program, by the tail of its path.
    Anywhere,
}

/// The value of the `const` that `path` names. It is an error if that cannot be known for sure.
pub(crate) fn find(scope: &Scope<'_>, path: &[String], reach: Reach) -> Result<Option<Node>> {
    let Some((module, file, line)) = scope.place() else {
        return Ok(None);
    };
    let Some(extras) = Extras::of(module) else {
        return Ok(None);
    };
    // Parsing all sources would make the name of a static slow.
    let declarations =
        ["const", "as"].map(|word| format!("{word} {}", path.last().map_or("", String::as_str)));
    let declares = |text: Rc<str>| declarations.iter().any(|it| text.contains(it));
    let files = extras.sources.paths();
    if !files
        .iter()
        .filter_map(|it| extras.source(it))
        .any(declares)
    {
        return Ok(None);
    }
    let index = (extras.constants).get_or_init(|| Index::new(module, &*extras.sources));
    let name = path.join("::");
    // A file that several crates include has a scope in each.
    let here = index.scopes_at(file, line);
    let resolved: Vec<_> = here.iter().map(|&it| index.resolve(it, path)).collect();
    let mut candidates = Vec::new();
    for found in &resolved {
        match *found {
            Found::Const(id) if reach == Reach::InScope => candidates.push(id),
            Found::Conditional => return Err(conditional(&name)),
            Found::Nothing | Found::Unseen => {}
            _ => return Ok(None),
        }
    }
    if reach == Reach::Anywhere {
        candidates = index.by_tail(path).collect();
        let mut paths: Vec<_> = candidates
            .iter()
            .map(|&id| index.path(id).join("::"))
            .collect();
        paths.sort();
        paths.dedup();
        if candidates.iter().any(|&id| !index[id].is_certain) {
            return Err(conditional(&name));
        }
        let may_be_another = path.len() == 1 && resolved.contains(&Found::Unseen);
        if paths.len() > 1 || may_be_another && !paths.is_empty() {
            return Err(Error::Ambiguous {
                name,
                candidates: paths,
            });
        }
    }
    if !candidates.is_empty() && extras.sources.may_be_stale() {
        return Err(invalid!(
            "`{name}` is a `const`, and its source may have changed after the program was built\n\
             help: write its value, or build and record the program again"
        ));
    }
    let values = candidates.into_iter().map(|id| index.value(id));
    let mut values: Vec<_> = values.collect::<Result<_, String>>().map_err(|why| {
        invalid!(
            "the value of the `const` `{name}` is not known, since {why}\nhelp: write its value"
        )
    })?;
    values.dedup();
    match &values[..] {
        [] => Ok(None),
        [value] => Ok(Some(value.node())),
        _ => Err(invalid!(
            "several `const`s are named `{name}`, and their values differ\nhelp: write the value"
        )),
    }
}

fn conditional(name: &str) -> Error {
    invalid!("a `cfg` or a macro decides which `const` `{name}` is\nhelp: write its value")
}

impl Index {
    fn by_tail(&self, tail: &[String]) -> impl Iterator<Item = ConstId> {
        let named = self
            .consts()
            .filter(|&id| Some(&self[id].name) == tail.last());
        named.filter(|&id| self.path(id).ends_with(tail))
    }

    /// The crate, modules, functions and type around a constant, and its name.
    fn path(&self, id: ConstId) -> Vec<String> {
        let around = std::iter::successors(Some(self[id].scope), |&it: &ScopeId| self[it].parent);
        let mut path: Vec<_> = around.filter_map(|it| self[it].name.clone()).collect();
        path.reverse();
        path.push(self[id].name.clone());
        path
    }
}
