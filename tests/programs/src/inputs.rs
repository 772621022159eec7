//! What a program learns from outside without opening anything: clocks, randomness, the CPU, itself.

use std::arch::x86_64::{__cpuid, __cpuid_count, __rdtscp, _rdrand64_step, _rdseed64_step, _rdtsc};
use std::collections::HashMap;
use std::time::SystemTime;

use crate::support::*;

programs![
    everything_at_once,
    clocks,
    clocks_by_system_call,
    clock_in_a_tight_loop,
    vdso_entries,
    vdso_in_memory,
    sleeps,
    cpu_time,
    random_bytes,
    auxiliary_vector,
    first_stack,
    cpu_identity,
    cpu_counters,
    cpu_affinity,
    user_identity,
    system_identity,
    resource_limits,
    environment,
    own_maps,
    process_attributes,
    unknown_call,
    newer_interfaces,
    bad_pointers,
];

/// The time, the pid, a hash order, addresses, `/dev/urandom`, `rdtsc` and `rdrand`.
unsafe fn everything_at_once() {
    let squares: HashMap<_, _> = (0..16).map(|n| (n, n * n)).collect();
    assert_eq!(squares.values().sum::<i32>(), 1240);
    let (local, boxed) = (0, Box::new(0));
    let mut random = 0;
    while _rdrand64_step(&mut random) == 0 {}
    show!(SystemTime::now(), std::process::id(), squares.keys());
    show!(&raw const local, &raw const *boxed, everything_at_once as *const ());
    show!(get_word(ok(open(c"/dev/urandom".as_ptr(), O_RDONLY))), _rdtsc(), random);
    for path in std::env::args().skip(2) {
        show!(fs::read_to_string(&path).unwrap());
    }
}

unsafe fn clocks() {
    for clock in [CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME] {
        let first = now(clock);
        assert!(now(clock) >= first);
        show!(first, filled(|step| clock_getres(clock, step)));
    }
    let mut seconds = 0;
    assert_eq!(time(&mut seconds), seconds);
    show!(
        seconds,
        now(CLOCK_REALTIME),
        now(CLOCK_TAI),
        filled(|time| gettimeofday(time, null_mut()))
    );
    fails(clock_gettime(1234, &mut zeroed()), EINVAL);
}

/// The vDSO and the real call read one clock.
unsafe fn clocks_by_system_call() {
    let before = now(CLOCK_MONOTONIC);
    let raw = filled(|time: *mut timespec| syscall(SYS_clock_gettime, CLOCK_MONOTONIC, time));
    let between = Duration::new(raw.tv_sec as u64, raw.tv_nsec as u32);
    assert!(before <= between && between <= now(CLOCK_MONOTONIC));
    let day = filled(|time: *mut timeval| syscall(SYS_gettimeofday, time, 0_usize));
    show!(between, day, ok(syscall(SYS_time, 0_usize)));
}

/// Enough reads to fill a buffer of logged calls.
unsafe fn clock_in_a_tight_loop() {
    let (mut last, mut sum) = (Duration::ZERO, 0_u32);
    for _ in 0..20_000 {
        let time = now(CLOCK_MONOTONIC);
        assert!(time >= last);
        (last, sum) = (time, sum.wrapping_add(time.subsec_nanos()));
    }
    show!(sum);
}

/// Trap: the vDSO can be called without libc, some entries are tiny, and one is `getrandom`.
unsafe fn vdso_entries() {
    type Entry = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> isize;
    let vdso = dlopen(c"linux-vdso.so.1".as_ptr(), RTLD_NOW | RTLD_NOLOAD);
    assert!(!vdso.is_null());
    let entry = |name: &CStr| transmute::<*mut c_void, Option<Entry>>(dlsym(vdso, name.as_ptr()));
    let mut out = [0_u64; 8];
    let at = out.as_mut_ptr() as usize;
    assert_eq!(entry(c"__vdso_clock_gettime").unwrap()(1, at, 0, 0, 0), 0);
    assert_eq!(entry(c"__vdso_gettimeofday").unwrap()(at + 16, 0, 0, 0, 0), 0);
    assert_eq!(entry(c"__vdso_getcpu").unwrap()(at + 32, at + 36, 0, 0, 0), 0);
    assert_eq!(entry(c"__vdso_clock_getres").unwrap()(1, at + 40, 0, 0, 0), 0);
    assert!(entry(c"__vdso_time").unwrap()(at + 56, 0, 0, 0, 0) > 0);
    show!(out);
    // This form of the call asks how to map its state. If it fails, callers use the system call.
    let mut state = [0_u32; 16];
    if let Some(random) = entry(c"__vdso_getrandom")
        && random(0, 0, 0, state.as_mut_ptr() as usize, usize::MAX) == 0
    {
        let memory = map(PAGE, state[1] as c_int, state[2] as c_int, -1);
        assert_eq!(random(at, 64, 0, memory as usize, state[0] as usize), 64);
        show!(out);
    }
}

/// rustix parses the vDSO's image itself.
unsafe fn vdso_in_memory() {
    let base = getauxval(AT_SYSINFO_EHDR) as *const c_void;
    let image = bytes_at(base, PAGE);
    assert!(image.starts_with(b"\x7fELF"));
    show!(base, digest(&image), Instant::now());
}

unsafe fn sleeps() {
    let start = now(CLOCK_MONOTONIC);
    ok(syscall(SYS_nanosleep, &timespec_of(MOMENT), 0_usize));
    assert!(now(CLOCK_MONOTONIC) >= start + MOMENT);
    for clock in [CLOCK_MONOTONIC, CLOCK_REALTIME] {
        let deadline = now(clock) + MOMENT;
        assert_eq!(clock_nanosleep(clock, TIMER_ABSTIME, &timespec_of(deadline), null_mut()), 0);
        assert!(now(clock) >= deadline);
    }
    show!(now(CLOCK_MONOTONIC) - start);
}

unsafe fn cpu_time() {
    let thread = now(CLOCK_THREAD_CPUTIME_ID);
    assert!(now(CLOCK_PROCESS_CPUTIME_ID) >= thread);
    let usage = filled(|usage| getrusage(RUSAGE_SELF, usage));
    assert!(usage.ru_maxrss > 0);
    show!(thread, usage, filled(|spent| times(spent)));
}

unsafe fn random_bytes() {
    let large = noise(300_000);
    assert_ne!(large[..16], large[large.len() - 16..]);
    assert_eq!(getrandom(null_mut(), 0, GRND_NONBLOCK), 0);
    show!(digest(&large));
}

/// Trap: `AT_RANDOM` changes even without address randomisation.
unsafe fn auxiliary_vector() {
    const PR_GET_AUXV: c_int = 0x4155_5856;
    assert_eq!(getauxval(AT_PAGESZ) as usize, PAGE);
    let mut copy = [0_u8; 1024];
    let length = prctl(PR_GET_AUXV, copy.as_mut_ptr(), copy.len(), 0_usize, 0_usize);
    show!(bytes_at(getauxval(AT_RANDOM) as _, 16), length, digest(&copy));
    show!(CStr::from_ptr(getauxval(AT_EXECFN) as _), getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
}

/// Trap: all of the first stack is input, padding included.
unsafe fn first_stack() {
    unsafe extern "C" {
        static __libc_stack_end: *const c_void;
    }
    let top = (getauxval(AT_EXECFN) as usize).next_multiple_of(PAGE);
    assert_eq!(peek(__libc_stack_end.cast_mut()), std::env::args().len() as u64);
    show!(digest(&bytes_at(__libc_stack_end, top - __libc_stack_end as usize)));
}

/// Trap: `cpuid` leaf 1 differs between cores.
unsafe fn cpu_identity() {
    assert!(__cpuid(1).edx & 1 << 26 != 0, "every x86-64 has SSE2");
    for leaf in [0, 1, 4, 7, 0xb, 0xd, 0x8000_0001, 0x8000_0002] {
        show!(__cpuid_count(leaf, 0), __cpuid_count(leaf, 1));
        thread::sleep(Duration::from_micros(100));
    }
    if is_x86_feature_detected!("xsave") {
        let enabled: u32;
        asm!("xgetbv", in("ecx") 0, out("eax") enabled, out("edx") _);
        assert_eq!(enabled & 3, 3);
        show!(enabled, is_x86_feature_detected!("avx2"), is_x86_feature_detected!("avx512f"));
    }
}

/// Trap: `rdtsc` and its kin are inputs that no system call announces.
unsafe fn cpu_counters() {
    let (mut core, mut seed, mut id) = (0, 0, 0_u64);
    let (first, second) = (_rdtsc(), __rdtscp(&mut core));
    assert_ne!(first, second);
    while is_x86_feature_detected!("rdseed") && _rdseed64_step(&mut seed) == 0 {}
    if __cpuid_count(7, 0).ecx & 1 << 22 != 0 {
        asm!("rdpid {}", out(reg) id);
    }
    // A 16-bit result leaves the rest of its register alone, and a 32-bit one clears it.
    let (mut short, mut long) = (u64::MAX, u64::MAX);
    asm!("2: rdrand {0:x}", "jnc 2b", "3: rdrand {1:e}", "jnc 3b", inout(reg) short, inout(reg) long);
    assert_eq!((short >> 16, long >> 32), (u64::MAX >> 16, 0));
    show!(first, second, core, seed, id, short, long);
}

unsafe fn cpu_affinity() {
    let allowed = filled(|set| sched_getaffinity(0, size_of::<cpu_set_t>(), set));
    let last = (0..1024).rfind(|&cpu| CPU_ISSET(cpu, &allowed)).unwrap();
    let mut only = zeroed();
    CPU_SET(last, &mut only);
    ok(sched_setaffinity(0, size_of::<cpu_set_t>(), &only));
    assert_eq!(filled(|set| sched_getaffinity(0, size_of::<cpu_set_t>(), set)), only);
    show!(CPU_COUNT(&allowed), ok(sched_getcpu()), thread::available_parallelism(), getpid());
}

unsafe fn user_identity() {
    let [mut real, mut effective, mut saved] = [u32::MAX; 3];
    ok(getresuid(&mut real, &mut effective, &mut saved));
    assert_eq!((real, effective), (getuid(), geteuid()));
    ok(getresgid(&mut real, &mut effective, &mut saved));
    assert_eq!((real, effective), (getgid(), getegid()));
    let mut groups = vec![u32::MAX; ok(getgroups(0, null_mut())) as usize];
    ok(getgroups(groups.len() as c_int, groups.as_mut_ptr()));
    assert_eq!(gettid(), getpid());
    let name = getpwuid(getuid()).as_ref().map(|user| CStr::from_ptr(user.pw_name));
    show!(groups, name, getpid(), getppid(), getpgrp(), getsid(0));
}

unsafe fn system_identity() {
    let name = filled(|name| uname(name));
    assert_eq!(CStr::from_ptr(name.sysname.as_ptr()), c"Linux");
    show!(CStr::from_ptr(name.release.as_ptr()), filled(|info| sysinfo(info)));
    show!(
        ok(sched_getscheduler(0)),
        filled(|param| sched_getparam(0, param)),
        getpriority(PRIO_PROCESS, 0)
    );
}

unsafe fn resource_limits() {
    set_limit(RLIMIT_NOFILE, 20);
    let opened: Vec<_> = (0..30).map(|_| dup(0)).take_while(|&fd| fd >= 0).collect();
    assert_eq!(opened.last(), Some(&19));
    fails(dup(0), EMFILE);
    show!(opened, filled(|limit| getrlimit(RLIMIT_STACK, limit)), getpid());
}

unsafe fn environment() {
    let word = nonce().to_string();
    std::env::set_var("PROGRAMS_WORD", &word);
    assert_eq!(std::env::var("PROGRAMS_WORD").unwrap(), word);
    let all = format!("{:?}", std::env::vars_os().collect::<Vec<_>>());
    show!(digest(all.as_bytes()), std::env::current_dir());
    assert!(std::env::current_exe().unwrap().ends_with("programs"));
    assert!(fs::read("/proc/self/cmdline").unwrap().ends_with(b"::environment\0"));
}

/// The program's own code is listed as executable, and its stack as its stack.
unsafe fn own_maps() {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let line_of = |address: usize| {
        let holds = |line: &&str| {
            let mut bounds =
                line.split(['-', ' ']).map(|hex| usize::from_str_radix(hex, 16).unwrap());
            (bounds.next().unwrap()..bounds.next().unwrap()).contains(&address)
        };
        maps.lines().find(holds).unwrap()
    };
    let code = line_of(own_maps as *const () as usize);
    assert!(code.contains(" r-xp ") && code.ends_with("programs"), "{code}");
    assert!(line_of(&raw const maps as usize).ends_with("[stack]"));
    print!("{maps}");
}

unsafe fn process_attributes() {
    let name = CString::new(format!("{:08x}", nonce() as u32)).unwrap();
    ok(prctl(PR_SET_NAME, name.as_ptr()));
    let stored = filled(|name: *mut [u8; 16]| prctl(PR_GET_NAME, name));
    assert_eq!(CStr::from_bytes_until_nul(&stored).unwrap(), &*name);
    ok(prctl(PR_SET_PDEATHSIG, SIGKILL as usize));
    assert_eq!(filled(|signal: *mut c_int| prctl(PR_GET_PDEATHSIG, signal)), SIGKILL);
    umask(0o027);
    assert_eq!(umask(0), 0o027);
    show!(stored, ok(prctl(PR_GET_DUMPABLE)));
}

unsafe fn unknown_call() {
    fails(syscall(1000), ENOSYS);
    let fd = new_file(c"file", b"");
    fails(ioctl(fd, 0x7e7e, 0_usize), ENOTTY);
    show!(getpid());
}

/// Libraries probe for these, and fall back if they are refused.
unsafe fn newer_interfaces() {
    for number in [SYS_clone3, SYS_rseq, SYS_io_uring_setup] {
        assert_eq!(syscall(number, 0_usize, 0_usize, 0_usize, 0_usize), -1);
        show!(number, errno(), getpid());
    }
}

/// A call that cannot write its result fails; it does not fault.
unsafe fn bad_pointers() {
    let nowhere = map(PAGE, PROT_READ, PRIVATE_MEMORY, -1);
    let fd = new_file(c"file", &noise(8));
    fails(read(fd, nowhere, 8), EFAULT);
    fails(syscall(SYS_fstat, fd, nowhere), EFAULT);
    fails(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, nowhere), EFAULT);
    fails(syscall(SYS_statx, 0, 0_usize, 0, STATX_ALL, 0_usize), EFAULT);
    fails(syscall(SYS_openat, AT_FDCWD, 8_usize, O_RDONLY), EFAULT);
    fails(syscall(SYS_rt_sigprocmask, SIG_BLOCK, 8_usize, 0_usize, 8_usize), EFAULT);
    show!(get_word(fd));
}
