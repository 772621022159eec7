//! The heap, the stack and private mappings.

use crate::support::*;

programs![
    heap_growth,
    program_break,
    replace_and_split,
    random_changes,
    remap_growing,
    remap_to_fixed,
    remap_file,
    fixed_addresses,
    huge_reservation,
    many_mappings,
    discard_pages,
    discard_file_pages,
    free_pages_lazily,
    wipe_on_fork,
    droppable,
    keep_from_fork,
    residency_and_locks,
    private_file,
    file_at_offset,
    deleted_file,
    read_own_memory,
    deep_stack,
];

unsafe fn heap_growth() {
    let mut words = vec![nonce()];
    while words.len() < 1 << 19 {
        words.extend_from_within(..);
    }
    let boxes: Vec<_> = (0..2000).map(|size| vec![1_u8; size]).collect();
    assert_eq!(words.first(), words.last());
    show!(words.as_ptr(), boxes[1999].as_ptr(), words[0]);
}

/// Memory that is given back and taken again comes back empty.
unsafe fn program_break() {
    let start = ok(sbrk(1 << 20) as isize) as *mut c_void;
    let word = scribble(start.add(1 << 19));
    ok(brk(start));
    assert_eq!(sbrk(1 << 20), start);
    assert_eq!(peek(start.add(1 << 19)), 0);
    show!(start, word);
}

unsafe fn replace_and_split() {
    let base = new_pages(4);
    let words = [0, 1, 2, 3].map(|page| scribble(base.add(page * PAGE)));
    map_at(base.add(PAGE), PAGE, READ_WRITE, PRIVATE_MEMORY | MAP_FIXED, -1);
    ok(munmap(base.add(2 * PAGE), PAGE));
    fails(mprotect(base, 4 * PAGE, PROT_READ), ENOMEM);
    assert_eq!([0, 1, 3].map(|page| peek(base.add(page * PAGE))), [words[0], 0, words[3]]);
    let clash = mmap(base, PAGE, PROT_READ, PRIVATE_MEMORY | MAP_FIXED_NOREPLACE, -1, 0);
    fails(clash as isize, EEXIST);
    show!(base, words);
}

/// Each page holds what was last stored in it, whichever calls have come between, and whichever of
/// them were made without a stop.
unsafe fn random_changes() {
    const PAGES: usize = 6;
    let mut seed = 1_u64;
    let mut below = |bound: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
        (seed >> 33) as usize % bound
    };
    // For each page: its word, unless it is unmapped. More of these live than the runtime can list.
    let mut areas = Vec::from_iter((0..300).map(|_| (new_pages(PAGES), [Some(0); PAGES])));
    for _ in 0..3000 {
        let (base, words) = &mut areas[below(300)];
        let first = below(PAGES);
        let words = &mut words[first..first + 1 + below(PAGES - first)];
        let (start, length) = (base.add(first * PAGE), words.len() * PAGE);
        if words.contains(&None) {
            continue;
        }
        match below(12) {
            0 => {
                ok(munmap(start, length));
                words.fill(None);
                continue;
            }
            1..4 => {
                ok(madvise(start, length, MADV_DONTNEED));
                words.fill(Some(0));
            }
            4 => {
                map_at(start, length, READ_WRITE, PRIVATE_MEMORY | MAP_FIXED, -1);
                words.fill(Some(0));
            }
            5..8 => {
                ok(mprotect(start, length, [PROT_NONE, PROT_NONE, PROT_READ][below(3)]));
                ok(mprotect(start, length, READ_WRITE));
            }
            _ => words[0] = Some(scribble(start)),
        }
        for (page, word) in words.iter().enumerate() {
            assert_eq!(Some(peek(start.add(page * PAGE))), *word);
        }
    }
    show!(areas[0], areas[299]);
}

unsafe fn remap_growing() {
    let old = new_pages(2);
    let word = scribble(old);
    fails(mremap(old, PAGE, 100 * PAGE, 0) as isize, ENOMEM);
    let new = mremap(old, PAGE, 100 * PAGE, MREMAP_MAYMOVE);
    assert_eq!((peek(new), peek(new.add(99 * PAGE))), (word, 0));
    assert_eq!(mremap(new, 100 * PAGE, PAGE, 0), new);
    show!(old, new, word);
}

unsafe fn remap_to_fixed() {
    let (from, to) = (new_pages(1), new_pages(1));
    let word = scribble(from);
    assert_eq!(mremap(from, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, to), to);
    assert_eq!((peek(from), peek(to)), (0, word));
    show!(word);
}

/// Growing a mapping shows more of its file.
unsafe fn remap_file() {
    let data = noise(3 * PAGE);
    for kind in [MAP_PRIVATE, MAP_SHARED] {
        let small = map(PAGE, PROT_READ, kind, new_file(c"file", &data));
        let large = mremap(small, PAGE, 3 * PAGE, MREMAP_MAYMOVE);
        assert!(bytes_at(large, 3 * PAGE) == data);
        show!(peek(large.add(2 * PAGE)));
    }
}

/// Trap: programs map at fixed addresses, where a recorder might like to live.
unsafe fn fixed_addresses() {
    for address in [0x10_0000_usize, 0x7000_0000, 1 << 32, 0xc0_0000_0000, 1 << 44, 1 << 46] {
        let page = map_at(address as _, 16 * PAGE, READ_WRITE, PRIVATE_MEMORY | MAP_FIXED, -1);
        assert_eq!(page as usize, address);
        show!(page, scribble(page));
    }
    assert!((map(PAGE, READ_WRITE, PRIVATE_MEMORY | MAP_32BIT, -1) as usize) < 1 << 31);
}

/// As WebAssembly runtimes and garbage collectors reserve.
unsafe fn huge_reservation() {
    let base = map(64 << 30, PROT_NONE, PRIVATE_MEMORY | MAP_NORESERVE, -1);
    let middle = base.add(40 << 30);
    ok(mprotect(middle, PAGE, READ_WRITE));
    assert_eq!(peek(middle), 0);
    show!(base, scribble(middle));
    ok(munmap(base, 64 << 30));
}

unsafe fn many_mappings() {
    let base = new_pages(1000);
    let mut sum = 0;
    for page in (0..1000).step_by(2).map(|page| base.add(page * PAGE)) {
        sum ^= scribble(page);
        ok(mprotect(page, PAGE, PROT_READ));
    }
    assert_eq!((0..1000).fold(0, |sum, page| sum ^ peek(base.add(page * PAGE))), sum);
    show!(sum);
}

/// Trap: `MADV_DONTNEED` changes memory, so a replay must repeat it.
unsafe fn discard_pages() {
    let base = new_pages(2);
    let words = [scribble(base), scribble(base.add(PAGE))];
    ok(madvise(base, PAGE, MADV_DONTNEED));
    assert_eq!([peek(base), peek(base.add(PAGE))], [0, words[1]]);
    show!(words);
}

/// Trap: after `MADV_DONTNEED` a private mapping shows its file again, and a shared one is as it was.
unsafe fn discard_file_pages() {
    let fd = new_file(c"file", &noise(PAGE));
    let private = map(PAGE, READ_WRITE, MAP_PRIVATE, fd);
    scribble(private);
    ok(madvise(private, PAGE, MADV_DONTNEED));
    assert_eq!(peek(private), get_word(fd));
    let shared = map(PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    let word = scribble(shared);
    ok(madvise(shared, PAGE, MADV_DONTNEED));
    assert_eq!(peek(shared), word);
    show!(peek(private), word);
}

/// Trap: after `MADV_FREE` the kernel may drop a page whenever it likes, as `MADV_PAGEOUT` makes it.
unsafe fn free_pages_lazily() {
    let base = new_pages(64);
    let word = scribble(base);
    // Allocators fall back where this advice is refused.
    let advised = [MADV_FREE, MADV_PAGEOUT].map(|advice| madvise(base, 64 * PAGE, advice));
    let after = peek(base);
    assert!(after == word || after == 0);
    show!(advised, word, after);
}

/// Trap: `MADV_WIPEONFORK` must reach the program's children, but not a checkpoint.
unsafe fn wipe_on_fork() {
    let page = new_pages(1);
    let word = scribble(page);
    ok(madvise(page, PAGE, MADV_WIPEONFORK));
    reap(forked(|| assert_eq!(peek(page), 0)));
    assert_eq!(peek(page), word);
    ok(madvise(page, PAGE, MADV_KEEPONFORK));
    reap(forked(|| assert_eq!(peek(page), word)));
    show!(word);
}

/// `MAP_DROPPABLE` implies `MADV_WIPEONFORK`. A kernel before 6.11 refuses it.
unsafe fn droppable() {
    let page = mmap(null_mut(), PAGE, READ_WRITE, MAP_DROPPABLE | MAP_ANONYMOUS, -1, 0);
    if page == MAP_FAILED {
        return show!(errno());
    }
    let word = scribble(page);
    reap(forked(|| assert_eq!(peek(page), 0)));
    show!(word, peek(page));
}

/// Trap: `MADV_DONTFORK` must reach the program's children, but not a checkpoint.
unsafe fn keep_from_fork() {
    let page = new_pages(1);
    let word = scribble(page);
    ok(madvise(page, PAGE, MADV_DONTFORK));
    reap(forked(|| fails(mprotect(page, PAGE, PROT_READ), ENOMEM)));
    assert_eq!(peek(page), word);
    show!(word);
}

unsafe fn residency_and_locks() {
    let base = new_pages(4);
    ok(mlock(base.add(PAGE), PAGE));
    let resident = filled(|pages: *mut [u8; 4]| mincore(base, 4 * PAGE, pages.cast()));
    assert_eq!(resident[1] & 1, 1);
    ok(munlock(base.add(PAGE), PAGE));
    ok(madvise(base, 4 * PAGE, MADV_WILLNEED));
    show!(resident, scribble(base));
}

/// Stores stay out of the file, and the rest of the last page is zero.
unsafe fn private_file() {
    let data = noise(100);
    let page = map(PAGE, READ_WRITE, MAP_PRIVATE, new_file(c"file", &data));
    assert_eq!(bytes_at(page, 104), [&data[..], &[0; 4]].concat());
    show!(peek(page), scribble(page));
    assert_eq!(fs::read("file").unwrap(), data);
}

/// The same file is mapped again after it has changed, too quickly for its time stamp to tell.
unsafe fn file_at_offset() {
    for _ in 0..3 {
        let data = noise(3 * PAGE);
        let page = mmap(
            null_mut(),
            PAGE,
            PROT_READ,
            MAP_PRIVATE,
            new_file(c"file", &data),
            2 * PAGE as i64,
        );
        assert!(bytes_at(page, PAGE) == data[2 * PAGE..]);
        show!(peek(page));
        ok(munmap(page, PAGE));
    }
}

unsafe fn deleted_file() {
    let data = noise(PAGE);
    let fd = new_file(c"file", &data);
    fs::remove_file("file").unwrap();
    let page = map(PAGE, PROT_NONE, MAP_PRIVATE, fd);
    ok(close(fd));
    ok(mprotect(page, PAGE, PROT_READ));
    assert!(bytes_at(page, PAGE) == data);
    show!(peek(page));
}

/// Profilers and crash handlers read memory this way, so that a bad address cannot fault.
unsafe fn read_own_memory() {
    let (mut from, mut to) = (noise(16), [0; 16]);
    assert_eq!(process_vm_readv(getpid(), &io_vector(&mut to), 1, &io_vector(&mut from), 1, 0), 16);
    assert_eq!(from, to);
    show!(to);
}

/// The main stack grows by itself, also when it is the kernel that touches it first.
unsafe fn deep_stack() {
    #[inline(never)]
    unsafe fn descend(levels: u32) -> u64 {
        let frame = black_box([levels; 1000]);
        let below = if levels == 0 { nonce() >> 1 } else { descend(levels - 1) };
        assert_eq!(black_box(&frame)[999], levels);
        below + 1
    }
    let untouched = stack_pointer() - (1 << 20);
    assert_eq!(getrandom(untouched as _, 8, 0), 8);
    show!(peek(untouched as _), descend(300));
}

unsafe fn stack_pointer() -> usize {
    let pointer;
    asm!("mov {}, rsp", out(reg) pointer);
    pointer
}
