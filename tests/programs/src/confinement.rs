//! A program that limits or inspects itself must not trip over the recorder, nor see it.

use crate::support::*;

programs![
    own_descriptors,
    own_signal_status,
    own_memory_file,
    no_descriptors_left,
    address_space_limit,
    file_size_limit,
    not_dumpable,
    drops_privileges,
    own_system_call_filter,
    locked_memory,
    idle_priority,
    closed_standard_streams,
    daemon_process,
    dumpable_again,
    no_new_privileges,
    chosen_processor,
    locked_memory_within_limit,
    stops_own_threads,
];

/// Nothing is open but what the program was given or has opened.
unsafe fn own_descriptors() {
    for entry in fs::read_dir("/proc/self/fd").unwrap() {
        let target = fs::read_link(entry.unwrap().path()).unwrap();
        let name = target.to_str().unwrap();
        assert!(!name.contains("memfd:") && !name.ends_with(".trace"), "{name}");
        show!(name);
    }
}

unsafe fn own_signal_status() {
    count(SIGUSR2, 0);
    mask(SIG_SETMASK, &[SIGUSR1]);
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let set = |name| {
        let hex = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        u64::from_str_radix(hex.trim(), 16).unwrap()
    };
    assert_eq!(set("SigBlk:"), 1 << (SIGUSR1 - 1));
    assert_ne!(set("SigCgt:") & 1 << (SIGUSR2 - 1), 0);
    show!(digest(status.as_bytes()));
}

/// A write to a file changes the program's memory.
unsafe fn own_memory_file() {
    let (page, word) = (map(PAGE, PROT_READ, PRIVATE_MEMORY, -1), nonce());
    let fd = ok(open(c"/proc/self/mem".as_ptr(), O_RDWR));
    assert_eq!(pwrite(fd, (&raw const word).cast(), 8, page as i64), 8);
    assert_eq!(peek(page), word);
    show!(peek(page));
}

/// Threads, forks and new code need no descriptor.
unsafe fn no_descriptors_left() {
    let fd = new_file(c"file", &noise(8));
    set_limit(RLIMIT_NOFILE, 0);
    show!(
        peek(map(PAGE, READ_EXECUTE, MAP_PRIVATE, fd)),
        thread::spawn(|| gettid()).join().unwrap()
    );
    reap(forked(|| show!(nonce())));
}

/// Tests of allocation failure do this.
unsafe fn address_space_limit() {
    set_limit(RLIMIT_AS, 1 << 30);
    fails(mmap(null_mut(), 2 << 30, READ_WRITE, PRIVATE_MEMORY, -1, 0) as isize, ENOMEM);
    show!(scribble(new_pages(1000)));
    reap(forked(|| show!(nonce())));
}

unsafe fn file_size_limit() {
    let (calls, fd) = (count(SIGXFSZ, 0), new_file(c"file", b""));
    set_limit(RLIMIT_FSIZE, 10);
    assert_eq!(write(fd, noise(16).as_ptr().cast(), 16), 10);
    fails(write(fd, c"x".as_ptr().cast(), 1), EFBIG);
    assert_eq!(calls.load(SeqCst), 1);
    reap(forked(|| show!(nonce())));
}

/// Programs that hold secrets do this, and it closes most of `/proc/PID` to other processes.
unsafe fn not_dumpable() {
    ok(prctl(PR_SET_DUMPABLE, 0_usize));
    assert_eq!(prctl(PR_GET_DUMPABLE), 0);
    reap(forked(|| assert_eq!(prctl(PR_GET_DUMPABLE), 0)));
    let crashing = forked(|| {
        set_limit(RLIMIT_CORE, filled(|limit| getrlimit(RLIMIT_CORE, limit)).rlim_max);
        abort();
    });
    // A core dump would set another bit.
    assert_eq!(status_of(crashing, 0), SIGABRT);
    show!(peek(map(PAGE, PROT_READ, MAP_PRIVATE, new_file(c"file", &noise(8)))));
    reap(forked(|| show!(nonce())));
}

unsafe fn drops_privileges() {
    if geteuid() == 0 {
        ok(setuid(65534));
    }
    fails(setuid(0), EPERM);
    show!(thread::spawn(|| gettid()).join().unwrap());
    reap(forked(|| show!(nonce())));
}

/// The program's own filter makes `getppid` fail.
unsafe fn own_system_call_filter() {
    let mut rules = [
        BPF_STMT((BPF_LD | BPF_W | BPF_ABS) as u16, 0),
        BPF_JUMP((BPF_JMP | BPF_JEQ | BPF_K) as u16, SYS_getppid as u32, 0, 1),
        BPF_STMT(BPF_RET as u16, SECCOMP_RET_ERRNO | EPERM as u32),
        BPF_STMT(BPF_RET as u16, SECCOMP_RET_ALLOW),
    ];
    let filter = sock_fprog { len: 4, filter: rules.as_mut_ptr() };
    ok(prctl(PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize));
    ok(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER as usize, &filter));
    fails(syscall(SYS_getppid), EPERM);
    show!(nonce());
}

/// It must not bring the recorder's reserved ranges into memory.
unsafe fn locked_memory() {
    if mlockall(MCL_CURRENT | MCL_ONFAULT) == 0 {
        ok(munlockall());
    }
    assert!(filled(|usage| getrusage(RUSAGE_SELF, usage)).ru_maxrss < 1 << 20);
    show!(nonce());
}

unsafe fn idle_priority() {
    ok(sched_setscheduler(0, SCHED_BATCH, &zeroed()));
    ok(setpriority(PRIO_PROCESS, 0, 19));
    assert_eq!((sched_getscheduler(0), getpriority(PRIO_PROCESS, 0)), (SCHED_BATCH, 19));
    show!(nonce());
}

/// Files take the numbers 0 to 2, and what goes to them is not output.
unsafe fn closed_standard_streams() {
    let saved = ok(fcntl(1, F_DUPFD, 10));
    ok(syscall(SYS_close_range, 0, 2, 0));
    assert_eq!([c"a", c"b", c"c"].map(|name| new_file(name, b"hidden\n")), [0, 1, 2]);
    put(saved, format!("{}\n", nonce()).as_bytes());
}

unsafe fn daemon_process() {
    ok(daemon(0, 1));
    assert_eq!(getsid(0), getpid());
    show!(getpid());
}

unsafe fn dumpable_again() {
    if second_stage().is_none() {
        ok(prctl(PR_SET_DUMPABLE, 0_usize));
        assert!(again(nonce()).status().unwrap().success());
        assert_eq!(prctl(PR_GET_DUMPABLE), 0);
        ok(prctl(PR_SET_DUMPABLE, 1_usize));
    }
    assert_eq!(prctl(PR_GET_DUMPABLE), 1);
    show!(getpid());
}

/// The flag starts as the parent has it, belongs to one thread, and is inherited.
unsafe fn no_new_privileges() {
    let flag = || ok(prctl(PR_GET_NO_NEW_PRIVS, 0_usize, 0_usize, 0_usize, 0_usize));
    let status = fs::read_to_string(format!("/proc/{}/status", getppid())).unwrap();
    let inherited = c_int::from(status.contains("NoNewPrivs:\t1"));
    in_parallel(1, |_| {
        ok(prctl(PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize));
        assert_eq!((flag(), thread::spawn(flag).join().unwrap()), (1, 1));
    });
    assert_eq!(flag(), inherited);
    show!(getpid());
}

/// A thread is on the processor that it has chosen, however it asks.
unsafe fn chosen_processor() {
    let length = size_of::<cpu_set_t>();
    let allowed = filled(|set| sched_getaffinity(0, length, set));
    for cpu in (0..8 * length).filter(|&cpu| CPU_ISSET(cpu, &allowed)) {
        let (mut only, mut core) = (zeroed(), 0);
        CPU_SET(cpu, &mut only);
        ok(sched_setaffinity(0, length, &only));
        assert!(CPU_EQUAL(&filled(|set| sched_getaffinity(0, length, set)), &only));
        std::arch::x86_64::__rdtscp(&mut core);
        assert_eq!((sched_getcpu() as usize, core as usize % 4096), (cpu, cpu));
    }
    fails(sched_setaffinity(0, length, &zeroed()), EINVAL);
    show!(getpid());
}

/// Only the program's own memory counts against the limit.
unsafe fn locked_memory_within_limit() {
    const CAPABILITIES_V3: u32 = 0x2008_0522;
    ok(syscall(SYS_capset, &[CAPABILITIES_V3, 0], &[0_u32; 6]));
    let size = |line: &str| {
        let mut bounds = line.split(['-', ' ']).map(|hex| u64::from_str_radix(hex, 16).unwrap());
        let start = bounds.next().unwrap();
        bounds.next().unwrap() - start
    };
    let mapped: u64 = fs::read_to_string("/proc/self/maps").unwrap().lines().map(size).sum();
    let limit = filled(|limit| getrlimit(RLIMIT_MEMLOCK, limit)).rlim_cur;
    if mapped + (1 << 20) <= limit {
        let page = new_pages(1);
        ok(mlockall(MCL_CURRENT));
        fails(madvise(page, PAGE, MADV_DONTNEED), EINVAL);
        ok(munlockall());
    }
    set_limit(RLIMIT_MEMLOCK, PAGE as u64);
    fails(mlockall(MCL_CURRENT), ENOMEM);
    show!(mapped, limit, getpid());
}

/// As LeakSanitizer does: a process in the same address space stops a thread, and reads its registers.
unsafe fn stops_own_threads() {
    static ROUNDS: AtomicU64 = AtomicU64::new(0);
    static SPINNER: AtomicI32 = AtomicI32::new(0);
    static STACK: AtomicU64 = AtomicU64::new(0);
    extern "C" fn inspect(_: *mut c_void) -> c_int {
        unsafe {
            let tid = SPINNER.load(SeqCst);
            ok(ptrace(PTRACE_ATTACH, tid, 0_usize, 0_usize));
            assert_eq!(status_of(tid, __WALL), W_STOPCODE(SIGSTOP));
            let before = ROUNDS.load(SeqCst);
            let registers: user_regs_struct =
                filled(|registers| ptrace(PTRACE_GETREGS, tid, 0_usize, registers));
            assert!(registers.rsp.abs_diff(STACK.load(SeqCst)) < PAGE as u64);
            thread::sleep(MOMENT);
            assert_eq!(ROUNDS.load(SeqCst), before);
            ok(ptrace(PTRACE_DETACH, tid, 0_usize, 0_usize)) as c_int
        }
    }
    thread::spawn(|| {
        let local = 0;
        STACK.store(black_box(&raw const local) as u64, SeqCst);
        SPINNER.store(gettid(), SeqCst);
        loop {
            ROUNDS.fetch_add(1, SeqCst);
        }
    });
    spin_until(&ROUNDS, 1);
    // It fails where nothing restricts `ptrace`.
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    let flags = CLONE_VM | CLONE_UNTRACED | SIGCHLD;
    reap(ok(clone(inspect, new_pages(64).add(64 * PAGE), flags, null_mut())));
    show!(spin_until(&ROUNDS, ROUNDS.load(SeqCst) + 1), getpid());
}
