//! Memory that is shared with a file or with another process.

use crate::support::*;

programs![
    shared_file_stores,
    shared_file_sees_writes,
    shared_file_truncated,
    shared_file_mapped_twice,
    shared_file_written_by_child,
    shared_with_child,
    shared_counter_race,
    shared_after_exec,
    shared_futex,
    private_after_fork,
    system_v_segment,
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
