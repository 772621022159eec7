//! Made-up machine code, run twice in step: by the processor, an instruction at a time, and from
//! its translation. Wherever both stop, they must agree on the registers, the memory and the ticks.

mod image;
mod native;
mod process;

use std::cell::RefCell;
use std::rc::Rc;

use arbitrary::Unstructured;
use reprise_abi::{Address, AddressRange, Memory, Registers, Ticks};
use reprise_machine::{Context, Phase, Pin, Probe, ProbeFilter, ProbeRecord, ResumeRequest, Stop};

use self::image::{DATA, Image};
use self::native::{Halt, Native};
use self::process::Process;

const ARITHMETIC_FLAGS: u64 = 0x8d5;
/// The others are the kernel's business, or show that the processor is being stepped.
const PROGRAM_FLAGS: u64 = ARITHMETIC_FLAGS | 0x400;
const MOST_RESUMES: usize = 12;

thread_local! {
    static PROCESSES: RefCell<(Native, Process)> = {
        std::mem::forget(Pin::here());
        RefCell::new((Native::new(), Process::new()))
    };
}

/// Compares the two runs of the program that the input stands for. Gives how many instructions ran.
pub fn compare(input: &[u8]) -> usize {
    let mut input = Unstructured::new(input);
    let mut random = fastrand::Rng::with_seed(input.arbitrary::<u16>().unwrap_or(0).into());
    let image = Image::new(&mut input, &mut random);
    PROCESSES.with_borrow_mut(|(native, translated)| {
        native.process.load(&image);
        translated.load(&image);
        let watch = add_hooks(translated, &image, &mut random);
        let (mut registers, mut instructions) = (image.registers, 0);
        for _ in 0..MOST_RESUMES {
            let Some(run) = native.run(registers, random.usize(1..60)) else {
                break;
            };
            instructions += run.instructions;
            let watched =
                |it: &Process| watch.map(|range| it.machine.read_vec(range.start, range.len()));
            let before = watched(translated);
            let found = follow(translated, registers, &run, &image);
            let is_recorded = ProbeRecord::all(translated.machine.records())
                .any(|record| record.store().is_some());
            // The push of a return address does not count as a write.
            assert!(
                is_recorded || run.has_called || watched(translated) == before,
                "a write escaped {watch:x?} from {registers:x?} in {run:x?}\n{image}"
            );
            let ignored = match run.halt {
                Halt::Special => 0,
                // They may be dead here, and the translation is then free to use them.
                _ => ARITHMETIC_FLAGS,
            };
            let visible = |it: Registers| Registers {
                flags: it.flags & PROGRAM_FLAGS & !ignored,
                ..it
            };
            assert_eq!(visible(found), visible(run.registers), "{run:x?}\n{image}");
            if let Some(part) = translated.difference(&native.process, &image) {
                panic!("{part} differs after {run:x?}\n{image}");
            }
            registers = run.registers;
            registers.flags =
                registers.flags & PROGRAM_FLAGS | image.registers.flags & !PROGRAM_FLAGS;
            // What stopped it is skipped, so that the code after that has its turn.
            match run.halt {
                Halt::Paused => {}
                _ if !image.has_instruction(registers.pc) => {
                    registers.pc = image.any_label(&mut random)
                }
                _ => registers.pc = image.label_after(registers.pc),
            }
        }
        instructions
    })
}

/// Runs the translation as far as the processor went, and checks that it stops for the same reason.
fn follow(
    process: &mut Process,
    mut registers: Registers,
    run: &native::Run,
    image: &Image,
) -> Registers {
    let Process { machine, tracee } = process;
    let (end, is_paused) = (run.registers.pc, run.halt == Halt::Paused);
    if is_paused {
        machine.cache.add_breakpoint(end);
    }
    let request = ResumeRequest {
        phase: Phase::Arrived,
        start: Ticks(0),
        budget: if is_paused { run.ticks } else { 1 << 20 },
        eager: false,
    };
    machine.clear_records();
    let vectors = tracee.vectors().unwrap().into();
    let mut context = Context { registers, vectors };
    let pause = machine.run(tracee, &mut context, request);
    registers = context.registers;
    let pause = pause.unwrap_or_else(|error| panic!("{error}, for {run:x?}\n{image}"));
    if is_paused {
        machine.cache.remove_breakpoint(end);
    }
    let agrees = match (run.halt, pause.stop) {
        (Halt::Fault(signal, address), Stop::Fault(info)) => {
            // Other signals give the address of the instruction, which the recorder puts right.
            signal == info.signal() && (signal != libc::SIGSEGV || address == info.address())
        }
        (Halt::Paused, Stop::Breakpoint) | (Halt::Special, Stop::Special | Stop::Syscall) => true,
        _ => false,
    };
    assert!(
        agrees && pause.ticks == run.ticks,
        "{pause:x?} at {registers:x?}, for {run:x?}\n{image}"
    );
    registers
}

/// None of these may change what the program does. Gives the watch, if it is one that sees all writes.
fn add_hooks(
    process: &mut Process,
    image: &Image,
    random: &mut fastrand::Rng,
) -> Option<AddressRange> {
    let machine = &mut process.machine;
    let mut probed: Vec<_> = (0..random.usize(..4))
        .map(|_| image.any_label(random))
        .collect();
    probed.sort();
    probed.dedup();
    machine.cache.set_probes(Rc::new(move |range| {
        let probe = |&address: &Address| Probe {
            address,
            frame: None,
            captures: Vec::new(),
        };
        probed
            .iter()
            .filter(|&&it| range.contains(it))
            .map(probe)
            .collect()
    }));
    let watch = AddressRange::sized(
        DATA.start + random.u64(..DATA.len() - 512),
        random.u64(1..512),
    );
    let (watch, on_stack) = (random.bool().then_some(watch), random.bool());
    machine.set_watches(watch.into_iter().collect(), on_stack);
    machine.set_probe_filter(ProbeFilter {
        frame_floor: Address::NULL,
        stores: true,
        limit: ProbeFilter::MAX_LIMIT,
    });
    watch.filter(|_| on_stack)
}
