//! Files, pipes and terminals.

use std::fs::{self, File};
use std::io::{self, Write};

use reprise_abi::syscall::Call;
use reprise_abi::syscall::Sysno::*;

use crate::bench::*;

const HERE: u64 = libc::AT_FDCWD as u64;

fn file_with(contents: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(contents).unwrap();
    file
}

#[test]
fn a_read_reports_only_what_arrived() {
    each_way_alike(|b| {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"hello").unwrap();
        let buffer = b.room(100);
        assert_eq!(b.call(read, [fd(&reader), buffer, 100]), 5);
        assert_eq!((b.reported, load(buffer, 5)), (5, b"hello".to_vec()));
        assert_eq!(b.call(read, [fd(&writer), buffer, 9]), error(libc::EBADF));
        assert_eq!(b.reported, 0);
    });
}

#[test]
fn any_vector_reads_the_right_bytes_with_any_amount_of_scratch() {
    let contents: Vec<u8> = (0..9000).map(|i| (i % 251) as u8).collect();
    let file = file_with(&contents);
    for seed in 0..200 {
        each_way(|b| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut parts = Vec::new();
            for _ in 0..random.usize(1..8) {
                let len = random.choice([0, 1, 7, 300, 512, 4096, 5000]).unwrap();
                parts.push([b.room(len), len]);
            }
            let offset = random.usize(..contents.len());
            b.scratch_limit = random.u64(4300..12000);
            let vector = b.words(parts.as_flattened());
            let args = [fd(&file), vector, parts.len() as u64, offset as u64];
            let count = b.call(preadv, args) as usize;

            let got: Vec<u8> = parts.iter().flat_map(|&[at, len]| load(at, len)).collect();
            assert_eq!(got[..count], contents[offset..][..count], "seed {seed}");
            assert_eq!((b.reported, count == 0), (count, got.is_empty()));
        });
    }
}

#[test]
fn short_scratch_makes_a_short_read_but_never_an_empty_one() {
    let file = file_with(&[7; 1000]);
    let mut b = Bench::new();
    let buffer = b.room(1000);
    b.scratch_limit = 107;
    assert_eq!(b.call(pread64, [fd(&file), buffer, 1000, 0]), 100);
    (b.scratch_limit, b.in_place) = (0, true);
    assert_eq!(b.call(pread64, [fd(&file), buffer, 1000, 0]), 1000);
}

#[test]
fn a_buffer_fit_for_direct_io_stays_so() {
    let mut b = Bench::new();
    let buffer = b.room(16384);
    b.scratch_limit = 15000;
    let [_, moved, len, ..] = b.plan(Call::new(read, [0, buffer, 16384])).call().args;
    assert_ne!(moved, buffer);
    assert_eq!((moved % 4096, len), (0, 8192));
}

#[test]
fn bad_pointers_reach_the_kernel() {
    let file = file_with(&[7; 100]);
    each_way_alike(|b| {
        b.in_place = true;
        let fault = error(libc::EFAULT);
        for bad in [0, b.hole(), u64::MAX - 3] {
            assert_eq!(b.call(pread64, [fd(&file), bad, 50, 0]), fault);
            assert_eq!(b.call(preadv, [fd(&file), bad, 1, 0]), fault);
            let vector = b.words(&[bad, 50]);
            assert_eq!(b.call(preadv, [fd(&file), vector, 1, 0]), fault);
            assert_eq!(b.call(fstat, [fd(&file), bad]), fault);
            assert_eq!(b.reported, 0);
        }
        assert_eq!(b.call(statx, [0; 5]), fault);
        // These write up to the hole before they fail or stop.
        assert_eq!(b.call(uname, [b.hole() - 200]), fault);
        assert!(b.call(pread64, [fd(&file), b.hole() - 64, 100, 0]) > 0);
    });
}

#[test]
fn files_and_folders() {
    let folder = tempfile::tempdir().unwrap();
    let link_path = folder.path().join("link");
    std::os::unix::fs::symlink("target", &link_path).unwrap();
    fs::write(folder.path().join("target"), "text").unwrap();
    each_way_alike(|b| {
        let path = b.text(link_path.to_str().unwrap());
        assert_eq!(b.query(readlink, [path, OUT, 512]), 6);
        assert_eq!(b.query(readlinkat, [HERE, path, OUT, 3]), 3);
        b.query(getcwd, [OUT, 512]);
        for list in [getdents, getdents64] {
            let open_folder = File::open(&folder).unwrap();
            b.query(list, [fd(&open_folder), OUT, 512]);
        }
        b.query(stat, [path, OUT]);
        b.query(newfstatat, [HERE, path, OUT, 0]);
        b.query(statx, [HERE, path, 0, 0xfff, OUT]);
    });
    each_way(|b| {
        let (path, file) = (b.text("/"), file_with(b"text"));
        b.query(lstat, [path, OUT]);
        b.query(fstat, [fd(&file), OUT]);
        b.query(statfs, [path, OUT]);
        b.query(fstatfs, [fd(&file), OUT]);
        // File systems differ in which of these they support.
        let (map, out) = (b.room(200), b.room(200));
        b.store(
            map,
            &[[0; 8], [0x7f; 8], [0; 8], 2u64.to_le_bytes()].concat(),
        );
        b.call(ioctl, [fd(&file), 0xc020_660b, map]);
        b.call(ioctl, [fd(&file), libc::FS_IOC_GETFLAGS, out]);
        b.call(ioctl, [fd(&file), 0x801c_581f, out]);
        let name = b.text("user.colour");
        if b.call(fsetxattr, [fd(&file), name, name, 4, 0]) == 0 {
            assert_eq!(b.query(fgetxattr, [fd(&file), name, OUT, 512]), 4);
            b.query(flistxattr, [fd(&file), OUT, 512]);
            assert_eq!(b.call(fgetxattr, [fd(&file), name, out, 0]), 4);
            assert_eq!(b.reported, 0);
        }
    });
}

#[test]
fn offsets_of_the_splice_family() {
    each_way_alike(|b| {
        let (from, to) = (file_with(b"0123456789"), file_with(b""));
        let (reader, writer) = io::pipe().unwrap();
        let (source, target) = (b.words(&[1]), b.words(&[0]));
        b.fills(sendfile, [fd(&writer), fd(&from), source, 2]);
        b.fills(splice, [fd(&from), source, fd(&writer), 0, 2, 0]);
        b.fills(splice, [fd(&reader), 0, fd(&to), target, 1, 0]);
        b.fills(copy_file_range, [fd(&from), source, fd(&to), target, 3, 0]);
        assert_eq!((word(source), word(target)), (8, 4));

        let buffer = b.room(10);
        let vector = b.words(&[buffer, 10]);
        b.in_place = true;
        assert_eq!(b.fills(vmsplice, [fd(&reader), vector, 1, 0]), 3);
        b.in_place = false;
    });
}

#[test]
fn locks() {
    each_way_alike(|b| {
        let file = file_with(b"");
        for request in [libc::F_GETLK, libc::F_OFD_GETLK] {
            let lock = b.words(&[libc::F_WRLCK as u64, 0, 0, 0]);
            b.fills(fcntl, [fd(&file), request as u64, lock]);
            assert_eq!(int(lock), libc::F_UNLCK as u32);
        }
    });
}

#[test]
fn terminals() {
    use libc::{FIONREAD, TCGETA, TCGETS, TCGETS2, TIOCGETD, TIOCGPTLCK, TIOCGWINSZ, TIOCOUTQ};
    let flags = (libc::O_RDWR | libc::O_NOCTTY) as u64;
    let master = own(raw(open, [c"/dev/ptmx".as_ptr() as u64, flags]));
    each_way_alike(|b| {
        let unlock = b.words(&[0]);
        assert_eq!(b.call(ioctl, [fd(&master), libc::TIOCSPTLCK, unlock]), 0);
        let terminal = own(b.call(ioctl, [fd(&master), libc::TIOCGPTPEER, flags]));
        for request in [libc::TIOCGPTN, TIOCGPTLCK, libc::TIOCGPGRP] {
            b.query(ioctl, [fd(&master), request, OUT]);
        }
        for request in [TCGETS, TCGETS2, TCGETA, TIOCGWINSZ, TIOCGETD] {
            b.query(ioctl, [fd(&terminal), request, OUT]);
        }
        for request in [FIONREAD, TIOCOUTQ] {
            b.query(ioctl, [fd(&terminal), request, OUT]);
        }
    });
}
