//! Code that is written while the program runs, and code that changes after it has run.

use crate::support::*;

programs![
    write_then_protect,
    protect_back_and_forth,
    writable_and_executable,
    patch_next_instruction,
    patch_own_loop,
    patch_caller,
    patch_direct_call,
    append_beside_running_code,
    data_beside_code,
    remapped_at_same_address,
    in_hole_of_heap,
    moved_by_remap,
    discarded_page,
    two_views,
    read_into_code,
    rewritten_file,
    across_page_boundary,
    ends_at_last_byte,
    execute_revoked,
    patched_by_thread,
    patched_by_handler,
    patched_after_fork,
    patched_between_forks,
    patch_own_binary,
    system_call_and_counter,
    far_from_its_data,
    in_low_memory,
    many_functions,
];

const EVERYTHING: c_int = READ_WRITE | PROT_EXEC;

/// `mov rax, word; ret`.
fn returning(word: u64) -> Vec<u8> {
    [&[0x48, 0xb8][..], &word.to_le_bytes(), &[0xc3]].concat()
}

unsafe fn code_pages(count: usize) -> *mut c_void {
    map(count * PAGE, EVERYTHING, PRIVATE_MEMORY, -1)
}

unsafe fn emit(address: *mut c_void, code: &[u8]) {
    address.copy_from(code.as_ptr().cast(), code.len());
}

unsafe fn run(address: *mut c_void, argument: u64) -> u64 {
    transmute::<*mut c_void, extern "C" fn(u64) -> u64>(black_box(address))(argument)
}

/// A few times over, has `install` put new code at `address`, and checks that the new code runs.
unsafe fn replace_repeatedly(address: *mut c_void, install: impl Fn(&[u8])) {
    for _ in 0..4 {
        let word = nonce();
        install(&returning(word));
        assert_eq!([run(address, 0), run(address, 0)], [word; 2]);
        show!(word);
    }
}

unsafe fn write_then_protect() {
    let (page, word) = (new_pages(1), nonce());
    emit(page, &returning(word));
    ok(mprotect(page, PAGE, READ_EXECUTE));
    assert_eq!((run(page, 0), bytes_at(page, 11)), (word, returning(word)));
    show!(word);
}

unsafe fn protect_back_and_forth() {
    let page = new_pages(1);
    replace_repeatedly(page, |code| {
        ok(mprotect(page, PAGE, READ_WRITE));
        emit(page, code);
        ok(mprotect(page, PAGE, READ_EXECUTE));
    });
}

/// No system call announces the change.
unsafe fn writable_and_executable() {
    let page = code_pages(1);
    replace_repeatedly(page, |code| emit(page, code));
}

unsafe fn patch_next_instruction() {
    let page = code_pages(1);
    // mov [rip + 2], rdi; mov rax, 0; ret
    emit(page, &[&[0x48, 0x89, 0x3d, 2, 0, 0, 0][..], &returning(0)].concat());
    for word in [nonce(), nonce(), nonce()] {
        assert_eq!(run(page, word), word);
        show!(word);
    }
}

unsafe fn patch_own_loop() {
    let (page, rounds) = (code_pages(1), 50 + nonce() % 50);
    // xor eax, eax; top: add rax, 0; inc byte [the 0]; dec edi; jnz top; ret
    emit(
        page,
        &[
            0x31, 0xc0, 0x48, 0x83, 0xc0, 0, 0xfe, 0x05, 0xf9, 0xff, 0xff, 0xff, 0xff, 0xcf, 0x75,
            0xf2, 0xc3,
        ],
    );
    assert_eq!(run(page, rounds), (0..rounds).sum());
    show!(rounds, getpid());
}

/// A callee rewrites the code that it returns to, as deoptimisation does.
unsafe fn patch_caller() {
    static SITE: AtomicUsize = AtomicUsize::new(0);
    static WORD: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn rewrite() {
        WORD.store(nonce(), SeqCst);
        emit(SITE.load(SeqCst) as _, &returning(WORD.load(SeqCst)));
    }
    let page = code_pages(1);
    // push rax; call rdi; pop rax; mov rax, 0; ret
    emit(page, &[&[0x50, 0xff, 0xd7, 0x58][..], &returning(0)].concat());
    SITE.store(page as usize + 4, SeqCst);
    for _ in 0..3 {
        assert_eq!(run(page, rewrite as *const () as u64), WORD.load(SeqCst));
        show!(WORD);
    }
}

/// The caller's page stays as it was, so a link from it to the old callee must be undone.
unsafe fn patch_direct_call() {
    let pages = code_pages(3);
    emit(pages, &[&[0xe8][..], &(2 * PAGE as u32 - 5).to_le_bytes(), &[0xc3]].concat());
    replace_repeatedly(pages, |code| emit(pages.add(2 * PAGE), code));
}

unsafe fn append_beside_running_code() {
    let (page, base) = (code_pages(1), nonce() >> 1);
    for index in 0..100 {
        emit(page.add(index * 11), &returning(base + index as u64));
        assert_eq!((run(page.add(index * 11), 0), run(page, 0)), (base + index as u64, base));
    }
    show!(base);
}

/// The counter shares a page with the loop that counts.
unsafe fn data_beside_code() {
    let page = code_pages(1);
    // top: inc qword [page + 0x800]; dec edi; jnz top; ret
    emit(page, &[0x48, 0xff, 0x05, 0xf9, 0x07, 0, 0, 0xff, 0xcf, 0x75, 0xf5, 0xc3]);
    let start = scribble(page.add(0x800));
    run(page, 2000);
    assert_eq!(peek(page.add(0x800)), start.wrapping_add(2000));
    show!(start);
}

/// The memory around the code may change without a stop, but the code may not.
unsafe fn in_hole_of_heap() {
    let heap = new_pages(3);
    let hole = heap.add(PAGE);
    replace_repeatedly(hole, |code| {
        ok(munmap(hole, PAGE));
        map_at(hole, PAGE, READ_WRITE, PRIVATE_MEMORY | MAP_FIXED_NOREPLACE, -1);
        emit(hole, code);
        ok(mprotect(hole, PAGE, READ_EXECUTE));
    });
    ok(mprotect(heap, 3 * PAGE, READ_WRITE));
    let word = nonce();
    emit(hole, &returning(word));
    ok(mprotect(hole, PAGE, READ_EXECUTE));
    assert_eq!(run(hole, 0), word);
}

unsafe fn remapped_at_same_address() {
    let page = new_pages(1);
    replace_repeatedly(page, |code| {
        unlink(c"code".as_ptr());
        map_at(page, PAGE, READ_EXECUTE, MAP_PRIVATE | MAP_FIXED, new_file(c"code", code));
    });
}

unsafe fn moved_by_remap() {
    let target = new_pages(1);
    replace_repeatedly(target, |code| {
        let page = code_pages(1);
        emit(page, code);
        run(page, 0);
        assert_eq!(mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target), target);
    });
}

/// Dropping a private copy brings the file's code back.
unsafe fn discarded_page() {
    let (original, patched) = (nonce(), nonce());
    let page = map(PAGE, EVERYTHING, MAP_PRIVATE, new_file(c"code", &returning(original)));
    emit(page, &returning(patched));
    assert_eq!(run(page, 0), patched);
    ok(madvise(page, PAGE, MADV_DONTNEED));
    assert_eq!(run(page, 0), original);
    show!(original, patched);
}

/// The code is written at one address and runs at another.
unsafe fn two_views() {
    let fd = ok(memfd_create(c"code".as_ptr(), 0));
    ok(ftruncate(fd, PAGE as i64));
    let [writable, executable] =
        [READ_WRITE, READ_EXECUTE].map(|protection| map(PAGE, protection, MAP_SHARED, fd));
    replace_repeatedly(executable, |code| emit(writable, code));
}

/// It is the kernel that writes over code that has run.
unsafe fn read_into_code() {
    let (page, [reader, writer]) = (code_pages(1), new_pipe());
    replace_repeatedly(page, |code| {
        put(writer, code);
        assert_eq!(read(reader, page, PAGE), code.len() as isize);
    });
}

unsafe fn rewritten_file() {
    let fd = new_file(c"code", &returning(0));
    replace_repeatedly(map(PAGE, READ_EXECUTE, MAP_SHARED, fd), |code| {
        _ = ok(pwrite(fd, code.as_ptr().cast(), 11, 0))
    });
}

/// Only the second page of the instruction changes.
unsafe fn across_page_boundary() {
    let start = code_pages(2).add(PAGE - 2);
    emit(start, &returning(0));
    replace_repeatedly(start, |code| emit(start.add(2), &code[2..]));
}

/// A decoder that reads ahead finds nothing there.
unsafe fn ends_at_last_byte() {
    let pages = code_pages(2);
    ok(munmap(pages.add(PAGE), PAGE));
    replace_repeatedly(pages.add(PAGE - 11), |code| emit(pages.add(PAGE - 11), code));
}

unsafe fn execute_revoked() {
    unsafe extern "C" fn allow(_: c_int, info: &siginfo_t, context: &mut ucontext_t) {
        assert_eq!(*register(context, REG_RIP), info.si_addr() as i64);
        ok(mprotect(info.si_addr(), PAGE, READ_EXECUTE));
        FAULTS.fetch_add(1, SeqCst);
    }
    static FAULTS: AtomicU64 = AtomicU64::new(0);
    let (page, word) = (code_pages(1), nonce());
    emit(page, &returning(word));
    handle(SIGSEGV, 0, allow);
    for faults in 0..3 {
        assert_eq!((run(page, 0), FAULTS.load(SeqCst)), (word, faults));
        ok(mprotect(page, PAGE, PROT_READ));
    }
    show!(word);
}

/// Emits a loop that counts until someone makes [`RELEASE`] its first word.
unsafe fn endless_loop() -> usize {
    let page = code_pages(1);
    // top: inc rdi; jmp top; mov rax, rdi; ret
    emit(page, &[0x48, 0xff, 0xc7, 0xeb, 0xfb, 0x48, 0x89, 0xf8, 0xc3]);
    page as usize
}

/// The same, with a jump to the next instruction.
const RELEASE: u64 = u64::from_le_bytes([0x48, 0xff, 0xc7, 0xeb, 0, 0x48, 0x89, 0xf8]);

unsafe fn patched_by_thread() {
    let code = endless_loop();
    let patcher = soon(move || word_at(code as _).store(RELEASE, SeqCst));
    show!(run(code as _, 0), getpid());
    patcher.join().unwrap();
}

unsafe fn patched_by_handler() {
    static CODE: AtomicUsize = AtomicUsize::new(0);
    unsafe extern "C" fn release(_: c_int, _: &siginfo_t, _: &mut ucontext_t) {
        word_at(CODE.load(SeqCst) as _).store(RELEASE, SeqCst);
    }
    CODE.store(endless_loop(), SeqCst);
    handle(SIGALRM, 0, release);
    show!(with_alarms(|| run(CODE.load(SeqCst) as _, 0)), getpid());
}

/// The child's change is its own.
unsafe fn patched_after_fork() {
    let (page, word) = (code_pages(1), nonce());
    emit(page, &returning(word));
    assert_eq!(run(page, 0), word);
    reap(forked(|| replace_repeatedly(page, |code| emit(page, code))));
    assert_eq!(run(page, 0), word);
}

/// Only the children run the code, and each finds other bytes at the same address.
unsafe fn patched_between_forks() {
    let page = new_pages(1);
    for _ in 0..4 {
        let word = nonce();
        ok(mprotect(page, PAGE, READ_WRITE));
        emit(page, &returning(word));
        ok(mprotect(page, PAGE, READ_EXECUTE));
        reap(forked(|| assert_eq!(run(page, 0), word)));
        show!(word);
    }
}

/// Mocking libraries overwrite a function of the program itself.
unsafe fn patch_own_binary() {
    #[unsafe(naked)]
    extern "C" fn victim() -> u64 {
        naked_asm!("xor eax, eax", "ret", ".skip 16, 0xcc");
    }
    let address = victim as *mut c_void;
    assert_eq!(victim(), 0);
    replace_repeatedly(address, |code| {
        let page = address.map_addr(|address| address & !(PAGE - 1));
        let length = address as usize + code.len() - page as usize;
        ok(mprotect(page, length, EVERYTHING));
        emit(address, code);
        ok(mprotect(page, length, READ_EXECUTE));
        assert_eq!(victim(), run(address, 0));
    });
}

/// Generated code has inputs too.
unsafe fn system_call_and_counter() {
    let page = code_pages(1);
    // mov eax, edi; syscall; ret; rdtsc; ret
    emit(page, &[0x89, 0xf8, 0x0f, 0x05, 0xc3, 0x0f, 0x31, 0xc3]);
    assert_eq!(run(page, SYS_getpid as u64), getpid() as u64);
    show!(run(page.add(5), 0));
}

/// The operands lie nearly 2 GB before and after the code, so no copy of it reaches both.
unsafe fn far_from_its_data() {
    const REACH: usize = (1 << 31) - 2 * PAGE;
    let area = map(2 * REACH + PAGE, PROT_NONE, PRIVATE_MEMORY | MAP_NORESERVE, -1);
    let [low, code, high] = [0, REACH, 2 * REACH].map(|offset| area.add(offset));
    for (page, protection) in [(low, READ_WRITE), (code, EVERYTHING), (high, READ_WRITE)] {
        ok(mprotect(page, PAGE, protection));
    }
    let [back, forth] = [-(REACH as i32) - 7, REACH as i32 - 14].map(i32::to_le_bytes);
    // mov rax, [low]; xor rax, [high]; ret
    emit(code, &[&[0x48, 0x8b, 0x05][..], &back, &[0x48, 0x33, 0x05], &forth, &[0xc3]].concat());
    let expected = scribble(low) ^ scribble(high);
    assert_eq!(run(code, 0), expected);
    show!(expected);
}

unsafe fn in_low_memory() {
    let page = map(PAGE, EVERYTHING, PRIVATE_MEMORY | MAP_32BIT, -1);
    replace_repeatedly(page, |code| emit(page, code));
}

/// Each function has a mapping of its own.
unsafe fn many_functions() {
    let (area, base) = (new_pages(400), nonce() >> 1);
    for index in (0..400).step_by(2) {
        let page = area.add(index * PAGE);
        emit(page, &returning(base + index as u64));
        ok(mprotect(page, PAGE, READ_EXECUTE));
        assert_eq!(run(page, 0), base + index as u64);
    }
    show!(base);
}
