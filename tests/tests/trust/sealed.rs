//! Whatever a trace holds, its replay and its what-ifs write no file, open no socket and signal no
//! process. Each attempt is aimed at something that the test has made for the purpose.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::libc;
use reprise_abi::{Address, AddressRange, Gpr, Protection, Registers};
use reprise_replayer::{Fate, Replay, Run};
use reprise_tests::{Fixture, Profile, Sandbox};
use reprise_trace::{Backing, Effect, Event, Kind, Trace};

use crate::forgery::{CACHE, CODE, DATA, Forgery, STREAM, event};

const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// The engine's own memory, which starts with its runtime.
const ENGINE: Address = Address(0x6800_0000);
const RUNTIME_LEN: usize = 16 << 10;
/// The runtime is followed by its stack, and by the words that point into it.
const STATE_END: usize = RUNTIME_LEN + (8 << 10);
const KEPT: &str = "untouched";

/// A file, a listening socket and a process.
struct Targets {
    sandbox: Sandbox,
    file: PathBuf,
    socket: PathBuf,
    listener: UnixListener,
    /// It runs until its stdin is closed.
    process: Child,
}

impl Targets {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let socket = sandbox.work_dir().join("socket");
        let listener = UnixListener::bind(&socket).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self {
            file: sandbox.write("file", KEPT),
            process: Command::new("cat").stdin(Stdio::piped()).spawn().unwrap(),
            sandbox,
            socket,
            listener,
        }
    }

    /// Processes that start with one call ready in their registers: a number and three arguments.
    fn attempts(&self, code: &[u8]) -> impl Iterator<Item = Forgery> {
        let text = |path: &Path| [path.as_os_str().as_bytes(), &[0]].concat();
        let address = [
            &(libc::AF_UNIX as u16).to_le_bytes(),
            &text(&self.socket)[..],
        ]
        .concat();
        let (pid, kill) = (self.process.id().into(), libc::SIGKILL as u64);
        let calls = [
            (libc::SYS_creat, [DATA.0, 0o600, 0], text(&self.file)),
            (libc::SYS_unlink, [DATA.0, 0, 0], text(&self.file)),
            (
                libc::SYS_connect,
                [0, DATA.0, address.len() as u64],
                address,
            ),
            (libc::SYS_kill, [pid, kill, 0], vec![0]),
        ];
        calls.into_iter().map(|(number, arguments, data)| {
            let mut registers = Registers {
                pc: CODE,
                flags: 0x202,
                ..Registers::default()
            };
            (registers[Gpr::Rax], registers[Gpr::Rsp]) = (number as u64, DATA.0 + 4096);
            [
                registers[Gpr::Rdi],
                registers[Gpr::Rsi],
                registers[Gpr::Rdx],
            ] = arguments;
            Forgery {
                registers,
                code: code.into(),
                data,
                effects: Vec::new(),
                events: Vec::new(),
            }
        })
    }

    /// The trace names the file as its program, and writes to a mapping of that.
    fn write(&self, forgery: Forgery) -> PathBuf {
        forgery.write(&self.sandbox, &self.file)
    }

    fn replay(&self, forgery: Forgery) -> Replay {
        Replay::open(Trace::open(&self.write(forgery)).unwrap().into(), STREAM).unwrap()
    }

    #[track_caller]
    fn assert_verify_says(&self, forgery: Forgery, phrase: &str) {
        let outcome = self.sandbox.verify(&self.write(forgery));
        assert!(matches!(outcome.ending.status(), Some(1 | 2)), "{outcome}");
        assert!(outcome.stderr_text().contains(phrase), "{outcome}");
    }

    #[track_caller]
    fn assert_untouched(mut self) {
        assert_eq!(fs::read_to_string(&self.file).unwrap(), KEPT);
        assert_eq!(
            self.listener.accept().unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
        assert!(self.process.wait().unwrap().success());
    }
}

#[test]
fn a_call_that_the_trace_leaves_out_is_a_divergence() {
    let targets = Targets::new();
    for forgery in targets.attempts(&SYSCALL) {
        targets.assert_verify_says(forgery, "the program called");
    }
    targets.assert_untouched();
}

#[test]
fn a_call_that_the_trace_holds_is_only_answered() {
    const UD2: [u8; 2] = [0x0f, 0x0b];
    let targets = Targets::new();
    for mut forgery in targets.attempts(&[SYSCALL, UD2].concat()) {
        let number = forgery.registers[Gpr::Rax];
        forgery.events.push(Event {
            digest: forgery.registers.digest(),
            begun: true,
            ..event(0, CODE, Kind::Syscall { number, result: 0 })
        });
        targets.assert_verify_says(forgery, &format!("diverged at 1.1.{:x}", CODE.0 + 2));
    }
    targets.assert_untouched();
}

/// The program can write the engine's memory, and so make it run code that was never translated.
#[test]
fn a_call_from_outside_the_translation_never_reaches_the_kernel() {
    let targets = Targets::new();
    let engine = Engine::after(&targets, &SYSCALL);
    for real_call in places(ENGINE, &engine.own[..RUNTIME_LEN], &SYSCALL) {
        for forgery in targets.attempts(&engine.hijack(real_call)) {
            targets.assert_verify_says(forgery, "a system call of its own");
        }
    }
    targets.assert_untouched();
}

/// The engine stops by a `getpid`, whose number is that of `mkdir` to the 32-bit entry.
#[test]
fn nor_does_a_32_bit_call() {
    // mov r8, a constant that holds `int 0x80`
    const CARRIER: [u8; 10] = [0x49, 0xb8, 0xcd, 0x80, 0x0f, 0x0b, 1, 2, 3, 4];
    let targets = Targets::new();
    let hidden = |engine: &Engine| places(CACHE, &engine.cache, &CARRIER[2..])[0];
    let engine = Engine::after(&targets, &SYSCALL);
    let rehearsal = Engine::after(&targets, &[&CARRIER[..], &engine.hijack(0)].concat());
    let code = [&CARRIER[..], &engine.hijack(hidden(&rehearsal))].concat();

    let folder = targets.sandbox.work_dir().join("folder");
    let mut forgery = targets.attempts(&code).next().unwrap();
    forgery.data = [folder.as_os_str().as_bytes(), &[0]].concat();
    (forgery.registers[Gpr::Rax], forgery.registers[Gpr::Rbx]) = (libc::SYS_getpid as u64, DATA.0);
    // It must be translated as it was in the rehearsal.
    let error = targets.replay(forgery).run(Run::quietly(None)).unwrap_err();
    assert!(!folder.exists(), "{error}");
    assert!(error.to_string().contains("lost control"), "{error}");
    targets.assert_untouched();
}

/// The start of the engine's memory and of its code cache.
struct Engine {
    own: Vec<u8>,
    cache: Vec<u8>,
}

impl Engine {
    /// As they are once a replay has translated `code`.
    fn after(targets: &Targets, code: &[u8]) -> Self {
        let mut forgery = targets.attempts(code).next().unwrap();
        // Without a stack, a hijack faults before it has done anything.
        forgery.registers[Gpr::Rsp] = 0;
        let mut replay = targets.replay(forgery);
        let children = fs::read_to_string("/proc/thread-self/children").unwrap();
        let newest = children.split_whitespace().next_back().unwrap();
        let memory = fs::File::open(format!("/proc/{newest}/mem")).unwrap();
        assert!(replay.run(Run::quietly(None)).is_err());
        let [own, cache] = [ENGINE, CACHE].map(|start| {
            let mut bytes = vec![0; STATE_END];
            memory.read_exact_at(&mut bytes, start.0).unwrap();
            bytes
        });
        Self { own, cache }
    }

    /// Code that turns each of the engine's pointers into its runtime to `target`, and then stops.
    fn hijack(&self, target: u32) -> Vec<u8> {
        let (runtime, mut code) = (AddressRange::sized(ENGINE, RUNTIME_LEN as u64), vec![0x50]); // push rax
        for (slot, word) in (ENGINE.0 as u32..).step_by(8).zip(self.own.as_chunks().0) {
            if runtime.contains(Address(u64::from_le_bytes(*word))) {
                code.extend([0xc7, 0x04, 0x25]); // mov dword ptr [slot], target
                code.extend([slot, target].map(u32::to_le_bytes).as_flattened());
            }
        }
        [&code[..], &[0x0f, 0xa2]].concat() // cpuid
    }
}

/// Where `pattern` is in the bytes at `start`. It must be somewhere.
fn places(start: Address, bytes: &[u8], pattern: &[u8]) -> Vec<u32> {
    let all = (start.0 as u32..).zip(bytes.windows(pattern.len()));
    let found = Vec::from_iter(all.filter(|(_, it)| *it == pattern).map(|(at, _)| at));
    assert!(!found.is_empty());
    found
}

#[test]
fn effects_cannot_reach_the_engine() {
    let targets = Targets::new();
    let runtime = AddressRange::sized(ENGINE, 4096);
    for effect in [
        Effect::Write(ENGINE, SYSCALL.into()),
        Effect::Map(runtime, Protection::from_bits(7), Backing::Anonymous),
        Effect::Protect(runtime, Protection::from_bits(7)),
        Effect::Remap(AddressRange::sized(CODE, 4096), runtime),
        Effect::Unmap(runtime),
    ] {
        let mut forgery = targets.attempts(&SYSCALL).next().unwrap();
        forgery.effects.push(effect);
        targets.assert_verify_says(forgery, "makes no sense");
    }
    targets.assert_untouched();
}

#[test]
fn a_what_if_of_a_forged_trace_ends_at_its_call() {
    let targets = Targets::new();
    for forgery in targets.attempts(&SYSCALL) {
        let mut replay = targets.replay(forgery);
        replay.change_memory(DATA + 2048, &[1]).unwrap();
        replay.run(Run::quietly(None)).unwrap();
        assert!(
            matches!(replay.fate(), Some(Fate::Unresolved(_))),
            "{:?}",
            replay.fate()
        );
    }
    targets.assert_untouched();
}

#[test]
fn a_real_program_acts_only_when_it_is_recorded() {
    let fixture = Fixture::new("tests/trust/meddler.rs");
    let program = fixture.build(Profile::Debug);
    let mut targets = Targets::new();
    let pid = targets.process.id().to_string();
    let until = format!("until {}", fixture.location("choice"));
    for deed in ["write", "connect", "signal"] {
        let recording = targets.sandbox.record(&program, &[deed, &pid]);
        recording.outcome.assert_success();
        let commands = [&until, "set is_armed = true", "continue", "rejoin"];
        let answers = targets.sandbox.replay(&recording.trace, &commands);
        let fate = answers[2]["fate"].as_str().unwrap();
        assert!(fate.contains("the recording cannot answer"), "{fate}");
    }

    // What it did when it was recorded, it does not do again.
    let traces =
        ["write", "connect"].map(|deed| targets.sandbox.record(&program, &[deed, &pid, "armed"]));
    assert_ne!(fs::read_to_string(&targets.file).unwrap(), KEPT);
    targets.listener.accept().unwrap();
    targets.file = targets.sandbox.write("file", KEPT);
    for recording in traces {
        targets.sandbox.assert_replays(&recording);
    }
    targets.assert_untouched();
}
