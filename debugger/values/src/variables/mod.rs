//! The variables that can be named at one place in the code.

mod captured;
mod coroutine;
mod hygiene;
mod locator;
mod optimised;
mod optimized_out;
mod ownership;
mod parameters;
mod scope;
mod source;
mod statics;
mod storage;
mod suspended;
mod unoptimised;

use std::rc::Rc;

pub use self::coroutine::future_type;
pub use self::locator::static_address;
pub use self::optimised::{LostVariable, Recovered};
pub use self::ownership::Ownership;
pub use self::scope::Scope;
use self::source::declaration;
pub use self::source::{Assignments, Uses};
pub use self::storage::{Home, Piece, Storage};
pub use self::suspended::{AwaitPoint, Saved, is_future};
use reprise_symbols::program::Image;

use crate::layout::TypeId;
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
    /// What stands in for its storage, once the replay has found a value for that.
    pub lost: Option<Rc<LostVariable>>,
}

impl Variable {
    #[inline]
    pub fn ty(&self) -> Type<'_> {
        Type::new(&self.image, self.ty)
    }

    #[inline]
    fn recovered(&self) -> Option<&Storage> {
        let lost = self.lost.as_ref()?;
        lost.value.get().and(Some(&lost.storage))
    }

    /// Whether its value is to be shown as unverified.
    #[inline]
    pub fn needs_mark(&self) -> bool {
        self.is_unverified && self.recovered().is_none()
    }

    #[inline]
    pub fn object(&self, cx: &Context<'_>) -> Object<'_> {
        let at = self.recovered().unwrap_or(&self.storage).at(&cx.machine);
        Object::new(
            self.ty(),
            self.ownership.as_ref().map_or(at, |it| it.apply(cx, at)),
        )
    }
}
