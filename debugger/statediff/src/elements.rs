//! A run of elements as a node of the graph, with the handle through which it can be resized.

use reprise_abi::{Address, AddressRange};
use reprise_values::layout::{Buffer, Encoding, Key};
use reprise_values::value::{Context, List, Object, Value};

use super::node::{address, is_plain};

/// Longer buffers are not looked into.
const LONGEST: u64 = 1 << 26;

pub(super) struct Sequence<'a> {
    pub list: List<'a>,
    pub is_text: bool,
    /// An array has none.
    pub view: Option<View>,
}

/// A handle on some elements: a slice, a `Vec`, or an iterator. The addresses are of its fields.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub pointer: Address,
    pub end: End,
    pub capacity: Option<Address>,
    pub head: Option<Address>,
    pub is_owner: bool,
    pub element_size: u64,
    /// Its elements, as if they did not wrap around.
    pub range: AddressRange,
    /// How many bytes there is room for.
    pub room: u64,
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Count(Address),
    Pointer(Address),
}

impl<'a> Sequence<'a> {
    pub fn inline(cx: &Context<'a>, object: Object<'a>) -> Option<Self> {
        let (list, is_text) = match object.decode(cx).ok()? {
            Value::List(list) => (list, false),
            Value::Text(text) => {
                // Only garbage is no UTF-8 where the type says that it is.
                let bytes = text.prefix(cx, LONGEST).ok()?;
                (text.encoding != Encoding::Utf8 || str::from_utf8(&bytes).is_ok()).then_some(())?;
                let len = text.len + u64::from(text.encoding == Encoding::C);
                let byte = object.ty.get(object.ty.table.id(Key::Str));
                (List::new(byte, text.at, len), true)
            }
            _ => return None,
        };
        let sequence = Self {
            list,
            is_text,
            view: None,
        };
        let bytes = list.len.checked_mul(sequence.element_size())?;
        let is_readable = bytes == 0 || cx.read(list.element(0).at, &mut [0]).is_ok();
        (bytes <= LONGEST && list.len <= LONGEST && is_readable && list.check(cx).is_ok())
            .then_some(sequence)
    }

    pub fn behind(
        cx: &Context<'a>,
        target: Object<'a>,
        (pointer, end, is_owner): (Address, End, bool),
    ) -> Option<Self> {
        let mut sequence = Self::inline(cx, target)?;
        let element_size = sequence.element_size();
        let start = sequence.list.at.address()?;
        let range = AddressRange::sized(start, sequence.list.len * element_size);
        sequence.view = Some(View {
            pointer,
            end,
            capacity: None,
            head: None,
            is_owner,
            element_size,
            range,
            room: range.len(),
        });
        Some(sequence)
    }

    pub fn owned(
        cx: &Context<'a>,
        object: Object<'a>,
        buffer: &Buffer,
        head: Option<Address>,
    ) -> Option<Self> {
        let here = address(object);
        let handle = (here + buffer.pointer, End::Count(here + buffer.len), true);
        let mut sequence = Self::behind(cx, object, handle)?;
        let view = sequence.view.as_mut()?;
        (view.capacity, view.head) = (buffer.capacity.map(|offset| here + offset), head);
        if let (Some(_), Ok(capacity)) = (view.capacity, object.capacity(cx, buffer)) {
            view.room = capacity.checked_mul(view.element_size)?;
        }
        (view.room >= view.range.len()).then_some(sequence)
    }

    pub fn element_size(&self) -> u64 {
        if self.is_text {
            1
        } else {
            self.list.element.size
        }
    }

    pub fn is_plain(&self) -> bool {
        self.is_text || is_plain(self.list.element)
    }

    /// The memory of some elements, which is in two parts if they wrap around.
    pub fn memory(&self, indexes: std::ops::Range<u64>) -> Vec<AddressRange> {
        let size = self.element_size();
        let start = self.list.at.address().unwrap_or_default();
        let (first, end) = (self.list.head + indexes.start, self.list.head + indexes.end);
        let wrap = self.list.wrap;
        let slots = [
            first.min(wrap)..end.min(wrap),
            first.saturating_sub(wrap)..end.saturating_sub(wrap),
        ];
        let ranges = slots.into_iter().filter(|slots| !slots.is_empty());
        ranges
            .map(|it| AddressRange::new(start + it.start * size, start + it.end * size))
            .collect()
    }

    pub fn all_memory(&self) -> Vec<AddressRange> {
        self.memory(0..self.list.len)
    }

    pub fn bytes(&self, cx: &Context<'_>) -> Option<Vec<u8>> {
        cx.machine.memory.read_ranges(&self.all_memory()).ok()
    }

    /// The bytes, if the elements can hold no pointers.
    pub fn plain_bytes(&self, cx: &Context<'_>) -> Option<Vec<u8>> {
        self.is_plain().then(|| self.bytes(cx))?
    }
}
