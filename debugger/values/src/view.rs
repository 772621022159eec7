//! Views: what a type shows and holds, where that is neither its fields nor std's business.
//!
//! They are made from rules, whose expressions only the crate above this one can evaluate.

use std::any::Any;
use std::fmt::Display;
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;

use reprise_runtimes::stdlib;
use reprise_symbols::Unavailable;

use crate::layout::{Kind, Shape, TypeId};
use crate::types::Type;
use crate::value::{At, Context, ENDLESS_CHAIN, LONGEST_CHAIN, Object, Value, Visit};
use crate::variables::Uses;

/// What is known of a module beyond its debug info.
pub trait Supplement: Any {
    /// The view of a struct or an enum. It is asked for once.
    fn view(&self, ty: Type<'_>) -> Option<Box<dyn View>>;
    /// One of the user's source files, as it was compiled.
    fn source(&self, path: &Path) -> Option<Rc<str>>;
    /// What the source does with the variable that this line declares.
    fn uses(&self, path: &Path, line: u32, name: &str) -> Option<Uses>;
}

/// A question about a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aspect<'n> {
    /// What `{:?}` shows, or `{:#?}`.
    Debug { is_alternate: bool },
    /// What `{}` shows, or `{:#}`.
    Display { is_alternate: bool },
    /// What `*`, fields, indexing, methods and comparisons reach.
    Content,
    /// The same, if it is only to be printed: a collection's items need not be counted.
    ShownContent,
    /// What indexing gives for an element that is not there, unless that is an error.
    Missing,
    /// The result of a method that takes no arguments.
    Method(&'n str),
}

/// How the values of one type are seen.
pub trait View {
    /// `None` if the view has no answer, and the fields must do.
    fn get<'a>(
        &'a self,
        cx: &Context<'a>,
        object: Object<'a>,
        aspect: Aspect<'_>,
    ) -> Result<Option<Value<'a>>, Unavailable>;

    /// The names that [`Aspect::Method`] takes.
    fn methods(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Whether a value shows just what it holds, as a guard or a collection does.
    fn is_transparent(&self) -> bool {
        false
    }
}

/// The three sorts of collection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    List,
    Set,
    Map,
}

/// Finds the items of a view's collection, one at a time.
pub trait Generator {
    fn sort(&self) -> Sort;
    /// Whether `[3]` is its fourth item and only `[&3]` a key, as with an `IndexMap`.
    fn is_positional(&self) -> bool;
    /// Whether its keys are lower case, and are found in any case.
    fn ignores_case(&self) -> bool;

    fn walk<'a>(
        &'a self,
        cx: &Context<'a>,
        object: Object<'a>,
        visit: &mut Visit<'_, Value<'a>>,
    ) -> Result<ControlFlow<()>, Unavailable>;
}

/// A type that is not built as we expect, and so has shown its fields.
pub struct Misfit {
    ty: TypeId,
    /// The crate that it belongs to.
    pub library: String,
    /// Its name, without modules.
    pub type_name: String,
    /// What is wrong.
    pub reason: String,
}

/// The view of a type that is known to be a misfit, for this reason.
pub struct Unfit(pub String);

impl View for Unfit {
    fn get<'a>(
        &'a self,
        _: &Context<'a>,
        object: Object<'a>,
        _: Aspect<'_>,
    ) -> Result<Option<Value<'a>>, Unavailable> {
        object.ty.note_misfit(&self.0);
        Ok(None)
    }
}

impl<'a> Type<'a> {
    #[inline]
    pub fn view(self) -> Option<&'a dyn View> {
        let find = || -> Option<Box<dyn View>> {
            let is_named = matches!(self.kind(), Kind::Struct(_) | Kind::Enum(_));
            (is_named && matches!(self.shape(), Shape::Plain | Shape::Fixed(_))).then_some(())?;
            match Shape::recognise(self) {
                Some(_) => self.table.supplement.get()?.view(self),
                None => Some(Box::new(Unfit("a part of it is not found".to_owned()))),
            }
        };
        self.definition().view.get_or_init(find).as_deref()
    }

    /// The crate that defines the type. References, tuples and their like count as std's.
    pub fn library(self) -> &'a str {
        let name = &self.definition().name;
        let name = name.strip_prefix("dyn ").unwrap_or(name);
        let is_name = |root: &str| root.chars().all(|c| c.is_alphanumeric() || c == '_');
        match name.split_once("::") {
            Some((root, _)) if is_name(root) && !stdlib::is_item(name) => root,
            _ => stdlib::NAME,
        }
    }

    /// Keeps a reason for the answer's caveats.
    pub fn note_misfit(self, reason: impl Display) {
        let mut misfits = self.table.misfits.borrow_mut();
        if misfits.iter().all(|misfit| misfit.ty != self.id) {
            misfits.push(Misfit {
                ty: self.id,
                library: self.library().to_owned(),
                type_name: self.short_name(),
                reason: reason.to_string(),
            });
        }
    }
}

impl<'a> Object<'a> {
    /// Whether both are of one type, and in one place.
    pub fn is_same(self, other: Object<'_>) -> bool {
        self.ty.identity() == other.ty.identity()
            && match (self.at, other.at) {
                (At::Memory(a), At::Memory(b)) => a == b,
                (At::Bytes(a), At::Bytes(b)) => a.as_ptr() == b.as_ptr(),
                (a, b) => std::mem::discriminant(&a) == std::mem::discriminant(&b),
            }
    }

    /// What the view of its type says, if it has one.
    #[inline]
    pub fn viewed(
        self,
        cx: &Context<'a>,
        aspect: Aspect<'_>,
    ) -> Result<Option<Value<'a>>, Unavailable> {
        (self.ty.view()).map_or(Ok(None), |view| view.get(cx, self, aspect))
    }
}

impl<'a> Value<'a> {
    /// Like [`Self::resolve`], and goes on to what a view says that the value holds.
    #[inline]
    pub fn contents(self, cx: &Context<'a>) -> Result<Self, Unavailable> {
        let mut value = self.resolve(cx)?;
        for _ in 0..LONGEST_CHAIN {
            let Self::Record(object, _) = value else {
                return Ok(value);
            };
            match object.viewed(cx, Aspect::Content)? {
                Some(content) => value = content.resolve(cx)?,
                None => return Ok(value),
            }
        }
        Err(ENDLESS_CHAIN)
    }
}
