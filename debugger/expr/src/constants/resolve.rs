//! Follows a path through modules, imports and types, as the compiler does.

use std::cell::RefCell;

use super::index::{Binding, ConstId, Index, ScopeId, ScopeKind, Target};

/// What a path names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    Const(ConstId),
    Module(ScopeId),
    Type(usize),
    /// Something else, or something of another's crate.
    Other,
    /// One of several things, as a `cfg` or a macro decides.
    Conditional,
    Nothing,
    /// Nothing in the user's sources, but a `*` imports from elsewhere.
    Unseen,
}

impl Index {
    pub(super) fn resolve(&self, scope: ScopeId, path: &[String]) -> Found {
        let resolver = Resolver {
            index: self,
            open: RefCell::default(),
        };
        resolver.path(scope, path)
    }

    fn around(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |&it| self[it].parent)
    }

    fn module_of(&self, scope: ScopeId) -> ScopeId {
        let is_module =
            |&it: &ScopeId| matches!(self[it].kind, ScopeKind::Module | ScopeKind::Unseen);
        self.around(scope).find(is_module).unwrap_or(scope)
    }
}

struct Resolver<'a> {
    index: &'a Index,
    /// The look-ups that are under way. Modules may well import each other's `*`.
    open: RefCell<Vec<(ScopeId, String)>>,
}

impl Resolver<'_> {
    fn path(&self, scope: ScopeId, path: &[String]) -> Found {
        let index = self.index;
        let Some((first, rest)) = path.split_first() else {
            return Found::Other;
        };
        let start = match first.as_str() {
            "crate" => Found::Module(index.around(scope).last().unwrap_or(scope)),
            "self" => Found::Module(index.module_of(scope)),
            "super" => self.member(Found::Module(index.module_of(scope)), first, scope),
            "Self" => (index.around(scope).find_map(|it| self.type_of(it))).unwrap_or(Found::Other),
            _ => self.lexical(scope, first),
        };
        (rest.iter()).fold(start, |outer, name| self.member(outer, name, scope))
    }

    /// The type that an `impl` is for.
    fn type_of(&self, scope: ScopeId) -> Option<Found> {
        match &self.index[scope].kind {
            ScopeKind::Impl(path, _) if path.first().is_some_and(|it| it == "Self") => {
                Some(Found::Other)
            }
            ScopeKind::Impl(path, _) => Some(self.path(scope, path)),
            _ => None,
        }
    }

    fn lexical(&self, scope: ScopeId, name: &str) -> Found {
        let (index, module) = (self.index, self.index.module_of(scope));
        let mut is_unseen = false;
        for around in index.around(scope) {
            match self.declared(around, name, scope) {
                Found::Nothing => {}
                Found::Unseen => is_unseen = true,
                // What a block imports from elsewhere would hide it.
                Found::Const(_) if is_unseen => return Found::Unseen,
                found => return found,
            }
            if around == module {
                break;
            }
        }
        // A binary has the name of its package's library, and means that by it.
        let own = index.around(scope).last();
        let named =
            (index.crates.iter().copied()).filter(|&it| index[it].name.as_deref() == Some(name));
        match named.min_by_key(|&it| Some(it) == own) {
            Some(root) => Found::Module(root),
            None if is_unseen => Found::Unseen,
            None => Found::Nothing,
        }
    }

    fn member(&self, outer: Found, name: &str, from: ScopeId) -> Found {
        let index = self.index;
        match outer {
            Found::Module(module) if name == "super" => {
                (index[module].parent).map_or(Found::Other, |it| Found::Module(index.module_of(it)))
            }
            Found::Module(module) => self.declared(module, name, from),
            Found::Type(_) => {
                let named = |scope: ScopeId| match &index[scope].kind {
                    ScopeKind::Impl(_, consts) => {
                        let named = consts.iter().filter(|&&it| index[it].name == name);
                        named
                            .filter(|_| self.type_of(scope) == Some(outer))
                            .copied()
                            .collect()
                    }
                    _ => Vec::new(),
                };
                match index.all_scopes().flat_map(named).collect::<Vec<_>>()[..] {
                    [] => Found::Other,
                    [only] if index[only].is_certain => Found::Const(only),
                    _ => Found::Conditional,
                }
            }
            Found::Const(_) => Found::Other,
            other => other,
        }
    }

    /// What one scope declares or imports under a name.
    fn declared(&self, scope: ScopeId, name: &str, from: ScopeId) -> Found {
        const DEEPEST: usize = 24;
        let key = (scope, name.to_owned());
        if self.open.borrow().contains(&key) {
            return Found::Nothing;
        }
        if self.open.borrow().len() > DEEPEST || matches!(self.index[scope].kind, ScopeKind::Unseen)
        {
            return Found::Unseen;
        }
        self.open.borrow_mut().push(key);
        let found = match self.index[scope].names.get(name) {
            Some(bindings) => self.bound(scope, bindings),
            None => match self.globbed(scope, name, from) {
                Found::Const(_) if self.index[scope].in_macros.contains(name) => Found::Conditional,
                Found::Nothing if self.index[scope].in_macros.contains(name) => Found::Unseen,
                found => found,
            },
        };
        self.open.borrow_mut().pop();
        found
    }

    fn bound(&self, scope: ScopeId, bindings: &[Binding]) -> Found {
        let target = |binding: &Binding| match &binding.target {
            &Target::Const(id) => Found::Const(id),
            &Target::Module(id) => Found::Module(id),
            &Target::Type(id) => Found::Type(id),
            Target::Import(path) => match self.path(scope, path) {
                Found::Nothing | Found::Unseen => Found::Other,
                found => found,
            },
            Target::Other => Found::Other,
        };
        let found: Vec<_> = bindings
            .iter()
            .map(|it| (target(it), it.standing.is_certain))
            .collect();
        // A function may have the name of a module.
        let mut ours = found.iter().filter(|(it, _)| *it != Found::Other);
        match (ours.next(), ours.next()) {
            (None, _) => Found::Other,
            (Some(&(found, true)), None) => found,
            (Some(&(found @ (Found::Module(_) | Found::Type(_)), _)), None)
                if bindings.len() == 1 =>
            {
                found
            }
            _ => Found::Conditional,
        }
    }

    fn globbed(&self, scope: ScopeId, name: &str, from: ScopeId) -> Found {
        let index = self.index;
        let is_inside = |module, inner| index.around(inner).any(|it| it == module);
        let mut result = Found::Nothing;
        for (path, standing) in &index[scope].globs {
            // A path does not start with what its own `*` imports.
            if standing.is_private && !is_inside(scope, from)
                || path.first().is_some_and(|it| it == name)
            {
                continue;
            }
            let found = match self.glob_source(scope, path) {
                Found::Module(module) => {
                    let bindings = index[module].names.get(name);
                    let is_private =
                        bindings.is_some_and(|it| it.iter().all(|it| it.standing.is_private));
                    match is_private && !is_inside(module, scope) {
                        true => Found::Nothing,
                        false => self.declared(module, name, scope),
                    }
                }
                Found::Type(_) => Found::Nothing,
                _ => Found::Unseen,
            };
            result = match (result, found) {
                (_, Found::Nothing) => result,
                (Found::Nothing | Found::Unseen, Found::Unseen) => found,
                (_, Found::Unseen) => result,
                (Found::Nothing | Found::Unseen, _) if standing.is_certain => found,
                _ if result == found || found == Found::Other => found,
                _ => Found::Conditional,
            };
        }
        result
    }

    /// The module before a `*`. Its first name is not looked for in the scope's other `*`s, which
    /// would take as long as there are orders of them.
    fn glob_source(&self, scope: ScopeId, path: &[String]) -> Found {
        let (index, first) = (self.index, path.first().map_or("", String::as_str));
        let is_declared = |it: ScopeId| index[it].names.contains_key(first);
        let is_crate = |&it: &ScopeId| index[it].name.as_deref() == Some(first);
        let is_known =
            ["crate", "self", "super"].contains(&first) || index.around(scope).any(is_declared);
        let root = index.crates.iter().copied().filter(is_crate);
        match root.min_by_key(|&it| Some(it) == index.around(scope).last()) {
            _ if is_known => self.path(scope, path),
            Some(root) => (path[1..].iter())
                .fold(Found::Module(root), |it, name| self.member(it, name, scope)),
            None => Found::Other,
        }
    }
}
