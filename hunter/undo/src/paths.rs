//! Resolves a path as the kernel would for another process. See path_resolution(7).

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// Where `name` leads thread `tid` from its descriptor `folder`. The last part need not exist.
/// An open file that has no name any more is given by its link in `/proc`.
pub fn resolve(tid: u32, folder: i32, name: &[u8], follows_last: bool) -> io::Result<PathBuf> {
    let thread = PathBuf::from(format!("/proc/{tid}"));
    let root = fs::read_link(thread.join("root"))?;
    let mut path = match folder {
        _ if name.starts_with(b"/") => root.clone(),
        libc::AT_FDCWD => open_file(&thread.join("cwd"))?,
        _ => open_file(&thread.join(format!("fd/{folder}")))
            .map_err(|_| io::Error::from_raw_os_error(libc::EBADF))?,
    };
    let (mut rest, mut links) = (parts_backward(name), 0);
    while let Some(part) = rest.pop() {
        match part.as_bytes() {
            b"." => {}
            b".." if path == root => {}
            b".." => drop(path.pop()),
            b"self" | b"thread-self" if path == Path::new("/proc") => path = thread.clone(),
            _ => path.push(part),
        }
        if rest.is_empty() && !follows_last {
            break;
        }
        match path.symlink_metadata() {
            Err(error) if !rest.is_empty() => return Err(error),
            Ok(found) if found.is_symlink() && path.starts_with("/proc") => {
                path = open_file(&path)?;
            }
            Ok(found) if found.is_symlink() => {
                links += 1;
                if links > MOST_LINKS {
                    return Err(io::Error::from_raw_os_error(libc::ELOOP));
                }
                let target = fs::read_link(&path)?;
                rest.extend(parts_backward(target.as_os_str().as_bytes()));
                path.pop();
                if target.is_absolute() {
                    path = root.clone();
                }
            }
            Ok(found) if !found.is_dir() && !rest.is_empty() => {
                return Err(io::Error::from_raw_os_error(libc::ENOTDIR));
            }
            _ => {}
        }
    }
    Ok(path)
}

/// Whether `path` is one of the kernel's own, where there is nothing to put back.
pub fn is_virtual(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/sys")
}

/// The path of the file behind a link in `/proc`, or if it has none, the link itself.
fn open_file(link: &Path) -> io::Result<PathBuf> {
    let target = fs::read_link(link)?;
    let id = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let is_named = target.is_absolute() && id(&target).is_some_and(|it| Some(it) == id(link));
    Ok(if is_named { target } else { link.into() })
}

fn parts_backward(path: &[u8]) -> Vec<OsString> {
    let parts = path.rsplit(|&byte| byte == b'/');
    (parts.filter(|part| !part.is_empty()))
        .map(|part| OsStr::from_bytes(part).into())
        .collect()
}
