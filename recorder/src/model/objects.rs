//! The memory objects that several streams may map.

use std::fs::File;
use std::ops::Range;
use std::rc::Rc;

use reprise_machine::Region;
use reprise_trace::{Backing, SharedId};
use rustc_hash::FxHashMap;

use crate::model::inode::Inode;

/// All the offsets of an object.
pub const WHOLE: Range<u64> = 0..u64::MAX;

/// Memory that several streams may map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    Anonymous(SharedId),
    File(Inode),
}

/// What each number in the trace stands for. A file gets a new one whenever it is mapped afresh.
#[derive(Default)]
pub struct Objects {
    pub by_id: Vec<Object>,
    /// The files behind the large anonymous ones, which know the pages that have been touched.
    pub sparse_files: FxHashMap<Object, Rc<File>>,
}

impl Objects {
    /// The object that a shared region shows, with its number and the offset.
    pub fn behind(&self, region: &Region) -> Option<(Object, SharedId, u64)> {
        match region.backing {
            Backing::Shared(id, offset) => Some((self.by_id[id.0 as usize], id, offset)),
            _ => None,
        }
    }

    pub fn add(&mut self, file: Option<Inode>) -> SharedId {
        let id = SharedId(self.by_id.len() as u32);
        let object = file.map_or(Object::Anonymous(id), Object::File);
        self.by_id.push(object);
        id
    }
}
