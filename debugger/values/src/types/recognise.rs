//! Recognises the types of the standard library, and finds their parts by name.
//!
//! Wrappers come and go between releases, so a part is looked for at any depth. A type whose parts
//! are not all found is [`Shape::Plain`], and shows its raw fields with a caveat.

use reprise_symbols::names::{self, without_generics};

use super::Type;
use super::finder::Finder;
use crate::layout::{Buffer, Encoding, Guarded, HashTable, Kind, LinkedNodes, Member, Shape, Tree};

impl Shape {
    pub(super) fn of(ty: Type<'_>) -> Self {
        Self::recognise(ty).unwrap_or(Self::Plain)
    }

    /// `None` if the type is a known one, but lacks a part.
    pub(crate) fn recognise(ty: Type<'_>) -> Option<Self> {
        let path = without_generics(&ty.name);
        let Some((home, rest)) = path.split_once("::") else {
            return Some(Self::Plain);
        };
        let name = path.rsplit("::").next()?;
        let module = rest.split("::").next()?;
        match home {
            "core" | "alloc" | "std" => Finder(ty).standard(module, name, path),
            "hashbrown" => Finder(ty).collection(name),
            _ => Some(Self::Plain),
        }
    }
}

impl Finder<'_> {
    fn standard(self, module: &str, name: &str, path: &str) -> Option<Shape> {
        let owner = |pointer, path| {
            Some(Shape::Owner {
                pointer: self.inner(self.part(pointer)?),
                path,
            })
        };
        let text = |encoding| {
            Some(Shape::Text(
                self.buffer_of(self.part("vec").or(self.part("inner"))?)?,
                encoding,
            ))
        };
        let summary = |name, parts: &[&'static str]| {
            let parts = parts.iter().map(|&part| Some((part, self.part(part)?)));
            Some(Shape::Summary(name, parts.collect::<Option<_>>()?))
        };
        match (module, name) {
            ("collections", _) => self.collection(name),
            ("vec", "Vec") => self.buffer().map(Shape::Vec),
            ("vec", "IntoIter") => self.remaining("IntoIter", "end"),
            ("slice", "Iter") => self.remaining("Iter", "end_or_len"),
            ("slice", "IterMut") => self.remaining("IterMut", "end_or_len"),
            ("str", "Chars") => Some(Shape::Chars {
                start: self.part("ptr")?.offset,
                end: self.part("end_or_len")?.offset,
            }),
            ("string", "String") => text(Encoding::Utf8),
            ("path", "PathBuf") | ("ffi", "OsString") => text(Encoding::Os),
            ("ffi", "CString") => {
                let pointer = self.part("inner")?;
                let element = self.target(pointer)?;
                let buffer = Buffer {
                    element,
                    pointer: pointer.offset,
                    len: pointer.offset + 8,
                    capacity: None,
                };
                Some(Shape::Text(buffer, Encoding::C))
            }
            ("borrow", "Cow") | ("net", "IpAddr" | "SocketAddr") => Some(Shape::Either),
            // A box is a struct only if its allocator takes room.
            ("boxed", "Box") => owner("pointer", &[]),
            ("rc", "Rc") => owner("pointer", &["value"]),
            ("sync", "Arc") => owner("pointer", &["data"]),
            ("rc" | "sync", "Weak") => self
                .part("pointer")
                .map(|pointer| Shape::Weak(self.inner(pointer))),
            ("cell", "Ref" | "RefMut") => owner("value", &[]),
            ("sync", "MutexGuard" | "RwLockWriteGuard") => owner("lock", &["data", "value"]),
            ("sync", "RwLockReadGuard") => owner("data", &[]),
            ("ptr", "NonNull" | "Unique") => self.part("pointer").map(Shape::Transparent),
            ("sync", "AtomicBool") => Some(Shape::AtomicBool),
            ("sync", "Atomic") if self.0.name.ends_with("<bool>") => Some(Shape::AtomicBool),
            ("sync", "Atomic") => Some(Shape::Transparent(Member {
                offset: 0,
                ty: self.0.parameter("T")?,
            })),
            ("sync", _) if name.starts_with("Atomic") => self.part("value").map(Shape::Transparent),
            ("pin", "Pin")
            | ("boxed" | "error", "StringError")
            | ("num", "Wrapping" | "Saturating") => self.first(),
            ("num", _) if name.starts_with("NonZero") || path.contains("::niche_types::") => {
                self.first()
            }
            ("time" | "sys", "Nanoseconds") => self.first(),
            ("ops" | "range", _) if name.starts_with("Range") => self.range(name),
            ("time", "Duration") => Some(Shape::Duration {
                seconds: self.part("secs")?,
                nanoseconds: self.inner(self.part("nanos")?),
            }),
            ("time", "Instant") => summary("Instant", &["tv_sec", "tv_nsec"]),
            ("time", "SystemTime") => summary("SystemTime", &["tv_sec", "tv_nsec"]),
            ("net", "Ipv4Addr" | "Ipv6Addr") => self.part("octets").map(Shape::Ip),
            ("net", "SocketAddrV4" | "SocketAddrV6") => Some(Shape::Socket {
                ip: self.part("octets")?,
                port: self.part("port")?,
                scope: self.part("scope_id"),
            }),
            ("io", "Error") => {
                let marker = self.0.get(self.part("repr")?.ty).fields().last()?;
                Some(Shape::IoError {
                    unpacked: self.0.get(marker.member.ty).parameter("T")?,
                })
            }
            ("marker", "PhantomData") | ("mem", "MaybeUninit") => {
                let full = names::without_defaults(&self.0.name);
                Some(Shape::Fixed(format!("{name}{}", &full[path.len()..])))
            }
            ("hash", "RandomState")
            | ("thread", "JoinHandle")
            | (
                "sync",
                "Sender" | "SyncSender" | "Receiver" | "Condvar" | "Barrier" | "Once"
                | "PoisonError",
            ) => Some(Shape::Fixed(format!("{name} {{ .. }}"))),
            _ => self.guarded(module, name, path),
        }
    }

    fn guarded(self, module: &str, name: &str, path: &str) -> Option<Shape> {
        let offset = |part| Some(self.part(part)?.offset);
        let once = || {
            let once = self.part("once")?;
            // Only the futex version is a 32-bit word.
            (self.0.get(once.ty).size == 4).then_some(Guarded::Once { state: once.offset })
        };
        let (name, guard, path): (_, _, &[&str]) = match (module, name) {
            ("cell", "Cell") => ("Cell", Guarded::Cell, &["value", "value"]),
            ("cell", "UnsafeCell") => ("UnsafeCell", Guarded::Unsafe, &["value"]),
            ("cell", "RefCell") => (
                "RefCell",
                Guarded::RefCell {
                    borrows: offset("borrow")?,
                },
                &["value", "value"],
            ),
            ("cell", "OnceCell") => ("OnceCell", Guarded::Variant("Some"), &["inner", "value"]),
            ("cell", "LazyCell") => ("LazyCell", Guarded::Variant("Init"), &["state", "value"]),
            ("sync", "Mutex") => {
                let guard = Guarded::Mutex {
                    futex: offset("inner")?,
                    poison: offset("failed"),
                };
                ("Mutex", guard, &["data", "value"])
            }
            ("sync", "RwLock") => {
                let guard = Guarded::RwLock {
                    state: offset("state")?,
                    poison: offset("failed"),
                };
                ("RwLock", guard, &["data", "value"])
            }
            ("sync", "OnceLock") => ("OnceLock", once()?, &[]),
            ("sync", "LazyLock") => ("LazyLock", once()?, &[]),
            ("sys", "Storage") if path.contains("::eager::") => {
                return self.path(&["val", "value"]).map(Shape::Transparent);
            }
            ("sys", "Storage") => match self.path(&["state", "value", "value"]) {
                Some(state) => ("", Guarded::ThreadLocal { state }, &[]),
                None => ("", Guarded::Variant("Alive"), &["state", "value"]),
            },
            _ => return Some(Shape::Plain),
        };
        let content = match path {
            // It is inside unions and transparent wrappers, all at the start of the field.
            [] => {
                let field = self.path(&["value"]).or(self.path(&["data"]))?;
                Member {
                    offset: field.offset,
                    ty: self.0.parameter("T")?,
                }
            }
            _ => self.path(path)?,
        };
        Some(Shape::Guarded {
            name,
            guard,
            content,
        })
    }

    fn collection(self, name: &str) -> Option<Shape> {
        match name {
            "VecDeque" => Some(Shape::VecDeque {
                buffer: self.buffer()?,
                head: self.part("head")?.offset,
            }),
            "BinaryHeap" => self.part("data").map(Shape::Transparent),
            "HashMap" | "HashSet" => self.hash_table(name == "HashMap").map(Shape::HashTable),
            "BTreeMap" => self.tree(true).map(Shape::Tree),
            "BTreeSet" => {
                let map = self.part("map").filter(|map| map.offset == 0)?;
                self.within(map).tree(false).map(Shape::Tree)
            }
            "LinkedList" => {
                let head = self.part("head")?;
                let node = self.pointee(self.some(head)?)?;
                Some(Shape::LinkedList(LinkedNodes {
                    head: head.offset,
                    len: self.part("len")?.offset,
                    next: node.part("next")?.offset,
                    element: node.part("element")?,
                }))
            }
            _ => Some(Shape::Plain),
        }
    }

    fn buffer(self) -> Option<Buffer> {
        Some(Buffer {
            element: self.0.parameter("T")?,
            pointer: self.part("ptr")?.offset,
            len: self.part("len")?.offset,
            capacity: Some(self.part("cap")?.offset),
        })
    }

    /// The buffer of the `Vec` that `member` wraps.
    fn buffer_of(self, mut member: Member) -> Option<Buffer> {
        const MOST_WRAPPERS: usize = 4;
        for _ in 0..MOST_WRAPPERS {
            match self.0.get(member.ty).fields() {
                [only] => member = only.member,
                _ => break,
            }
        }
        self.within(member).buffer()
    }

    fn remaining(self, name: &'static str, end: &str) -> Option<Shape> {
        let element = self
            .0
            .parameter("T")
            .filter(|&element| self.0.get(element).size > 0)?;
        Some(Shape::Remaining {
            name,
            element,
            start: self.part("ptr")?.offset,
            end: self.part(end)?.offset,
        })
    }

    fn hash_table(self, is_map: bool) -> Option<HashTable> {
        let table = self.part("table")?;
        let raw = self.within(table);
        let bucket = self.0.get(raw.0.parameter("T")?);
        let [key, value] = bucket.fields() else {
            return None;
        };
        let offset = |part| table.offset.checked_add(raw.part(part)?.offset);
        Some(HashTable {
            control: offset("ctrl")?,
            bucket_mask: offset("bucket_mask")?,
            len: offset("items")?,
            bucket_size: bucket.size,
            key: key.member,
            value: is_map.then_some(value.member),
        })
    }

    fn tree(self, is_map: bool) -> Option<Tree> {
        let root = self.some(self.part("root")?)?;
        let pointer = self.within(root).part("node")?;
        let leaf = self.pointee(pointer)?;
        let keys = leaf.part("keys")?;
        let &Kind::Array {
            len: node_capacity, ..
        } = self.0.get(keys.ty).kind()
        else {
            return None;
        };
        let values = Member {
            offset: leaf.part("vals")?.offset,
            ty: self.0.parameter("V")?,
        };
        Some(Tree {
            root: root.offset.checked_add(pointer.offset)?,
            height: root
                .offset
                .checked_add(self.within(root).part("height")?.offset)?,
            len: self.part("length")?.offset,
            parent: leaf.part("parent")?.offset,
            parent_index: leaf.part("parent_idx")?.offset,
            node_len: leaf.part("len")?.offset,
            node_capacity,
            keys: Member {
                offset: keys.offset,
                ty: self.0.parameter("K")?,
            },
            values: is_map.then_some(values),
            // An internal node is `repr(C)`: a leaf, and then its edges.
            edges: leaf.0.size,
        })
    }

    fn range(self, name: &str) -> Option<Shape> {
        let field = |name| self.path(&[name]);
        let (start, end) = (field("start"), field("end").or(field("last")));
        let exhausted = field("exhausted").map(|flag| flag.offset);
        let known = [start.is_some(), end.is_some(), exhausted.is_some()]
            .into_iter()
            .filter(|&is| is)
            .count();
        (known == self.0.fields().len()).then_some(Shape::Range {
            start,
            end,
            is_inclusive: name.ends_with("Inclusive"),
            exhausted,
        })
    }

    fn first(self) -> Option<Shape> {
        Some(Shape::Transparent(self.0.fields().first()?.member))
    }
}
