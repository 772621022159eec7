//! Reading stacks.

use std::cell::RefCell;

use reprise_abi::{Address, Memory, PAGE_SIZE, Unreadable};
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

/// Memory that is fetched a page at a time. Unwinding reads many words, each close to the last.
pub struct Paged<'a> {
    memory: &'a dyn Memory,
    page: RefCell<(Address, Vec<u8>)>,
}

impl<'a> Paged<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        let page = RefCell::default();
        Self { memory, page }
    }
}

impl Memory for Paged<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let (start, mut page) = (address.page_floor(), self.page.borrow_mut());
        if page.0 != start {
            *page = (
                start,
                self.memory.read_vec(start, PAGE_SIZE).unwrap_or_default(),
            );
        }
        let offset = (address - start) as usize;
        match page.1.get(offset..offset + buffer.len()) {
            Some(bytes) => buffer.copy_from_slice(bytes),
            None => self.memory.read(address, buffer)?,
        }
        Ok(())
    }
}
