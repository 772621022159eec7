//! What inotify says of the mapped files. Unlike their times, it cannot be put back.

use std::cell::OnceCell;
use std::path::Path;

use nix::sys::inotify::{AddWatchFlags as Mask, InitFlags, Inotify, WatchDescriptor};
use rustc_hash::FxHashMap;

use crate::model::inode::Inode;

struct Watch {
    inode: Inode,
    /// How many times it has been opened without our knowledge, and may yet be stored to.
    outside_opens: u32,
    /// How many times the program has opened it for writing, and not closed it again.
    own: u32,
}

#[derive(Default)]
pub struct Watches {
    /// `None` if the system has no instance to spare.
    inotify: OnceCell<Option<Inotify>>,
    by_inode: FxHashMap<Inode, WatchDescriptor>,
    by_descriptor: FxHashMap<WatchDescriptor, Watch>,
    has_new_open: bool,
}

impl Watches {
    /// Watches the file that `path` leads to, if the system lets us.
    pub fn add(&mut self, inode: Inode, path: &Path, is_data: bool) {
        let start = || Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
        let events = match is_data {
            true => Mask::IN_MODIFY | Mask::IN_OPEN | Mask::IN_CLOSE | Mask::IN_ATTRIB,
            // Every process of the machine opens the C library.
            false => Mask::IN_MODIFY,
        };
        if let Some(inotify) = self.inotify.get_or_init(start)
            && let Ok(descriptor) = inotify.add_watch(path, events)
        {
            let watch = Watch {
                inode,
                outside_opens: 0,
                own: 0,
            };
            self.by_inode.insert(inode, descriptor);
            self.by_descriptor.insert(descriptor, watch);
        }
    }

    pub fn has(&self, inode: Inode) -> bool {
        self.by_inode.contains_key(&inode)
    }

    pub fn remove(&mut self, inode: Inode) {
        if let (Some(descriptor), Some(Some(inotify))) =
            (self.by_inode.remove(&inode), self.inotify.get())
        {
            self.by_descriptor.remove(&descriptor);
            // It is gone already if its file is.
            let _ = inotify.rm_watch(descriptor);
        }
    }

    /// Whether an outsider has opened a file since the last call, and still has it open.
    pub fn take_new_open(&mut self) -> bool {
        let mut watches = self.by_descriptor.values();
        std::mem::take(&mut self.has_new_open) && watches.any(|it| it.outside_opens > 0)
    }

    /// The files that outsiders have written since the last call. What has happened to `own` is the
    /// program's doing.
    pub fn written(&mut self, own: Option<Inode>) -> Vec<Inode> {
        let mut written = Vec::new();
        let Some(Some(inotify)) = self.inotify.get() else {
            return written;
        };
        for event in std::iter::from_fn(|| inotify.read_events().ok()).flatten() {
            let Some(watch) = self.by_descriptor.get_mut(&event.wd) else {
                continue;
            };
            let (has, is_own) = (|mask| event.mask.intersects(mask), own == Some(watch.inode));
            if has(Mask::IN_OPEN) && is_own {
                watch.own += 1;
            } else if has(Mask::IN_OPEN) {
                watch.outside_opens += 1;
                self.has_new_open = true;
            } else if has(Mask::IN_CLOSE_WRITE) && watch.own > 0 {
                watch.own -= 1;
            } else if has(Mask::IN_MODIFY | Mask::IN_CLOSE | Mask::IN_ATTRIB) && !is_own {
                // Stores to a mapping leave no event but the close. `touch` opens for writing too,
                // but first gives itself away by changing the attributes.
                if has(Mask::IN_MODIFY) || has(Mask::IN_CLOSE_WRITE) && watch.outside_opens > 0 {
                    written.push(watch.inode);
                }
                watch.outside_opens = watch.outside_opens.saturating_sub(1);
            } else if has(Mask::IN_IGNORED) {
                // The file is gone, and its number may go to another.
                self.by_inode.remove(&watch.inode);
                self.by_descriptor.remove(&event.wd);
            }
        }
        written.dedup();
        written
    }
}
