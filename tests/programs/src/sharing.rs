//! Memory that is shared with a file or with another process.

use crate::support::*;

programs![
    shared_file_stores,
    shared_file_sees_writes,
    shared_file_truncated,
    shared_file_mapped_twice,
    shared_file_written_by_child,
    shared_with_child,
    shared_and_barely_touched,
    large_file_sees_all_writes,
    shared_counter_race,
    shared_after_exec,
    shared_futex,
    private_after_fork,
    system_v_segment,
    private_file_sees_writes,
    private_file_keeps_own_pages,
    private_file_grows,
    private_file_truncated,
    private_file_emptied_by_name,
    private_file_punched,
    private_file_spliced,
    private_file_discarded,
    private_file_moved,
    private_file_written_by_child,
    private_file_stored_to_by_child,
    private_file_beside_shared,
    private_code_rewritten,
    binary_stored_to_between_mappings,
];

unsafe fn shared_file_stores() {
    let fd = new_file(c"file", &[0; PAGE]);
    let page = map(PAGE, READ_WRITE, MAP_SHARED, fd);
    let word = scribble(page);
    ok(msync(page, PAGE, MS_SYNC));
    ok(munmap(page, PAGE));
    assert_eq!((get_word(fd), peek(map(PAGE, PROT_READ, MAP_SHARED, fd))), (word, word));
    show!(word);
}

/// Trap: `write` changes what a shared mapping shows, through any descriptor of the file.
unsafe fn shared_file_sees_writes() {
    let (fd, other) = (new_file(c"file", b""), new_file(c"file", &[0; PAGE]));
    let page = map(PAGE, PROT_READ, MAP_SHARED, fd);
    let mut data = noise(32);
    put(fd, &data[..8]);
    assert_eq!(pwrite(other, data[8..].as_ptr().cast(), 8, 8), 8);
    assert_eq!(pwritev(other, &io_vector(&mut data[16..24]), 1, 16), 8);
    assert_eq!(copy_file_range(new_file(c"source", &data), &mut 24, fd, &mut 24, 8, 0), 8);
    assert_eq!(bytes_at(page, 32), data);
    show!(peek(page));
}

/// Trap: `ftruncate` changes what a shared mapping shows.
unsafe fn shared_file_truncated() {
    let fd = new_file(c"file", &noise(2 * PAGE));
    let base = map(3 * PAGE, READ_WRITE, MAP_SHARED, fd);
    let kept = peek(base);
    ok(ftruncate(fd, 8));
    ok(ftruncate(fd, 3 * PAGE as i64));
    assert_eq!([0, 8, PAGE, 2 * PAGE].map(|offset| peek(base.add(offset))), [kept, 0, 0, 0]);
    show!(kept, scribble(base.add(2 * PAGE)));
}

/// A ring buffer: two addresses for one page, with no call between the store and the load.
unsafe fn shared_file_mapped_twice() {
    let fd = ok(memfd_create(c"ring".as_ptr(), 0));
    ok(ftruncate(fd, PAGE as i64));
    let base = new_pages(2);
    let [low, high] =
        [0, PAGE].map(|at| map_at(base.add(at), PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, fd));
    assert_eq!(scribble(low), peek(high));
    assert_eq!(scribble(high), peek(low));
    show!(peek(low));
}

/// Trap: the process that writes the file need not be the one that maps it.
unsafe fn shared_file_written_by_child() {
    let (fd, word, [reader, writer]) = (new_file(c"file", &[0; PAGE]), nonce(), new_pipe());
    let child = forked(|| put_word(fd, get_word(reader)));
    let page = map(PAGE, PROT_READ, MAP_SHARED, fd);
    assert_eq!(peek(page), 0);
    put_word(writer, word);
    reap(child);
    assert_eq!(peek(page), word);
    show!(word);
}

/// Trap: `fork` does not snapshot shared memory. The two take turns without a system call.
unsafe fn shared_with_child() {
    let turn = word_at(map(PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1));
    let play = |turns: [u64; 2]| {
        turns.map(|mine| {
            let rounds = spin_until(turn, mine);
            assert_eq!(turn.swap(mine + 1, SeqCst), mine);
            rounds
        })
    };
    let child = forked(|| show!(play([1, 3])));
    let rounds = play([0, 2]);
    reap(child);
    show!(rounds);
}

/// Trap: to copy all of it would take minutes, and more memory than there is.
unsafe fn shared_and_barely_touched() {
    const LEN: usize = 64 << 30;
    let memory = map(LEN, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    let (early, late) = (memory.add(LEN / 2), memory.add(LEN - 8));
    let first = scribble(early);
    for round in 1..4 {
        reap(forked(|| {
            assert_eq!(peek(early), first);
            for place in [memory.add(round * PAGE), early.add(round * PAGE), late] {
                scribble(place);
            }
        }));
        show!(peek(memory.add(round * PAGE)), peek(early.add(round * PAGE)), peek(late));
    }
    reap(forked(|| _ = ok(madvise(early, 2 * PAGE, MADV_REMOVE))));
    assert_eq!((peek(early), peek(early.add(PAGE))), (0, 0));
    show!(peek(early), peek(early.add(2 * PAGE)));
}

/// Only what a call can reach is looked at again.
unsafe fn large_file_sees_all_writes() {
    const LEN: usize = 3 << 19;
    let fd = new_file(c"file", &noise(LEN - 100));
    let views = [MAP_SHARED, MAP_PRIVATE].map(|kind| map(2 * LEN, PROT_READ, kind, fd));
    let look = |len: usize| {
        let file = digest(&fs::read("file").unwrap()[..len]);
        assert_eq!(views.map(|view| digest(&bytes_at(view, len))), [file; 2]);
        show!(file);
    };
    let (mut head, mut tail) = (noise(5000), noise(9000));
    let parts = [io_vector(&mut head), io_vector(&mut tail)];
    ok(pwritev(fd, parts.as_ptr(), 2, 70_000));
    ok(lseek(fd, 600_000, SEEK_SET));
    ok(writev(fd, parts.as_ptr(), 2));
    ok(pwritev2(fd, parts.as_ptr(), 2, -1, 0));
    ok(pwritev2(fd, parts.as_ptr(), 2, 0, RWF_APPEND));
    look(LEN + 10_000);
    ok(ftruncate(fd, 610_000));
    show!(views.map(|view| peek(view.add(610_000))));
    ok(ftruncate(fd, LEN as i64));
    look(LEN);
}

unsafe fn shared_counter_race() {
    let counter = word_at(map(PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1));
    let add = || (0..50_000).map(|_| counter.fetch_add(1, SeqCst)).sum::<u64>();
    let children = [(); 2].map(|()| forked(|| assert!(add() > 0)));
    let seen = add();
    children.into_iter().for_each(|child| reap(child));
    assert_eq!(counter.load(SeqCst), 150_000);
    show!(seen, children);
}

/// Two programs that come to share memory by opening the same file.
unsafe fn shared_after_exec() {
    let fd = ok(open(c"file".as_ptr(), O_RDWR | O_CREAT, 0o600));
    ok(ftruncate(fd, PAGE as i64));
    let page = map(PAGE, READ_WRITE, MAP_SHARED, fd);
    if let Some(word) = second_stage() {
        return assert_eq!(word_at(page).swap(!word, SeqCst), word);
    }
    let word = scribble(page);
    assert!(again(word).status().unwrap().success());
    assert_eq!(peek(page), !word);
    show!(word);
}

/// A futex in shared memory is woken from another process.
unsafe fn shared_futex() {
    let page = map(PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    ok(sem_init(page.cast(), 1, 0));
    let child = forked(|| {
        thread::sleep(MOMENT);
        word_at(page.add(64)).store(getpid() as u64, SeqCst);
        ok(sem_post(page.cast()));
    });
    ok(sem_wait(page.cast()));
    assert_eq!(peek(page.add(64)), child as u64);
    reap(child);
    show!(child);
}

unsafe fn private_after_fork() {
    let page = new_pages(1);
    let word = scribble(page);
    reap(forked(|| show!(peek(page), scribble(page))));
    assert_eq!(peek(page), word);
}

unsafe fn system_v_segment() {
    let id = ok(shmget(IPC_PRIVATE, PAGE, IPC_CREAT | 0o600));
    let page = shmat(id, null(), 0);
    ok(shmctl(id, IPC_RMID, null_mut()));
    ok(page as isize);
    reap(forked(|| word_at(page).store(7, SeqCst)));
    assert_eq!(peek(page), 7);
    show!(id, filled(|state| shmctl(id, IPC_STAT, state)).shm_cpid);
    ok(shmdt(page));
}

unsafe fn put_word_at(fd: c_int, offset: usize) -> u64 {
    let word = nonce();
    assert_eq!(pwrite(fd, (&raw const word).cast(), 8, offset as i64), 8);
    word
}

/// Trap: a private mapping is no snapshot. It shows the file until the program writes the page.
unsafe fn private_file_sees_writes() {
    let fd = new_file(c"file", &[0; 40]);
    let page = map(PAGE, PROT_READ, MAP_PRIVATE, fd);
    let mut data = noise(48);
    put(fd, &data[..8]);
    assert_eq!(pwrite(fd, data[8..].as_ptr().cast(), 8, 8), 8);
    assert_eq!(pwritev(fd, &io_vector(&mut data[16..24]), 1, 16), 8);
    let source = new_file(c"source", &data);
    assert_eq!(copy_file_range(source, &mut 24, fd, &mut 24, 8, 0), 8);
    ok(lseek(fd, 32, SEEK_SET));
    assert_eq!(sendfile(fd, source, &mut 32, 8), 8);
    put(ok(open(c"file".as_ptr(), O_WRONLY | O_APPEND)), &data[40..]);
    assert_eq!(bytes_at(page, 48), data);
    show!(peek(page));
}

unsafe fn private_file_keeps_own_pages() {
    let fd = new_file(c"file", &[0; 2 * PAGE]);
    let base = map(2 * PAGE, READ_WRITE, MAP_PRIVATE, fd);
    let own = scribble(base);
    let [_, second] = [0, PAGE].map(|offset| put_word_at(fd, offset));
    assert_eq!([peek(base), peek(base.add(PAGE))], [own, second]);
    show!(own, second);
}

unsafe fn private_file_grows() {
    let fd = new_file(c"file", b"");
    let base = map(8 * PAGE, PROT_READ, MAP_PRIVATE, fd);
    let word = put_word_at(fd, 3 * PAGE);
    assert_eq!([peek(base.add(PAGE)), peek(base.add(3 * PAGE))], [0, word]);
    ok(ftruncate(fd, 8 * PAGE as i64));
    assert_eq!(peek(base.add(7 * PAGE)), 0);
    show!(word);
}

/// Trap: a cut takes even the pages that the program has written.
unsafe fn private_file_truncated() {
    let fd = new_file(c"file", &noise(2 * PAGE));
    let base = map(2 * PAGE, READ_WRITE, MAP_PRIVATE, fd);
    let (kept, _) = (peek(base), scribble(base.add(PAGE)));
    ok(truncate(c"file".as_ptr(), 8));
    ok(ftruncate(fd, 2 * PAGE as i64));
    assert_eq!([0, 8, PAGE].map(|offset| peek(base.add(offset))), [kept, 0, 0]);
    show!(kept);
}

unsafe fn private_file_emptied_by_name() {
    let fd = new_file(c"file", b"");
    let page = map(PAGE, PROT_READ, MAP_PRIVATE, fd);
    for name in ["file".into(), format!("/proc/self/fd/{fd}")] {
        put_word_at(fd, 8);
        let word = nonce();
        fs::write(name, word.to_le_bytes()).unwrap();
        assert_eq!([peek(page), peek(page.add(8))], [word, 0]);
        show!(word);
    }
}

unsafe fn private_file_punched() {
    let fd = ok(memfd_create(c"file".as_ptr(), 0));
    put(fd, &noise(2 * PAGE));
    let base = map(2 * PAGE, PROT_READ, MAP_PRIVATE, fd);
    show!(peek(base));
    ok(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, PAGE as i64));
    assert_eq!(peek(base), 0);
    ok(madvise(map(2 * PAGE, READ_WRITE, MAP_SHARED, fd).add(PAGE), PAGE, MADV_REMOVE));
    assert_eq!(peek(base.add(PAGE)), 0);
}

/// Trap: the call that changes the file has to wait for another thread.
unsafe fn private_file_spliced() {
    let (fd, word, [reader, writer]) = (new_file(c"file", &[0; PAGE]), nonce(), new_pipe());
    let page = map(PAGE, PROT_READ, MAP_PRIVATE, fd);
    let feeder = soon(move || put_word(writer, word));
    assert_eq!(splice(reader, null_mut(), fd, &mut 0, 8, 0), 8);
    assert_eq!(peek(page), word);
    feeder.join().unwrap();
    show!(word);
}

/// Trap: a page that is thrown away comes back as the file is now.
unsafe fn private_file_discarded() {
    let fd = new_file(c"file", &noise(PAGE));
    let page = map(PAGE, READ_WRITE, MAP_PRIVATE, fd);
    scribble(page);
    let word = put_word_at(fd, 0);
    ok(madvise(page, PAGE, MADV_DONTNEED));
    assert_eq!(peek(page), word);
    assert_eq!(put_word_at(fd, 0), peek(page));
    show!(word);
}

unsafe fn private_file_moved() {
    let fd = new_file(c"file", &noise(2 * PAGE));
    let page = map(PAGE, READ_WRITE, MAP_PRIVATE, fd);
    let (first, _) = (peek(page), scribble(page));
    let base = mremap(page, PAGE, 2 * PAGE, MREMAP_MAYMOVE);
    ok(madvise(base, PAGE, MADV_DONTNEED));
    assert_eq!(peek(base), first);
    assert_eq!(put_word_at(fd, PAGE), peek(base.add(PAGE)));
    show!(first);
}

unsafe fn private_file_written_by_child() {
    let page = map(PAGE, PROT_READ, MAP_PRIVATE, new_file(c"file", b"old"));
    let mut shell = std::process::Command::new("sh");
    assert!(shell.args(["-c", "printf new 1<>file"]).status().unwrap().success());
    assert_eq!(bytes_at(page, 3), b"new");
    show!(page);
}

unsafe fn private_file_stored_to_by_child() {
    let fd = new_file(c"file", &[0; PAGE]);
    let page = map(PAGE, PROT_READ, MAP_PRIVATE, fd);
    let child = forked(|| word_at(map(PAGE, READ_WRITE, MAP_SHARED, fd)).store(1, SeqCst));
    show!(spin_until(word_at(page), 1));
    reap(child);
}

/// Trap: no system call comes between the store and the load.
unsafe fn private_file_beside_shared() {
    let fd = new_file(c"file", &noise(2 * PAGE));
    let private = map(2 * PAGE, READ_WRITE, MAP_PRIVATE, fd);
    let own = scribble(private.add(PAGE));
    let shared = map(2 * PAGE, READ_WRITE, MAP_SHARED, fd);
    assert_eq!(scribble(shared), peek(private));
    let hidden = scribble(shared.add(PAGE));
    assert_eq!(peek(private.add(PAGE)), own);
    reap(forked(|| assert_eq!(peek(private.add(PAGE)), own)));
    assert_eq!(peek(private.add(PAGE)), own);
    ok(madvise(private, 2 * PAGE, MADV_DONTNEED));
    assert_eq!(peek(private.add(PAGE)), hidden);
    assert_eq!(put_word_at(fd, 0), peek(private));
    show!(own, hidden);
}

/// Trap: code that is read-only can change too.
unsafe fn private_code_rewritten() {
    // mov eax, VALUE; ret
    let returning = |value| [0xb8, value, 0, 0, 0, 0xc3];
    let fd = new_file(c"file", &returning(1));
    let function: extern "C" fn() -> u32 = transmute(map(PAGE, READ_EXECUTE, MAP_PRIVATE, fd));
    assert_eq!(function(), 1);
    put(fd, &returning(2));
    assert_eq!(function(), 2);
    show!(function);
}

/// Trap: a binary is stored once while its times stay the same, and these stores need not move them.
unsafe fn binary_stored_to_between_mappings() {
    let fd = new_file(c"file", &[&b"\x7fELF"[..], &[0; PAGE]].concat());
    let map_shared = || map(PAGE, READ_WRITE, MAP_SHARED, fd);
    let expect = |word| {
        let page = map(PAGE, PROT_READ, MAP_PRIVATE, fd);
        assert_eq!(peek(page.byte_add(8)), word);
        ok(munmap(page, PAGE));
        show!(word);
    };
    let shared = map_shared();
    expect(scribble(shared.byte_add(8)));
    thread::sleep(Duration::from_millis(3100));
    expect(peek(shared.byte_add(8)));
    let word = scribble(shared.byte_add(8));
    expect(word);
    ok(munmap(shared, PAGE));
    (0..2).for_each(|_| expect(word));
    expect(scribble(map_shared().byte_add(8)));
}
