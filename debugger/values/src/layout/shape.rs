//! What the types of the standard library mean, and where their parts are.

use super::{Encoding, Member, TypeId};

/// What a type means, where that is more than its fields. Plain numbers are offsets of words.
pub enum Shape {
    Plain,
    /// Stands for this part of itself, like `NonZero` or `Pin`.
    Transparent(Member),
    /// An enum that stands for the one field of its variant, like `Cow`.
    Either,
    /// Stands for a part of what it points to, like `Rc` or `MutexGuard`.
    Owner {
        pointer: Member,
        path: &'static [&'static str],
    },
    /// A pointer that is not followed unasked.
    Weak(Member),
    AtomicBool,
    Vec(Buffer),
    VecDeque {
        buffer: Buffer,
        head: u64,
    },
    Text(Buffer, Encoding),
    /// The elements between two pointers, under the iterator's name.
    Remaining {
        name: &'static str,
        element: TypeId,
        start: u64,
        end: u64,
    },
    Chars {
        start: u64,
        end: u64,
    },
    HashTable(HashTable),
    Tree(Tree),
    LinkedList(LinkedNodes),
    /// A cell or a lock, and what it holds.
    Guarded {
        name: &'static str,
        guard: Guarded,
        content: Member,
    },
    Range {
        start: Option<Member>,
        end: Option<Member>,
        is_inclusive: bool,
        exhausted: Option<u64>,
    },
    Duration {
        seconds: Member,
        nanoseconds: Member,
    },
    /// A struct whose `Debug` shows these parts of it.
    Summary(&'static str, Vec<(&'static str, Member)>),
    Ip(Member),
    Socket {
        ip: Member,
        port: Member,
        scope: Option<Member>,
    },
    /// A tagged word, and the enum that it is a packed form of.
    IoError {
        unpacked: TypeId,
    },
    /// `Debug` shows this text, whatever the value.
    Fixed(String),
}

pub struct Buffer {
    pub element: TypeId,
    pub pointer: u64,
    pub len: u64,
    pub capacity: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct HashTable {
    pub control: u64,
    pub bucket_mask: u64,
    pub len: u64,
    pub bucket_size: u64,
    pub key: Member,
    /// A set has none.
    pub value: Option<Member>,
}

#[derive(Clone, Copy)]
pub struct Tree {
    pub root: u64,
    pub height: u64,
    pub len: u64,
    /// The rest are offsets in a node.
    pub parent: u64,
    pub parent_index: u64,
    pub node_len: u64,
    pub node_capacity: u64,
    pub keys: Member,
    pub values: Option<Member>,
    pub edges: u64,
}

pub struct LinkedNodes {
    pub head: u64,
    pub len: u64,
    /// The rest are offsets in a node.
    pub next: u64,
    pub element: Member,
}

/// What decides whether the content can be seen. The numbers are offsets.
pub enum Guarded {
    /// It always can, as the field `value`.
    Cell,
    /// It never can.
    Unsafe,
    RefCell {
        borrows: u64,
    },
    Mutex {
        futex: u64,
        poison: Option<u64>,
    },
    RwLock {
        state: u64,
        poison: Option<u64>,
    },
    /// A `Once` says that it has run.
    Once {
        state: u64,
    },
    /// The content is an enum, whose variant of this name holds the value.
    Variant(&'static str),
    /// A thread-local, whose state is `Alive`.
    ThreadLocal {
        state: Member,
    },
}
