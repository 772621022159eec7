//! Types.

#[derive(Default)]
pub(crate) struct TypeTable {}
