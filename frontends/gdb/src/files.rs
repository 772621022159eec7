//! The files that gdb fetches, and its lists of libraries and of auxiliary values.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gdbstub::common::Pid;
use gdbstub::target::TargetResult;
use gdbstub::target::ext::auxv::Auxv;
use gdbstub::target::ext::exec_file::ExecFile;
use gdbstub::target::ext::host_io::{
    FsKind, HostIo, HostIoClose, HostIoCloseOps, HostIoErrno, HostIoError, HostIoOpen,
    HostIoOpenFlags, HostIoOpenMode, HostIoOpenOps, HostIoPread, HostIoPreadOps, HostIoResult,
    HostIoSetfs, HostIoSetfsOps,
};
use gdbstub::target::ext::libraries::LibrariesSvr4;
use reprise_debugger::remote::Library;

use super::target::Debuggee;

/// Fills `buffer` with at most `len` bytes of `whole`, from `offset`. Returns how many.
pub fn copy_part(whole: &[u8], offset: u64, len: usize, buffer: &mut [u8]) -> usize {
    let rest = whole.get(offset as usize..).unwrap_or_default();
    let len = len.min(rest.len()).min(buffer.len());
    buffer[..len].copy_from_slice(&rest[..len]);
    len
}

impl HostIo for Debuggee {
    supports! {
        support_open: HostIoOpenOps<'_, Self>,
        support_close: HostIoCloseOps<'_, Self>,
        support_pread: HostIoPreadOps<'_, Self>,
        support_setfs: HostIoSetfsOps<'_, Self>,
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
        let contents = match (self.loader).read(&self.session, Path::new(OsStr::from_bytes(path))) {
            Ok(contents) => contents.ok_or(HostIoErrno::ENOENT),
            Err(_) => Err(HostIoErrno::EIO),
        };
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
        let len = len.min(buffer.len() / 2 - 32);
        Ok(copy_part(file, offset, len, buffer))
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
        let path = self.loader.program.as_os_str();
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
                r#"<library name="{name}" lm="{}" l_addr="{:#x}" l_ld="{}" lmid="{}"/>"#,
                library.link_map, library.bias, library.dynamic, library.namespace
            )
        };
        let libraries = self.loader.libraries(&self.session).into_iter();
        let list: String = libraries.map(element).collect();
        let xml = format!(r#"<library-list-svr4 version="1.0">{list}</library-list-svr4>"#);
        Ok(copy_part(xml.as_bytes(), offset, len, buffer))
    }
}
