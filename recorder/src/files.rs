//! Storing the files that a program maps, each once.

use std::fs::File;
use std::path::Path;

use reprise_abi::{AddressRange, Protection, StreamId, ThreadId};
use reprise_machine::Region;
use reprise_trace::{Backing, Effect, FileId, FileKind, Mapped};

use crate::Result;
use crate::model::files::{Version, has_code, is_elf};
use crate::model::inode::Inode;
use crate::model::mapped::MappedFile;
use crate::model::objects::Object;
use crate::paging::paged_part;
use crate::recorder::Recorder;

/// What a mapping shows is stored this much at a time, so that a large one takes little of our memory.
pub const FILE_PIECE: u64 = 512 << 10;

impl Recorder<'_> {
    /// Stores what is behind a new private mapping of the file that `link` leads to, and logs that.
    pub fn map_private_file(
        &mut self,
        id: ThreadId,
        range: AddressRange,
        protection: Protection,
        link: &Path,
        offset: u64,
    ) -> Result<()> {
        let paged = (link.metadata().ok()).and_then(|it| paged_part(range, offset, link, &it));
        let stream = self.tree.threads[id].stream;
        let backing = self.store_file(stream, range, link, offset, paged.is_some())?;
        self.tree.streams[stream].changed(Effect::Map(range, protection, backing));
        if let (Backing::File(file, _), Some(paged)) = (backing, paged)
            && self.log.trace.parts(file).is_some()
        {
            self.start_paging(id, paged, file)?;
        }
        self.list_modules(stream, range)
    }

    fn store_file(
        &mut self,
        stream: StreamId,
        range: AddressRange,
        link: &Path,
        offset: u64,
        may_page: bool,
    ) -> Result<Backing> {
        let path = link.read_link().unwrap_or_default();
        let Ok(metadata) = link.metadata() else {
            return self.store_view(stream, range, &path, None);
        };
        let (version, part) = (Version::of(&metadata), offset..offset + range.len());
        let elf = metadata
            .is_file()
            .then(|| File::open(link).ok().filter(is_elf))
            .flatten();
        let file = MappedFile::new(link, &metadata, elf.is_some());
        // The debugger needs all of a binary, but nothing of a file that has only debug info.
        // It is closed here: inotify merges two closes in a row, so an open would seem an outsider's.
        let is_paged = elf.map_or(may_page, |it| may_page && !has_code(it));
        self.track_file(version.inode, file, link, part);
        if !is_paged && let Some(binary) = self.store_binary(link, &path, version)? {
            return Ok(Backing::File(binary, offset));
        }
        let key = (self.kernel.files.is_settled(version)).then_some((version, offset, range.len()));
        if let Some(&known) = key.and_then(|key| self.kernel.files.parts.get(&key)) {
            return Ok(known);
        }
        let backing = if is_paged {
            let id = self.log.trace.partial_file(&path)?;
            (self.kernel.files.mapped.sources).insert(id, (version.inode, 0));
            Backing::File(id, offset)
        } else {
            self.store_view(stream, range, &path, Some((version.inode, offset)))?
        };
        (self.kernel.files.parts).extend(key.map(|key| (key, backing)));
        Ok(backing)
    }

    /// Stores the whole of a file, if it is a binary.
    fn store_binary(
        &mut self,
        link: &Path,
        path: &Path,
        version: Version,
    ) -> Result<Option<FileId>> {
        // A linker stores to its output. That would else be read anew for each later mapping.
        let is_last_read = self.kernel.files.mapped.needs_reread(version.inode)
            && version.is_settled()
            && !self.may_store_to(version.inode);
        let binary = self.kernel.files.binary(self.log.trace, link, path)?;
        if is_last_read && binary.is_some() {
            self.kernel.files.mapped.note_reread(version.inode);
        }
        Ok(binary)
    }

    fn may_store_to(&self, inode: Inode) -> bool {
        let streams = self.tree.streams.keys();
        let mut writable = streams.flat_map(|&id| self.writable_objects(id));
        writable.any(|(object, _)| object == Object::File(inode))
    }

    /// Stores what `range` shows now. It maps the same part of the same file as `region`.
    pub fn store_again(
        &mut self,
        stream: StreamId,
        range: AddressRange,
        region: &Region,
    ) -> Result<Backing> {
        let source = match self.shown_by(region) {
            Some((Object::File(inode), offset)) => Some((inode, offset)),
            _ => None,
        };
        // The pages that the program has written are stored too, and are not the file's.
        if let Some((inode, _)) = source {
            self.kernel.files.mapped.note_change(inode);
        }
        self.store_view(stream, range, Path::new(""), source)
    }

    /// Whether a private region may show other bytes of its file than were stored.
    pub fn is_outdated(&self, region: &Region) -> bool {
        let mapped = &self.kernel.files.mapped;
        region.is_private_file()
            && !matches!(self.shown_by(region), Some((Object::File(it), _)) if !mapped.has_changed(it))
    }

    /// Stores what a private mapping shows now, as a file of its own. `source` is the file that it
    /// maps, and the offset.
    pub fn store_view(
        &mut self,
        stream: StreamId,
        range: AddressRange,
        path: &Path,
        source: Option<(Inode, u64)>,
    ) -> Result<Backing> {
        let stream = &self.tree.streams[stream];
        let pieces = range.pieces(FILE_PIECE).map(|it| stream.contents(it));
        let pieces = pieces.take_while(|piece| !piece.is_empty());
        let id = self
            .log
            .trace
            .file_in_pieces(FileKind::Data, path, pieces)?;
        (self.kernel.files.mapped.sources).extend(source.map(|it| (id, it)));
        Ok(Backing::File(id, 0))
    }

    /// Lists the code of binaries in `range`, for the debugger to find its debug info by.
    pub fn list_modules(&mut self, id: StreamId, range: AddressRange) -> Result<()> {
        let stream = &mut self.tree.streams[id];
        for region in stream.machine.space().within(range) {
            let Backing::File(file, offset) = region.backing else {
                continue;
            };
            let range = region.range;
            let module = Mapped {
                file,
                range,
                offset,
            };
            if region.protection.executable()
                && self.kernel.files.binaries.contains_key(&file)
                && !stream.inherited.modules.contains(&module)
            {
                stream.inherited.modules.push(module);
                self.kernel.files.executed.insert(file);
                self.log.trace.module(id, module)?;
            }
        }
        Ok(())
    }
}
