//! Reading stacks.

pub use reprise_abi::Paged;
use reprise_symbols::{Frame, Place};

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

/// Where a thread is: its frames up to and including the user's innermost.
pub fn places_up_to_user(frames: &mut dyn Iterator<Item = Frame>) -> Vec<Place> {
    let mut places = Vec::new();
    for frame in frames {
        let is_user = frame.place.is_user;
        places.push(frame.place);
        if is_user {
            break;
        }
    }
    places
}
