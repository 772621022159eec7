//! Files, folders, pipes and descriptors.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use crate::support::*;

programs![
    write_then_read,
    large_read,
    read_up_to_a_hole,
    positioned,
    vectored,
    metadata,
    old_calls,
    folder_listing,
    working_folder,
    links,
    renames,
    times_and_modes,
    resize_and_sync,
    kernel_copies,
    extended_attributes,
    whole_file_locks,
    record_locks,
    memory_file,
    duplicates,
    close_everything,
    dup_over_everything,
    named_pipe,
    full_pipe,
    pipe_that_need_not_wait,
    devices,
    large_reads_beside_thread,
    direct_read_at_end,
    open_waits_for_lease,
];

unsafe fn write_then_read() {
    let data = noise(1000);
    fs::write("file", &data).unwrap();
    let back = fs::read("file").unwrap();
    assert_eq!(back, data);
    fs::remove_file("file").unwrap();
    fails(open(c"file".as_ptr(), O_RDONLY), ENOENT);
    show!(digest(&back));
}

/// One read that is larger than any buffer or scratch area of a recorder.
unsafe fn large_read() {
    let data = noise(4099).repeat(2000);
    let back = get(new_file(c"file", &data), 2 * data.len());
    assert!(back == data);
    show!(back.len(), digest(&back[back.len() - 5000..]));
}

/// The kernel fills what it can of a buffer that runs into a closed page.
unsafe fn read_up_to_a_hole() {
    let data = noise(2 * PAGE);
    let buffer = new_pages(2);
    ok(mprotect(buffer.add(PAGE), PAGE, PROT_NONE));
    assert_eq!(read(new_file(c"file", &data), buffer, 2 * PAGE), PAGE as isize);
    assert_eq!(bytes_at(buffer, PAGE), data[..PAGE]);
    show!(peek(buffer));
}

unsafe fn positioned() {
    let (fd, data) = (new_file(c"file", b""), noise(16));
    assert_eq!(pwrite(fd, data.as_ptr().cast(), 16, 5000), 16);
    let back = received(64, |buffer| pread(fd, buffer, 64, 4996));
    assert_eq!(back, [&[0; 4], &data[..]].concat());
    assert_eq!((lseek(fd, 0, SEEK_CUR), lseek(fd, 0, SEEK_END)), (0, 5016));
    show!(back);
}

/// The last buffer is filled only in part.
unsafe fn vectored() {
    let (fd, mut data) = (new_file(c"file", b""), noise(12));
    let sources = [io_vector(&mut data[..5]), io_vector(&mut data[5..])];
    assert_eq!(writev(fd, sources.as_ptr(), 2), 12);
    assert_eq!(pwritev(fd, sources.as_ptr(), 2, 12), 12);
    let readers: [&dyn Fn(*const iovec) -> isize; 3] =
        [&|to| readv(fd, to, 3), &|to| preadv(fd, to, 3, 12), &|to| preadv2(fd, to, 3, 12, 0)];
    for reader in readers {
        let (mut head, mut tail) = ([0; 8], [0; 8]);
        assert_eq!(
            reader([io_vector(&mut head), io_vector(&mut []), io_vector(&mut tail)].as_ptr()),
            12
        );
        assert_eq!([head, tail].concat(), [&data[..], &[0; 4]].concat());
        show!(head, tail);
    }
}

unsafe fn metadata() {
    let fd = new_file(c"file", b"12345");
    let plain = filled(|out| fstat(fd, out));
    let extended = filled(|out| statx(AT_FDCWD, c"file".as_ptr(), 0, STATX_ALL, out));
    assert_eq!((plain.st_size, extended.stx_size, plain.st_ino), (5, 5, extended.stx_ino));
    assert_eq!(filled(|left: *mut c_int| ioctl(fd, FIONREAD, left)), 5);
    show!(
        plain,
        extended,
        filled(|out| fstatfs(fd, out)),
        filled(|out| statfs(c".".as_ptr(), out))
    );
}

/// glibc has moved on from these calls, but musl and raw callers have not.
unsafe fn old_calls() {
    put(ok(syscall(SYS_creat, c"file".as_ptr(), 0o600)) as c_int, b"abc");
    let fd = ok(syscall(SYS_open, c"file".as_ptr(), O_RDONLY));
    let by_path = filled(|out: *mut stat| syscall(SYS_stat, c"file".as_ptr(), out));
    assert_eq!(by_path, filled(|out: *mut stat| syscall(SYS_lstat, c"file".as_ptr(), out)));
    assert_eq!(by_path, filled(|out: *mut stat| syscall(SYS_fstat, fd, out)));
    let ends = filled(|ends: *mut [c_int; 2]| syscall(SYS_pipe, ends));
    show!(by_path, ends, filled(|out: *mut rlimit| syscall(SYS_getrlimit, RLIMIT_NOFILE, out)));
}

unsafe fn folder_listing() {
    fs::create_dir_all("tree/inner").unwrap();
    for _ in 0..200 {
        fs::write(format!("tree/{:0200x}", nonce()), "").unwrap();
    }
    let names: Vec<_> =
        fs::read_dir("tree").unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names.len(), 201);
    fs::remove_dir_all("tree").unwrap();
    assert!(!fs::exists("tree").unwrap());
    show!(digest(format!("{names:?}").as_bytes()));
}

unsafe fn working_folder() {
    let (home, name) = (ok(open(c".".as_ptr(), O_DIRECTORY)), nonce().to_string());
    fs::create_dir(&name).unwrap();
    std::env::set_current_dir(&name).unwrap();
    let inside = std::env::current_dir().unwrap();
    assert!(inside.ends_with(&name));
    ok(fchdir(home));
    assert_eq!(fs::canonicalize(&name).unwrap(), inside);
    fs::remove_dir(&name).unwrap();
    show!(inside);
}

unsafe fn links() {
    let name = nonce().to_string();
    fs::write(&name, "contents").unwrap();
    symlink(&name, "soft").unwrap();
    fs::hard_link(&name, "hard").unwrap();
    assert_eq!(fs::metadata("soft").unwrap().nlink(), 2);
    let cut = received(4, |buffer| readlinkat(AT_FDCWD, c"soft".as_ptr(), buffer.cast(), 4));
    assert_eq!(cut, name.as_bytes()[..4]);
    show!(fs::read_link("soft").unwrap(), fs::symlink_metadata("soft").unwrap().ino());
}

unsafe fn renames() {
    let (first, second) = (noise(4), noise(4));
    new_file(c"a", &first);
    new_file(c"b", &second);
    let swap = |flags| renameat2(AT_FDCWD, c"a".as_ptr(), AT_FDCWD, c"b".as_ptr(), flags);
    fails(swap(RENAME_NOREPLACE), EEXIST);
    ok(swap(RENAME_EXCHANGE));
    fs::rename("a", "c").unwrap();
    assert_eq!(fs::read("c").unwrap(), second);
    show!(fs::read("b").unwrap());
}

unsafe fn times_and_modes() {
    let fd = new_file(c"file", b"");
    let stamp = timespec { tv_sec: (nonce() >> 34) as i64, tv_nsec: 0 };
    ok(futimens(fd, [stamp; 2].as_ptr()));
    ok(fchown(fd, getuid(), getgid()));
    ok(fchmod(fd, 0o644));
    fails(access(c"file".as_ptr(), X_OK), EACCES);
    fs::set_permissions("file", PermissionsExt::from_mode(0o700)).unwrap();
    ok(faccessat(AT_FDCWD, c"file".as_ptr(), X_OK, AT_EACCESS));
    let seen = fs::metadata("file").unwrap();
    assert_eq!((seen.mtime(), seen.mode() & 0o777), (stamp.tv_sec, 0o700));
    show!(seen.modified());
}

unsafe fn resize_and_sync() {
    let fd = new_file(c"file", &noise(100));
    assert_eq!(posix_fallocate(fd, 0, 9000), 0);
    assert_eq!(posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL), 0);
    ok(ftruncate(fd, 50));
    ok(truncate(c"file".as_ptr(), 10));
    ok(fsync(fd));
    ok(fdatasync(fd));
    let left = get(fd, 100);
    assert_eq!(left.len(), 10);
    show!(left);
}

/// Each of these calls also writes its offsets back.
unsafe fn kernel_copies() {
    let data = noise(24);
    let (from, to, [reader, writer]) = (new_file(c"from", &data), new_file(c"to", b""), new_pipe());
    let (mut read_at, mut write_at) = (0, 0);
    assert_eq!(copy_file_range(from, &mut read_at, to, &mut write_at, 8, 0), 8);
    assert_eq!(sendfile(writer, from, &mut read_at, 8), 8);
    assert_eq!(splice(from, &mut read_at, writer, null_mut(), 8, 0), 8);
    assert_eq!(splice(reader, null_mut(), to, &mut write_at, 16, 0), 16);
    assert_eq!((read_at, write_at), (24, 24));
    fs::copy("to", "copy").unwrap();
    assert_eq!(fs::read("copy").unwrap(), data);
    show!(get(to, 24));
}

unsafe fn extended_attributes() {
    let (fd, value) = (new_file(c"file", b""), noise(12));
    if fsetxattr(fd, c"user.note".as_ptr(), value.as_ptr().cast(), 12, 0) == -1 {
        assert_eq!(errno(), EOPNOTSUPP);
    } else {
        assert_eq!(fgetxattr(fd, c"user.note".as_ptr(), null_mut(), 0), 12);
        assert_eq!(
            received(64, |out| getxattr(c"file".as_ptr(), c"user.note".as_ptr(), out, 64)),
            value
        );
    }
    show!(value, received(256, |out| flistxattr(fd, out.cast(), 256)));
}

/// A call on a regular file can block too.
unsafe fn whole_file_locks() {
    let (held, wanted) = (new_file(c"file", b""), new_file(c"file", b""));
    ok(flock(held, LOCK_EX));
    fails(flock(wanted, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    let holder = soon(move || {
        put_word(held, nonce());
        ok(flock(held, LOCK_UN));
    });
    ok(flock(wanted, LOCK_EX));
    show!(get_word(wanted));
    holder.join().unwrap();
}

unsafe fn record_locks() {
    let (fd, [reader, writer]) = (new_file(c"file", b""), new_pipe());
    let lock = flock { l_type: F_WRLCK as i16, l_len: 10, ..zeroed() };
    ok(fcntl(fd, F_SETLK, &lock));
    let child = forked(|| {
        let mut holder = lock;
        ok(fcntl(fd, F_GETLK, &mut holder));
        assert_eq!(holder.l_pid, getppid());
        show!(holder);
        put_word(writer, 0);
        ok(fcntl(fd, F_SETLKW, &lock));
    });
    get_word(reader);
    ok(close(fd));
    reap(child);
}

unsafe fn memory_file() {
    let fd = ok(memfd_create(c"notes".as_ptr(), MFD_ALLOW_SEALING));
    let word = nonce();
    put_word(fd, word);
    ok(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK));
    assert_ne!(ok(fcntl(fd, F_GET_SEALS)) & F_SEAL_WRITE, 0);
    fails(ftruncate(fd, 0), EPERM);
    assert_eq!(peek(map(PAGE, PROT_READ, MAP_PRIVATE, fd)), word);
    show!(word);
}

/// Descriptors are handed out lowest first, and copies share their offset and status flags.
unsafe fn duplicates() {
    let fd = new_file(c"file", &noise(16));
    let copy = ok(dup(fd));
    ok(close(fd));
    assert_eq!(dup(copy), fd);
    assert_eq!(fcntl(fd, F_DUPFD_CLOEXEC, 200), 200);
    assert_eq!(fcntl(200, F_GETFD), FD_CLOEXEC);
    ok(ioctl(200, FIONCLEX));
    assert_eq!(fcntl(200, F_GETFD), 0);
    ok(fcntl(copy, F_SETFL, O_APPEND));
    assert_ne!(fcntl(200, F_GETFL) & O_APPEND, 0);
    show!(get_word(copy), get_word(200));
    assert_eq!(try_read(fd), 0);
}

/// Trap: programs close descriptors that they do not own.
unsafe fn close_everything() {
    ok(syscall(SYS_close_range, 3, u32::MAX, 0));
    for fd in 3..300 {
        fails(close(fd), EBADF);
    }
    let fd = new_file(c"file", &noise(8));
    assert_eq!(fd, 3);
    reap(forked(|| show!(get_word(fd))));
}

/// Trap: programs `dup2` over descriptors that they do not own.
unsafe fn dup_over_everything() {
    let fd = new_file(c"file", &noise(8));
    for target in fd + 1..1024 {
        assert_eq!(dup2(fd, target), target);
    }
    thread::spawn(|| show!(get_word(1023), peek(map(PAGE, PROT_READ, MAP_PRIVATE, 1000))))
        .join()
        .unwrap();
}

/// Here it is `open` that blocks.
unsafe fn named_pipe() {
    ok(mkfifo(c"fifo".as_ptr(), 0o600));
    let data = noise(8);
    let copy = data.clone();
    let writer = soon(|| fs::write("fifo", copy).unwrap());
    assert_eq!(fs::read("fifo").unwrap(), data);
    writer.join().unwrap();
    show!(data);
}

/// A blocking write returns only when all of it has gone through.
unsafe fn full_pipe() {
    let ([reader, writer], data) = (new_pipe(), noise(100_000));
    assert_eq!(fcntl(writer, F_SETPIPE_SZ, 4096), 4096);
    let (mut back, mut reads) = (Vec::new(), 0);
    thread::scope(|scope| {
        scope.spawn(|| put(writer, &data));
        while back.len() < data.len() {
            back.extend(get(reader, 3000));
            reads += 1;
        }
    });
    assert!(back == data);
    show!(reads, digest(&back));
}

/// Such calls are tried inside the process. One that fails there must leave the data as it was.
unsafe fn pipe_that_need_not_wait() {
    let (calls, [reader, writer], data) = (count(SIGPIPE, 0), new_pipe(), noise(100));
    put(writer, &data);
    fails(read(reader, null_mut(), 10), EFAULT);
    fails(write(writer, null(), 10), EFAULT);
    assert_eq!([get(reader, 60), get(reader, 60)].concat(), data);
    ok(close(reader));
    fails(write(writer, data.as_ptr().cast(), 1), EPIPE);
    assert_eq!(calls.load(SeqCst), 1);
    show!(digest(&data));
}

unsafe fn devices() {
    let device = |path: &CStr| ok(open(path.as_ptr(), O_RDWR));
    assert_eq!(get(device(c"/dev/null"), 8), []);
    let mut buffer = noise(8);
    assert_eq!(read(device(c"/dev/zero"), buffer.as_mut_ptr().cast(), 4), 4);
    assert_eq!(buffer[..4], [0; 4]);
    assert_eq!(peek(map(PAGE, READ_WRITE, MAP_PRIVATE, device(c"/dev/zero"))), 0);
    fails(write(device(c"/dev/full"), buffer.as_ptr().cast(), 1), ENOSPC);
    show!(buffer);
}

/// Neither a file nor `/dev/zero` gives less than it has.
unsafe fn large_reads_beside_thread() {
    const LENGTH: usize = 3 << 20;
    thread::spawn(|| thread::sleep(Duration::MAX));
    let (fd, mut bytes) = (new_file(c"file", &noise(8)), vec![1; LENGTH]);
    ok(ftruncate(fd, LENGTH as i64));
    assert_eq!(preadv2(fd, &io_vector(&mut bytes), 1, 0, 0), LENGTH as isize);
    assert_eq!(get(ok(open(c"/dev/zero".as_ptr(), O_RDONLY)), LENGTH).len(), LENGTH);
    show!(&bytes[..16]);
}

/// Trap: with `O_DIRECT`, the kernel fills the last block beyond the count that it returns.
unsafe fn direct_read_at_end() {
    let contents = noise(5);
    ok(fsync(new_file(c"file", &contents)));
    let reads: [&dyn Fn(c_int, *mut c_void) -> isize; 4] = [
        &|fd, buffer| read(fd, buffer, PAGE),
        &|fd, buffer| read(fd, buffer, 64 * PAGE),
        &|fd, buffer| pread(fd, buffer, PAGE, 0),
        &|fd, iov_base| readv(fd, &iovec { iov_base, iov_len: PAGE }, 1),
    ];
    for read in reads {
        let (fd, buffer) = (ok(open(c"file".as_ptr(), O_RDONLY)), new_pages(64));
        // Not every file system has it.
        let is_direct = fcntl(fd, F_SETFL, O_DIRECT) == 0;
        buffer.write_bytes(0x55, 64 * PAGE);
        assert_eq!((read(fd, buffer), bytes_at(buffer, 5)), (5, contents.clone()));
        show!(is_direct, digest(&bytes_at(buffer, PAGE)), lseek(fd, 0, SEEK_CUR));
    }
}

/// The holder of a lease is told of an `open`, which waits for it to let go.
unsafe fn open_waits_for_lease() {
    let (calls, fd) = (count(SIGIO, SA_RESTART), new_file(c"file", b""));
    ok(fcntl(fd, F_SETLEASE, F_WRLCK));
    let opener = soon(|| fs::read("file").unwrap());
    spin_until(calls, 1);
    let word = noise(8);
    put(fd, &word);
    ok(fcntl(fd, F_SETLEASE, F_UNLCK));
    assert_eq!(opener.join().unwrap(), word);
    show!(word);
}
