//! Large mapped files, which a recorder stores only as far as they are reached.

use crate::support::*;

programs![
    copies_run_into_new_pages,
    calls_read_new_pages,
    calls_write_new_pages,
    calls_follow_pointers,
    read_by_another_process,
    touched_with_faults_blocked,
    touched_by_threads_in_turn,
    real_faults_remain,
    code_in_a_large_file,
    locked_and_populated,
    views_agree_at_random,
    one_huge_read,
];

const MB: usize = 1 << 20;
const LEN: usize = 12 * MB;

/// A sparse file with a page of noise on each side of every megabyte's start.
unsafe fn large_file() -> c_int {
    let fd = new_file(c"file", b"");
    ok(ftruncate(fd, LEN as i64));
    for start in (MB..LEN).step_by(MB) {
        write_at(fd, start - PAGE, &noise(2 * PAGE));
    }
    fd
}

unsafe fn write_at(fd: c_int, offset: usize, bytes: &[u8]) {
    assert_eq!(pwrite(fd, bytes.as_ptr().cast(), bytes.len(), offset as i64), bytes.len() as isize);
}

unsafe fn read_at(fd: c_int, offset: usize, length: usize) -> Vec<u8> {
    received(length, |buffer| pread(fd, buffer, length, offset as i64))
}

/// Trap: a string instruction is half done when it comes to a new page.
unsafe fn copies_run_into_new_pages() {
    let fd = large_file();
    for kind in [MAP_PRIVATE, MAP_SHARED] {
        let (view, mut copy) = (map(LEN, READ_WRITE, kind, fd), vec![0_u8; 3 * MB]);
        asm!("rep movsb", inout("rsi") view.add(MB - 99) => _, inout("rdi") copy.as_mut_ptr() => _, inout("rcx") copy.len() => _);
        assert!(copy == read_at(fd, MB - 99, copy.len()));
        asm!("rep stosb", in("al") 7_u8, inout("rdi") view.add(5 * MB - 99) => _, inout("rcx") MB => _);
        show!(digest(&copy), digest(&bytes_at(view.add(6 * MB - PAGE), 2 * PAGE)));
    }
}

/// Trap: the kernel reads pages that the program never has.
unsafe fn calls_read_new_pages() {
    let (fd, copy) = (large_file(), new_file(c"copy", b""));
    write_at(fd, 8 * MB, b"file\0");
    write_at(fd, 9 * MB - 4, b"straight from the file\n");
    let view = map(LEN, PROT_READ, MAP_PRIVATE, fd);
    show!(peek(view.add(MB - 8)));
    assert_eq!(write(copy, view.add(MB - 8), MB), MB as isize);
    let parts = [3, 4].map(|it| iovec { iov_base: view.add(it * MB - 8), iov_len: 16 });
    assert_eq!(writev(copy, parts.as_ptr(), 2), 32);
    assert!(read_at(copy, 0, MB) == read_at(fd, MB - 8, MB));
    assert_eq!(read_at(copy, MB + 16, 16), read_at(fd, 4 * MB - 8, 16));
    ok(open(view.add(8 * MB).cast(), O_RDONLY));
    assert_eq!(write(1, view.add(9 * MB - 4), 23), 23);
}

unsafe fn calls_write_new_pages() {
    let (fd, data) = (large_file(), noise(100));
    let (source, [near, far]) =
        (new_file(c"source", &data), new_socket_pair(SOCK_DGRAM | SOCK_NONBLOCK));
    for kind in [MAP_PRIVATE, MAP_SHARED] {
        let view = map(LEN, READ_WRITE, kind, fd);
        assert_eq!(pread(source, view.add(MB - 50), 100, 0), 100);
        put(near, &data);
        assert_eq!(recv(far, view.add(2 * MB - 50), 100, 0), 100);
        put(near, &data);
        assert_eq!(readv(far, &iovec { iov_base: view.add(3 * MB - 50), iov_len: 100 }, 1), 100);
        assert_eq!([1, 2, 3].map(|it| bytes_at(view.add(it * MB - 50), 100)), [&data[..]; 3]);
        ok(fstat(source, view.add(4 * MB).cast()));
        ok(clock_gettime(CLOCK_MONOTONIC, view.add(5 * MB).cast()));
        show!([3, 4, 5].map(|it| digest(&bytes_at(view.add(it * MB - PAGE), 2 * PAGE))));
    }
}

/// Trap: only a pointer in a list leads to the mapping.
unsafe fn calls_follow_pointers() {
    let fd = large_file();
    write_at(fd, 7 * MB, b"an argument from the file\0");
    let view = map(LEN, PROT_READ, MAP_SHARED, fd);
    reap(forked(|| {
        let arguments = [c"echo".as_ptr(), view.add(7 * MB).cast(), null()];
        ok(execvp(arguments[0], arguments.as_ptr()));
    }));
    fails(write(fd, null(), 1), EFAULT);
}

unsafe fn read_by_another_process() {
    let (fd, [from, to]) = (large_file(), new_pipe());
    let view = map(LEN, PROT_READ, MAP_PRIVATE, fd);
    let child = forked(|| _ = get_word(from));
    let (mut copy, remote) = (vec![0; 64], iovec { iov_base: view.add(MB - 32), iov_len: 64 });
    assert_eq!(process_vm_readv(child, &io_vector(&mut copy), 1, &remote, 1, 0), 64);
    assert_eq!(copy, read_at(fd, MB - 32, 64));
    put_word(to, 0);
    reap(child);
    show!(digest(&copy));
}

/// Trap: a fault unblocks its signal, and erases the handler.
unsafe fn touched_with_faults_blocked() {
    let view = map(LEN, PROT_READ, MAP_PRIVATE, large_file());
    let caught = count(SIGSEGV, 0);
    let handler = disposition(SIGSEGV);
    mask(SIG_BLOCK, &[SIGSEGV]);
    show!(peek(view.add(MB)));
    ok(raise(SIGSEGV));
    assert!(is_blocked(SIGSEGV) && disposition(SIGSEGV) == handler && caught.load(SeqCst) == 0);
    show!(peek(view.add(3 * MB)));
    mask(SIG_UNBLOCK, &[SIGSEGV]);
    assert_eq!(caught.load(SeqCst), 1);
    signal(SIGSEGV, SIG_IGN);
    show!(peek(view.add(2 * MB)));
    assert_eq!(disposition(SIGSEGV), SIG_IGN);
}

/// Trap: a thread may be on another's kernel thread when it faults.
unsafe fn touched_by_threads_in_turn() {
    let view = map(LEN, READ_WRITE, MAP_SHARED, large_file()) as usize;
    show!(in_parallel(3, |_| {
        let words = (0..LEN).step_by(MB / 8).map(|offset| {
            thread::yield_now();
            word_at((view + offset) as *mut c_void).fetch_add(1, SeqCst)
        });
        words.fold(0, u64::wrapping_add)
    }));
}

unsafe fn real_faults_remain() {
    unsafe extern "C" fn allow(_: c_int, info: &siginfo_t, _: &mut ucontext_t) {
        put(1, b"fault\n");
        ok(mprotect(info.si_addr().map_addr(|it| it / PAGE * PAGE), PAGE, READ_WRITE));
    }
    let fd = large_file();
    let view = map(LEN, PROT_READ, MAP_PRIVATE, fd);
    handle(SIGSEGV, 0, allow);
    show!(scribble(view.add(MB)));
    ok(mprotect(view, LEN, PROT_NONE));
    show!(peek(view.add(2 * MB)), peek(view.add(MB)));
    ok(mprotect(view, LEN, PROT_READ));
    ok(ftruncate(fd, (LEN - MB / 2) as i64));
    let child = forked(|| {
        signal(SIGBUS, SIG_DFL);
        show!(peek(view.add(3 * MB)));
        peek(view.add(LEN - 8));
    });
    assert_eq!(WTERMSIG(status_of(child, 0)), SIGBUS);
}

unsafe fn code_in_a_large_file() {
    let (fd, word) = (large_file(), nonce());
    write_at(fd, 2 * MB - 5, &[&[0x48, 0xb8], &word.to_le_bytes()[..], &[0xc3]].concat());
    let views = [READ_EXECUTE, PROT_READ].map(|rights| map(LEN, rights, MAP_PRIVATE, fd));
    ok(mprotect(views[1].add(MB), 2 * MB, READ_EXECUTE));
    for view in views {
        let function: extern "C" fn() -> u64 = transmute(view.add(2 * MB - 5));
        assert_eq!(function(), word);
    }
    show!(word);
}

unsafe fn locked_and_populated() {
    let view = map(LEN, READ_WRITE, MAP_SHARED, large_file());
    ok(mlock(view.add(MB - PAGE), 2 * PAGE));
    // Older kernels know no such advice, even for an empty range.
    if madvise(view, 0, MADV_POPULATE_READ) == 0 {
        ok(madvise(view.add(2 * MB), MB, MADV_POPULATE_READ));
    }
    ok(msync(view, LEN, MS_ASYNC));
    show!(peek(view.add(MB)), peek(view.add(2 * MB)));
}

/// Whatever changes the file, in whichever process, all its mappings show the same.
unsafe fn views_agree_at_random() {
    let (fd, mut state) = (large_file(), second_stage().unwrap_or(13));
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    };
    let mut private = map(LEN, PROT_READ, MAP_PRIVATE, fd);
    let mut views = [(); 2].map(|()| map(LEN, PROT_READ, MAP_SHARED, fd));
    let store = |view: *mut c_void, offset| {
        ok(mprotect(view, LEN, READ_WRITE));
        scribble(view.add(offset));
    };
    for round in 0..60 {
        let (offset, view) = (below(LEN / MB) * MB + below(3) * MB / 4, &mut views[below(2)]);
        match below(9) {
            0 => write_at(fd, offset, &noise(8)),
            1 => reap(forked(|| store(*view, offset))),
            2 => reap(forked(|| store(map(LEN, PROT_READ, MAP_SHARED, fd), offset))),
            3 if round > 30 => store(*view, offset),
            4 => *view = map_at(*view, LEN, PROT_READ, MAP_SHARED | MAP_FIXED, fd),
            5 => {
                let (place, moves) = (new_pages(LEN / PAGE), MREMAP_MAYMOVE | MREMAP_FIXED);
                *view = ok(mremap(*view, LEN, LEN, moves, place) as isize) as *mut c_void;
            }
            6 => _ = ok(madvise(private.add(offset), PAGE, MADV_DONTNEED)),
            7 => _ = fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset as i64, 8),
            _ => {
                ok(munmap(private, LEN));
                private = map(LEN, PROT_READ, MAP_PRIVATE, fd);
            }
        }
        for offset in [offset, below(LEN / MB) * MB] {
            let word = peek([private, views[0], views[1]][below(3)].add(offset));
            assert_eq!(read_at(fd, offset, 8), word.to_le_bytes());
            show!(word);
        }
    }
}

unsafe fn one_huge_read() {
    let bytes = read_at(large_file(), 99, 5 * MB + 1);
    show!(bytes.len(), digest(&bytes[4 * MB..]));
}
