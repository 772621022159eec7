//! Gives a module what its debug info lacks: rules for its types, and its sources.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use reprise_symbols::Module;
use reprise_values::layout::TypeTable;
use reprise_values::types::Type;
use reprise_values::variables::Uses;
use reprise_values::view::{Supplement, View};

use crate::Rules;
use crate::constants::Index;
use crate::rules::Versions;

/// The user's source files, as a trace holds them.
pub trait Sources {
    /// The path of each.
    fn paths(&self) -> Vec<PathBuf>;
    /// The text of one.
    fn read(&self, path: &Path) -> Option<String>;
    /// Whether any may have been edited between the build and the run.
    fn may_be_stale(&self) -> bool;
}

pub(crate) struct Extras {
    rules: Rc<Rules>,
    versions: Versions,
    pub sources: Rc<dyn Sources>,
    texts: RefCell<HashMap<PathBuf, Option<Rc<str>>>>,
    trees: RefCell<HashMap<PathBuf, Option<syn::File>>>,
    pub constants: OnceCell<Index>,
}

/// Has a module's values follow these rules, and its constants come from these sources.
pub fn supplement(module: &Module, rules: Rc<Rules>, sources: Rc<dyn Sources>) {
    TypeTable::of_module(module).supplement.get_or_init(|| {
        Box::new(Extras {
            rules,
            versions: Versions::default(),
            sources,
            texts: RefCell::default(),
            trees: RefCell::default(),
            constants: OnceCell::new(),
        })
    });
}

impl Extras {
    pub fn of(module: &Module) -> Option<&Self> {
        let supplement: &dyn std::any::Any = &**TypeTable::of_module(module).supplement.get()?;
        supplement.downcast_ref()
    }
}

impl Supplement for Extras {
    fn view(&self, ty: Type<'_>) -> Option<Box<dyn View>> {
        self.rules.view(ty, &self.versions)
    }

    fn source(&self, path: &Path) -> Option<Rc<str>> {
        let mut texts = self.texts.borrow_mut();
        let read = || self.sources.read(path).map(Rc::from);
        texts.entry(path.to_owned()).or_insert_with(read).clone()
    }

    fn uses(&self, path: &Path, line: u32, name: &str) -> Option<Uses> {
        let mut trees = self.trees.borrow_mut();
        let parse = || syn::parse_file(&self.source(path)?).ok();
        let tree = trees.entry(path.to_owned()).or_insert_with(parse);
        crate::uses::find(tree.as_ref()?, line, name)
    }
}
