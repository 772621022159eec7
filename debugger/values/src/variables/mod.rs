//! The variables that can be named at one place in the code.

mod coroutine;
mod locator;
mod optimised;
mod optimized_out;
mod ownership;
mod parameters;
mod scope;
mod statics;
mod storage;
mod unoptimised;

pub use self::coroutine::future_type;
pub use self::locator::static_address;
pub use self::optimised::{LostVariable, Recovered};
pub use self::ownership::Ownership;
pub use self::scope::Scope;
pub use self::storage::{Home, Piece, Storage};
use reprise_symbols::dwarf::Entry;
use reprise_symbols::program::Image;

use crate::layout::{TypeId, TypeTable};
use crate::types::Type;
use crate::value::{Context, Object};

/// A variable with all its debug info decoded, so that reading it takes only registers and memory.
pub struct Variable {
    image: Image,
    ty: TypeId,
    pub storage: Storage,
    /// What may have been moved out of it.
    pub ownership: Option<Ownership>,
    /// Whether what is in its storage may be no value of its own.
    pub is_unverified: bool,
}

impl Variable {
    #[inline]
    pub fn ty(&self) -> Type<'_> {
        Type::new(&self.image, self.ty)
    }

    #[inline]
    pub fn object(&self, cx: &Context<'_>) -> Object<'_> {
        let at = self.storage.at(&cx.machine);
        Object::new(
            self.ty(),
            self.ownership.as_ref().map_or(at, |it| it.apply(cx, at)),
        )
    }
}

/// The source line that declares a variable.
fn declaration(variable: &Entry<'_>, table: &TypeTable) -> Option<String> {
    let text = table
        .supplement
        .get()?
        .source(&variable.declared_file()?.path)?;
    let index = variable.declared_line()?.checked_sub(1)?;
    text.lines().nth(index as usize).map(str::to_owned)
}
