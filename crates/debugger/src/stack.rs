//! Reading a stack by the names and owners of its frames.

use reprise_debuginfo::{Frame, Place};

/// The path of a frame's function, or nothing.
pub fn name(frame: &Frame) -> &str {
    frame.place.function.as_deref().unwrap_or_default()
}

/// The innermost of some places that is in the user's code, or else the innermost.
pub fn users_place<'a>(places: impl IntoIterator<Item = &'a Place>) -> Place {
    let mut places = places.into_iter().peekable();
    let innermost = places.peek().copied();
    let place = places.find(|place| place.is_user).or(innermost);
    place.cloned().unwrap_or_default()
}
