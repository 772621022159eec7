//! A process that becomes another program.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

programs![
    chain,
    after_fork,
    from_thread,
    under_running_threads,
    from_handler,
    failures,
    script,
    shell_pipeline,
    by_descriptor,
    through_the_loader,
    keeps_descriptors,
    resets_signal_state,
    timer_survives,
    huge_arguments,
    rewritten_binary,
];

fn become_again(argument: u64) -> ! {
    panic!("{}", again(argument).exec())
}

fn write_executable(path: &str, contents: &[u8]) {
    fs::write(path, contents).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
}

unsafe fn chain() {
    let stage = second_stage().unwrap_or(0);
    show!(stage, getpid(), nonce());
    if stage < 2 {
        become_again(stage + 1);
    }
}

/// A hook makes std use `fork` instead of `posix_spawn`.
unsafe fn after_fork() {
    let mut command = Command::new("echo");
    command.arg(nonce().to_string()).pre_exec(|| Ok(()));
    assert!(command.status().unwrap().success());
}

/// Trap: the thread takes over the leader's id, and its own never reports again.
unsafe fn from_thread() {
    match second_stage() {
        None => soon(|| become_again(getpid() as u64)).join().unwrap(),
        Some(leader) => assert_eq!(gettid() as u64, leader),
    }
    show!(gettid(), thread::spawn(|| gettid()).join().unwrap());
}

unsafe fn under_running_threads() {
    if second_stage().is_none() {
        thread::spawn(|| spin_until(&AtomicU64::new(0), 1));
        thread::spawn(thread::park);
        thread::spawn(|| try_read(new_pipe()[0]));
        thread::sleep(MOMENT);
        become_again(0);
    }
    assert_eq!(fs::read_dir("/proc/self/task").unwrap().count(), 1);
    show!(nonce());
}

/// The handler never returns, so its signal stays blocked.
unsafe fn from_handler() {
    extern "C" fn leave(_: c_int, _: &siginfo_t, _: &mut ucontext_t) {
        become_again(0);
    }
    if second_stage().is_none() {
        handle(SIGUSR1, SA_ONSTACK, leave);
        ok(raise(SIGUSR1));
    }
    assert!(is_blocked(SIGUSR1));
    show!(nonce());
}

unsafe fn failures() {
    fs::write("plain", "").unwrap();
    write_executable("noise", b"neither a script nor a binary");
    write_executable("orphan", b"#!./missing\n");
    for (path, error) in
        [(c"missing", ENOENT), (c"plain", EACCES), (c"noise", ENOEXEC), (c"orphan", ENOENT)]
    {
        fails(execv(path.as_ptr(), [path.as_ptr(), null()].as_ptr()), error);
    }
    show!(nonce());
}

unsafe fn script() {
    write_executable("script", b"#!/bin/sh -e\necho \"$0 $1 $$\"\n");
    panic!("{}", Command::new("./script").arg(nonce().to_string()).exec());
}

unsafe fn shell_pipeline() {
    let line = "head -c 64 /dev/urandom | od -An -tx1 | sort && test \"$(echo $$)\" = $$";
    assert!(Command::new("sh").args(["-c", line]).status().unwrap().success());
}

/// The new program has no name in any folder.
unsafe fn by_descriptor() {
    let (fd, word) = (
        ok(memfd_create(c"echo".as_ptr(), MFD_CLOEXEC)),
        CString::new(nonce().to_string()).unwrap(),
    );
    put(fd, &fs::read("/bin/sh").unwrap());
    let arguments = [c"sh".as_ptr(), c"-c".as_ptr(), c"echo $0".as_ptr(), word.as_ptr(), null()];
    ok(fexecve(fd, arguments.as_ptr(), [null()].as_ptr()));
}

/// The kernel maps only ld.so, which then maps the program.
unsafe fn through_the_loader() {
    panic!(
        "{}",
        Command::new("/lib64/ld-linux-x86-64.so.2").args(["/bin/sh", "-c", "echo $$"]).exec()
    );
}

unsafe fn keeps_descriptors() {
    if second_stage().is_none() {
        ok(dup2(new_file(c"file", &noise(8)), 50));
        ok(dup2(1, 51));
        ok(dup3(1, 52, O_CLOEXEC));
        become_again(0);
    }
    fails(fcntl(52, F_GETFD), EBADF);
    put(51, format!("{}\n", get_word(50)).as_bytes());
}

/// Handlers go; ignored, blocked and pending signals stay.
unsafe fn resets_signal_state() {
    if second_stage().is_none() {
        count(SIGUSR1, 0);
        signal(SIGUSR2, SIG_IGN);
        mask(SIG_BLOCK, &[SIGUSR1]);
        ok(raise(SIGUSR1));
        become_again(0);
    }
    assert_eq!([SIGUSR1, SIGUSR2].map(|signal| disposition(signal)), [SIG_DFL, SIG_IGN]);
    let calls = count(SIGUSR1, 0);
    mask(SIG_UNBLOCK, &[SIGUSR1]);
    assert_eq!(calls.load(SeqCst), 1);
    show!(getpid());
}

/// The signal is blocked, since the kernel does not rearm a timer whose signal is ignored.
unsafe fn timer_survives() {
    if second_stage().is_none() {
        mask(SIG_BLOCK, &[SIGALRM]);
        repeat_timer(ITIMER_REAL, 2000);
        become_again(0);
    }
    let calls = count(SIGALRM, SA_RESTART);
    mask(SIG_UNBLOCK, &[SIGALRM]);
    show!(spin_until(calls, 2), getpid());
    repeat_timer(ITIMER_REAL, 0);
}

/// The first stack is larger than the kernel's usual first mapping for it.
unsafe fn huge_arguments() {
    if second_stage().is_none() {
        panic!("{}", again(0).args(vec![nonce().to_string(); 20_000]).env_clear().exec());
    }
    assert_eq!((std::env::args().len(), std::env::vars().count()), (20_003, 0));
    show!(std::env::args().next_back());
}

/// One path, and one inode, holds two programs in turn.
unsafe fn rewritten_binary() {
    for (source, succeeds) in [("/bin/true", true), ("/bin/false", false)] {
        let name = source.rsplit('/').next().unwrap();
        write_executable("program", &fs::read(source).unwrap());
        assert_eq!(Command::new("./program").arg0(name).status().unwrap().success(), succeeds);
    }
    show!(getpid());
}
