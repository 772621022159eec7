//! Finds who asks for an input, from a stack that is whole or from a copy of its top.

use reprise_abi::{Address, Memory, Registers};
use reprise_debuginfo::Program;
use rustc_hash::FxHashMap;

use super::Asker;

/// Like the dynamic loader, these reach outside in nearly every process.
const SETTING_UP: [&str; 4] = ["setlocale", "pthread_getattr_np", "malloc", "calloc"];
/// Its caller is the `main` that the compiler writes for tests, and puts in the user's file.
const TEST_HARNESS: &str = "test::test_main_static";

/// A way by which the program has come to a system call.
pub struct Route {
    /// `None` if no frame explains it.
    pub asker: Option<Asker>,
    /// The return addresses that tell it from others, each with where it lies.
    returns: Vec<(Address, Address)>,
}

impl Route {
    pub fn of(program: &Program, registers: &Registers, memory: &dyn Memory) -> Self {
        let (mut asker, mut returns, mut slot) = (None, Vec::new(), None);
        for frame in program.frames(registers, None, memory) {
            returns.extend(slot.map(|slot| (slot, frame.pc)));
            slot = frame.cfa.filter(|_| !frame.is_inlined).map(|cfa| cfa - 8);
            let module = program.module_at(frame.lookup_pc);
            let file = module.and_then(|module| module.path().file_name()?.to_str());
            let function = frame.place.function.as_deref().unwrap_or_default();
            if frame.place.is_user {
                asker = Some(Asker::User(frame.place));
                break;
            }
            if function == TEST_HARNESS {
                asker = Some(Asker::Runtime);
                break;
            }
            if file.is_some_and(|file| file.starts_with("ld-")) || SETTING_UP.contains(&function) {
                asker = Some(Asker::Runtime);
            }
        }
        Self { asker, returns }
    }

    /// How much of the stack it takes to recognise it.
    pub fn depth(&self, sp: Address) -> u64 {
        self.returns.last().map_or(0, |&(slot, _)| slot + 8 - sp)
    }
}

/// The routes that have been seen, by their instruction and stack pointer. Comparing a few words is
/// much cheaper than unwinding.
#[derive(Default)]
pub struct Routes(FxHashMap<(Address, Address), Vec<Route>>);

impl Routes {
    pub fn find(&self, registers: &Registers, stack: &dyn Memory) -> Option<&Route> {
        let is_there = |&(slot, value): &(Address, Address)| stack.read_u64(slot) == Ok(value.0);
        let known = self.0.get(&(registers.pc, registers.sp()))?;
        known
            .iter()
            .find(|route| route.returns.iter().all(is_there))
    }

    pub fn add(&mut self, registers: &Registers, route: Route) {
        let known = self.0.entry((registers.pc, registers.sp())).or_default();
        if known.iter().all(|other| other.returns != route.returns) {
            known.push(route);
        }
    }
}
