//! The files that gdb fetches. They all come from the trace: none of this machine's is served.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use gdbstub::common::Pid;
use gdbstub::target::ext::auxv::Auxv;
use gdbstub::target::ext::exec_file::ExecFile;
use gdbstub::target::ext::host_io::{
    FsKind, HostIo, HostIoClose, HostIoCloseOps, HostIoErrno, HostIoError, HostIoOpen,
    HostIoOpenFlags, HostIoOpenMode, HostIoOpenOps, HostIoPread, HostIoPreadOps, HostIoResult,
    HostIoSetfs, HostIoSetfsOps,
};
use gdbstub::target::ext::libraries::LibrariesSvr4;
use gdbstub::target::{TargetError, TargetResult};
use reprise_debugger::remote::{Library, Region};
use reprise_debugger::types::Backing;

use super::target::Debuggee;

/// The contents behind each descriptor.
pub type OpenFiles = BTreeMap<u32, Arc<[u8]>>;

/// Fills `buffer` with at most `len` bytes of `whole`, from `offset`. Returns how many.
pub fn copy_part(whole: &[u8], offset: u64, len: usize, buffer: &mut [u8]) -> usize {
    let rest = whole.get(offset as usize..).unwrap_or_default();
    let len = len.min(rest.len()).min(buffer.len());
    buffer[..len].copy_from_slice(&rest[..len]);
    len
}

impl Debuggee {
    fn contents(&self, path: &Path) -> Result<Arc<[u8]>, HostIoErrno> {
        if path.starts_with(format!("/proc/{}", self.pid())) && path.ends_with("maps") {
            let lines = self.session().regions().map(|it| self.line_of_maps(it));
            return Ok(lines.collect::<String>().into_bytes().into());
        }
        let file = self.loader.file(self.session(), path);
        let contents = (self.session().trace()).contents(file.ok_or(HostIoErrno::ENOENT)?);
        contents.map_err(|_| HostIoErrno::EIO)
    }

    fn line_of_maps(&self, region: &Region) -> String {
        let (path, offset, sharing) = match region.backing {
            Backing::Anonymous => (None, 0, 'p'),
            Backing::File(file, offset) => (self.session().trace().file(file).ok(), offset, 'p'),
            Backing::Shared(_, offset) => (None, offset, 's'),
            Backing::CopyOnWrite(_, offset) => (None, offset, 'p'),
        };
        let right = |(bit, letter): (u64, char)| match region.protection.bits() >> bit & 1 {
            0 => '-',
            _ => letter,
        };
        format!(
            "{:x}-{:x} {}{sharing} {offset:08x} 00:00 0 {}\n",
            region.range.start.0,
            region.range.end.0,
            (0..).zip("rwx".chars()).map(right).collect::<String>(),
            path.map_or(Path::new(""), |file| &file.path).display(),
        )
    }
}

impl HostIo for Debuggee {
    fn support_open(&mut self) -> Option<HostIoOpenOps<'_, Self>> {
        Some(self)
    }

    fn support_close(&mut self) -> Option<HostIoCloseOps<'_, Self>> {
        Some(self)
    }

    fn support_pread(&mut self) -> Option<HostIoPreadOps<'_, Self>> {
        Some(self)
    }

    fn support_setfs(&mut self) -> Option<HostIoSetfsOps<'_, Self>> {
        Some(self)
    }
}

impl HostIoOpen for Debuggee {
    fn open(
        &mut self,
        path: &[u8],
        flags: HostIoOpenFlags,
        _: HostIoOpenMode,
    ) -> HostIoResult<u32, Self> {
        if flags != HostIoOpenFlags::O_RDONLY {
            return Err(HostIoError::Errno(HostIoErrno::EROFS));
        }
        let contents = self.contents(Path::new(OsStr::from_bytes(path)));
        let descriptor = self.files.last_key_value().map_or(1, |(last, _)| last + 1);
        (self.files).insert(descriptor, contents.map_err(HostIoError::Errno)?);
        Ok(descriptor)
    }
}

impl HostIoClose for Debuggee {
    fn close(&mut self, descriptor: u32) -> HostIoResult<(), Self> {
        let closed = self.files.remove(&descriptor).map(drop);
        closed.ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

impl HostIoPread for Debuggee {
    fn pread(
        &mut self,
        descriptor: u32,
        len: usize,
        offset: u64,
        buffer: &mut [u8],
    ) -> HostIoResult<usize, Self> {
        let file = self.files.get(&descriptor);
        let file = file.ok_or(HostIoError::Errno(HostIoErrno::EBADF))?;
        // Escaping may double the bytes, and gdb cuts off an answer that outgrows its packet.
        Ok(copy_part(
            file,
            offset,
            len.min(buffer.len() / 2 - 32),
            buffer,
        ))
    }
}

impl HostIoSetfs for Debuggee {
    fn setfs(&mut self, _: FsKind) -> HostIoResult<(), Self> {
        Ok(())
    }
}

impl ExecFile for Debuggee {
    fn get_exec_file(
        &self,
        _: Option<Pid>,
        offset: u64,
        len: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let program = self.session().trace().file(self.process.program);
        let path = program.map_err(|_| TargetError::NonFatal)?.path.as_os_str();
        Ok(copy_part(path.as_bytes(), offset, len, buffer))
    }
}

impl Auxv for Debuggee {
    fn get_auxv(&self, offset: u64, len: usize, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        Ok(copy_part(&self.loader.auxv(), offset, len, buffer))
    }
}

impl LibrariesSvr4 for Debuggee {
    fn get_libraries_svr4(
        &self,
        offset: u64,
        len: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let element = |library: Library| {
            let name = library.path.to_string_lossy();
            let name = (name.replace('&', "&amp;").replace('<', "&lt;")).replace('"', "&quot;");
            format!(
                r#"<library name="{name}" lm="{}" l_addr="{:#x}" l_ld="{}" lmid="0x0"/>"#,
                library.link_map, library.bias, library.dynamic
            )
        };
        let libraries = self.loader.libraries(self.session()).into_iter();
        let list: String = libraries.map(element).collect();
        let xml = format!(r#"<library-list-svr4 version="1.0">{list}</library-list-svr4>"#);
        Ok(copy_part(xml.as_bytes(), offset, len, buffer))
    }
}
