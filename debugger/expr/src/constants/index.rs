//! The scopes of the user's crates, and the names in each that can lead to a constant.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use proc_macro2::{Span, TokenStream, TokenTree};
use reprise_symbols::{Module, normalize};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

use super::cfg::{self, is_compiled};
use crate::Sources;

#[derive(Default)]
pub(crate) struct Index {
    scopes: Vec<Scope>,
    consts: Vec<Const>,
    pub(super) types: Vec<Declared>,
    /// The root module of each crate.
    pub(super) crates: Vec<ScopeId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ScopeId(usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ConstId(usize);

/// A module, an `impl`, a function or a block.
pub(super) struct Scope {
    pub parent: Option<ScopeId>,
    pub name: Option<String>,
    pub kind: ScopeKind,
    file: Rc<Path>,
    lines: RangeInclusive<usize>,
    pub names: HashMap<String, Vec<Binding>>,
    /// The paths before `::*`.
    pub globs: Vec<(Vec<String>, Standing)>,
    /// The words in the macros that stand among its items, any of which they may declare.
    pub in_macros: HashSet<String>,
}

pub(super) enum ScopeKind {
    Module,
    /// One whose file is not in the trace.
    Unseen,
    /// The path of its type, and the constants that are that type's.
    Impl(Vec<String>, Vec<ConstId>),
    Block,
}

pub(super) struct Binding {
    pub target: Target,
    pub standing: Standing,
}

#[derive(Clone, Copy)]
pub(super) struct Standing {
    /// Whether no `cfg` may have left it out.
    pub is_certain: bool,
    pub is_private: bool,
}

pub(super) enum Target {
    Const(ConstId),
    Module(ScopeId),
    /// An index into the types.
    Type(usize),
    Import(Vec<String>),
    /// A static or a generic parameter.
    Other,
}

pub(super) struct Const {
    pub name: String,
    pub scope: ScopeId,
    pub ty: syn::Type,
    pub value: syn::Expr,
    pub is_certain: bool,
}

/// A struct, an enum or an alias.
pub(super) struct Declared {
    pub scope: ScopeId,
    pub item: Item,
}

impl std::ops::Index<ScopeId> for Index {
    type Output = Scope;

    fn index(&self, id: ScopeId) -> &Scope {
        &self.scopes[id.0]
    }
}

impl std::ops::Index<ConstId> for Index {
    type Output = Const;

    fn index(&self, id: ConstId) -> &Const {
        &self.consts[id.0]
    }
}

impl Index {
    pub fn new(module: &Module, sources: &dyn Sources) -> Self {
        let mut index = Self::default();
        for (root, units) in module.user_crates() {
            let first = index.scopes.len();
            let mut collector = Collector {
                index: &mut index,
                sources,
                scope: None,
                file: root.as_path().into(),
                folder: PathBuf::new(),
                is_certain: true,
                open: Vec::new(),
            };
            let scope = collector.file(&root, true);
            let files: HashSet<_> = index.scopes[first..].iter().map(|it| &*it.file).collect();
            let name = units.into_iter().find_map(|unit| {
                let mut functions = unit
                    .index()
                    .functions()
                    .filter_map(|(_, it)| unit.entry(it));
                let own = functions.find(|it| {
                    it.declared_file()
                        .is_some_and(|it| files.contains(&*it.path))
                });
                own?.namespace().into_iter().next()
            });
            index.scopes[scope.0].name = name;
            index.crates.push(scope);
        }
        index
    }

    pub(super) fn consts(&self) -> impl Iterator<Item = ConstId> + use<> {
        (0..self.consts.len()).map(ConstId)
    }

    pub(super) fn all_scopes(&self) -> impl Iterator<Item = ScopeId> + use<> {
        (0..self.scopes.len()).map(ScopeId)
    }

    /// The innermost scopes around a line.
    pub(super) fn scopes_at(&self, file: &Path, line: u32) -> Vec<ScopeId> {
        let holds =
            |&id: &ScopeId| *self[id].file == *file && self[id].lines.contains(&(line as usize));
        let around: Vec<_> = self.all_scopes().filter(holds).collect();
        let is_innermost = |id: &ScopeId| around.iter().all(|&it| self[it].parent != Some(*id));
        around.iter().copied().filter(is_innermost).collect()
    }
}

struct Collector<'a> {
    index: &'a mut Index,
    sources: &'a dyn Sources,
    scope: Option<ScopeId>,
    file: Rc<Path>,
    /// Where the files of the present module's children are.
    folder: PathBuf,
    /// Whether no `cfg` may have left out the present item.
    is_certain: bool,
    /// The files that are being read, since `#[path]` can make a cycle.
    open: Vec<PathBuf>,
}

impl Collector<'_> {
    fn within(
        &mut self,
        name: Option<String>,
        kind: ScopeKind,
        lines: RangeInclusive<usize>,
        fill: impl FnOnce(&mut Self),
    ) -> ScopeId {
        let id = ScopeId(self.index.scopes.len());
        self.index.scopes.push(Scope {
            parent: self.scope,
            name,
            kind,
            file: self.file.clone(),
            lines,
            names: HashMap::new(),
            globs: Vec::new(),
            in_macros: HashSet::new(),
        });
        let outer = self.scope.replace(id);
        fill(self);
        self.scope = outer;
        id
    }

    fn here(&mut self) -> &mut Scope {
        &mut self.index.scopes[self.scope.map_or(0, |id| id.0)]
    }

    /// Reads a module's file. Its children are beside it if it `owns_folder`, as `mod.rs` does.
    fn file(&mut self, path: &Path, owns_folder: bool) -> ScopeId {
        let text = self
            .sources
            .read(path)
            .filter(|_| !self.open.iter().any(|it| it == path));
        // A file that had changed is stored empty.
        let parsed = text
            .filter(|it| !it.is_empty())
            .and_then(|it| syn::parse_file(&it).ok());
        let folder = match owns_folder {
            true => path.parent().unwrap_or(path).to_owned(),
            false => path.with_extension(""),
        };
        let outer = (
            std::mem::replace(&mut self.file, path.into()),
            std::mem::replace(&mut self.folder, folder),
        );
        self.open.push(path.to_owned());
        let kind = parsed
            .as_ref()
            .map_or(ScopeKind::Unseen, |_| ScopeKind::Module);
        let id = self.within(None, kind, 0..=usize::MAX, |this| {
            if let Some(file) = parsed.filter(|it| is_compiled(&it.attrs) != Some(false)) {
                file.items.iter().for_each(|item| this.visit_item(item));
            }
        });
        self.open.pop();
        (self.file, self.folder) = outer;
        id
    }

    fn module(&mut self, item: &syn::ItemMod) -> ScopeId {
        let name = item.ident.unraw().to_string();
        let attribute = item.attrs.iter().find(|it| it.path().is_ident("path"));
        let given = attribute.and_then(|it| cfg::text(&it.meta.require_name_value().ok()?.value));
        let is_moved = |it: &Attribute| {
            it.path().is_ident("cfg_attr") && is_compiled(std::slice::from_ref(it)).is_none()
        };
        // What is in a module is as certain as the way to it, which its binding records.
        let was_certain = std::mem::replace(&mut self.is_certain, true);
        let id = match (&item.content, given) {
            (Some((_, items)), given) => {
                let folder = self.folder.join(given.as_ref().unwrap_or(&name));
                let outer = std::mem::replace(&mut self.folder, folder);
                let id = self.within(None, ScopeKind::Module, lines(item.span()), |this| {
                    items.iter().for_each(|item| this.visit_item(item));
                });
                self.folder = outer;
                id
            }
            _ if item.attrs.iter().any(is_moved) => {
                self.within(None, ScopeKind::Unseen, 0..=0, |_| {})
            }
            (None, Some(given)) => {
                let is_inline = *self.here().lines.start() > 0;
                let base = if is_inline {
                    &self.folder
                } else {
                    self.file.parent().unwrap_or(&self.folder)
                };
                self.file(&normalize(&base.join(given)), true)
            }
            (None, None) => match self.folder.join(format!("{name}.rs")) {
                plain if self.sources.read(&plain).is_some() => self.file(&plain, false),
                _ => self.file(&self.folder.join(&name).join("mod.rs"), true),
            },
        };
        self.is_certain = was_certain;
        self.index.scopes[id.0].name = Some(name);
        id
    }

    fn bind(&mut self, name: &syn::Ident, target: Target, visibility: &Visibility) {
        let standing = self.standing(visibility);
        let bindings = self
            .here()
            .names
            .entry(name.unraw().to_string())
            .or_default();
        bindings.push(Binding { target, standing });
    }

    fn standing(&self, visibility: &Visibility) -> Standing {
        Standing {
            is_certain: self.is_certain,
            is_private: matches!(visibility, Visibility::Inherited),
        }
    }

    fn constant(&mut self, name: &syn::Ident, ty: &syn::Type, value: &syn::Expr) -> ConstId {
        self.index.consts.push(Const {
            name: name.unraw().to_string(),
            scope: self.scope.unwrap_or(ScopeId(0)),
            ty: ty.clone(),
            value: value.clone(),
            is_certain: self.is_certain,
        });
        ConstId(self.index.consts.len() - 1)
    }

    fn import(&mut self, tree: &UseTree, mut path: Vec<String>, visibility: &Visibility) {
        let (item, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.unraw().to_string());
                return self.import(&step.tree, path, visibility);
            }
            UseTree::Group(group) => {
                return (group.items.iter())
                    .for_each(|it| self.import(it, path.clone(), visibility));
            }
            UseTree::Glob(_) => {
                let standing = self.standing(visibility);
                return self.here().globs.push((path, standing));
            }
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        path.extend((item != "self").then(|| item.unraw().to_string()));
        let name = match path.last() {
            Some(last) if name == "self" => last.clone(),
            _ => name.unraw().to_string(),
        };
        let (target, standing) = (Target::Import(path), self.standing(visibility));
        let bindings = self.here().names.entry(name).or_default();
        bindings.push(Binding { target, standing });
    }

    /// Visits an item unless it is known to be left out.
    fn conditionally(&mut self, attributes: &[Attribute], visit: impl FnOnce(&mut Self)) {
        let (verdict, was_certain) = (is_compiled(attributes), self.is_certain);
        self.is_certain &= verdict.is_some();
        if verdict != Some(false) {
            visit(self);
        }
        self.is_certain = was_certain;
    }

    fn function(&mut self, signature: &syn::Signature, body: &syn::Block) {
        // Whoever stands in a function knows that it is compiled.
        let was_certain = std::mem::replace(&mut self.is_certain, true);
        let span = signature.span().start().line..=body.span().end().line;
        self.within(
            Some(signature.ident.to_string()),
            ScopeKind::Block,
            span,
            |this| {
                this.visit_generics(&signature.generics);
                body.stmts.iter().for_each(|it| this.visit_stmt(it));
            },
        );
        self.is_certain = was_certain;
    }

    fn note_words(&mut self, tokens: TokenStream) {
        let mut is_declared = false;
        for token in tokens {
            match &token {
                TokenTree::Group(group) => self.note_words(group.stream()),
                TokenTree::Ident(word)
                    if is_declared || !matches!(self.here().kind, ScopeKind::Block) =>
                {
                    self.here().in_macros.insert(word.to_string());
                }
                _ => {}
            }
            is_declared = matches!(&token, TokenTree::Ident(word) if word == "const");
        }
    }
}

impl Visit<'_> for Collector<'_> {
    fn visit_item(&mut self, item: &Item) {
        let declare = |this: &mut Self, name, visibility| {
            let scope = this.scope.unwrap_or(ScopeId(0));
            this.index.types.push(Declared {
                scope,
                item: item.clone(),
            });
            this.bind(name, Target::Type(this.index.types.len() - 1), visibility);
        };
        match item {
            Item::Const(it) => self.conditionally(&it.attrs, |this| {
                let id = this.constant(&it.ident, &it.ty, &it.expr);
                this.bind(&it.ident, Target::Const(id), &it.vis);
            }),
            Item::Static(it) => self.conditionally(&it.attrs, |this| {
                this.bind(&it.ident, Target::Other, &it.vis)
            }),
            Item::Struct(it) => {
                self.conditionally(&it.attrs, |this| declare(this, &it.ident, &it.vis))
            }
            Item::Enum(it) => {
                self.conditionally(&it.attrs, |this| declare(this, &it.ident, &it.vis))
            }
            Item::Type(it) => {
                self.conditionally(&it.attrs, |this| declare(this, &it.ident, &it.vis))
            }
            Item::Use(it) => {
                self.conditionally(&it.attrs, |this| this.import(&it.tree, Vec::new(), &it.vis))
            }
            Item::Mod(it) => self.conditionally(&it.attrs, |this| {
                let id = this.module(it);
                this.bind(&it.ident, Target::Module(id), &it.vis);
            }),
            Item::Fn(it) => self.conditionally(&it.attrs, |this| this.function(&it.sig, &it.block)),
            Item::Impl(it) => self.conditionally(&it.attrs, |this| {
                let path: Vec<_> = match &*it.self_ty {
                    syn::Type::Path(ty) => (ty.path.segments.iter())
                        .map(|it| it.ident.to_string())
                        .collect(),
                    _ => Vec::new(),
                };
                let (name, kind) = (path.last().cloned(), ScopeKind::Impl(path, Vec::new()));
                this.within(name, kind, lines(it.span()), |this| {
                    visit::visit_item_impl(this, it)
                });
            }),
            Item::Trait(it) => {
                let kind = ScopeKind::Impl(Vec::new(), Vec::new());
                self.within(None, kind, lines(it.span()), |this| {
                    visit::visit_item_trait(this, it)
                });
            }
            Item::Macro(it) if it.ident.is_none() => self.note_words(it.mac.tokens.clone()),
            _ => {}
        }
    }

    fn visit_impl_item_const(&mut self, item: &syn::ImplItemConst) {
        self.conditionally(&item.attrs, |this| {
            let id = this.constant(&item.ident, &item.ty, &item.expr);
            if let ScopeKind::Impl(_, consts) = &mut this.here().kind {
                consts.push(id);
            }
        });
    }

    fn visit_impl_item_fn(&mut self, item: &syn::ImplItemFn) {
        self.conditionally(&item.attrs, |this| this.function(&item.sig, &item.block));
    }

    fn visit_stmt_macro(&mut self, statement: &syn::StmtMacro) {
        self.note_words(statement.mac.tokens.clone());
    }

    fn visit_const_param(&mut self, parameter: &syn::ConstParam) {
        self.bind(&parameter.ident, Target::Other, &Visibility::Inherited);
    }

    fn visit_type_param(&mut self, parameter: &syn::TypeParam) {
        self.bind(&parameter.ident, Target::Other, &Visibility::Inherited);
    }

    fn visit_block(&mut self, block: &syn::Block) {
        // The line that opens a block starts outside of it.
        let (first, last) = lines(block.span()).into_inner();
        let inside = (first + 1).min(last)..=last;
        self.within(None, ScopeKind::Block, inside, |this| {
            visit::visit_block(this, block)
        });
    }
}

fn lines(span: Span) -> RangeInclusive<usize> {
    span.start().line..=span.end().line
}
