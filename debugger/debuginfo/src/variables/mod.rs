//! The variables that can be named at one place in the code.

mod coroutine;
mod dropped;
mod locator;
mod scope;
mod statics;
mod storage;

pub(crate) use self::locator::static_address;
pub(crate) use self::scope::Scope;
pub(crate) use self::storage::{Home, Piece, Storage};
use crate::layout::TypeId;
use crate::program::Image;
use crate::types::Type;
use crate::value::{Context, Object};

/// A variable with all its debug info decoded, so that reading it takes only registers and memory.
pub(crate) struct Variable {
    image: Image,
    ty: TypeId,
    pub storage: Storage,
}

impl Variable {
    #[inline]
    pub fn ty(&self) -> Type<'_> {
        Type::new(&self.image, self.ty)
    }

    #[inline]
    pub fn object(&self, cx: &Context<'_>) -> Object<'_> {
        Object::new(self.ty(), self.storage.at(&cx.machine))
    }
}
