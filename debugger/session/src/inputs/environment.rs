//! Uses of environment variables. They make no system call, so probes on the C library find them.

use reprise_abi::{Address, Gpr, Memory, Registers, stand_in};
use reprise_replayer::Probes;
use reprise_runtimes::{glibc, stdlib};
use reprise_symbols::Program;

use super::{Access, InputKind};
use crate::lines;

/// The kernel's limit on one variable.
const LONGEST: usize = 128 << 10;

#[derive(Clone, Copy)]
enum Function {
    Get,
    Set,
    /// Like `Set`, with `NAME=value` in one string.
    Put,
    Remove,
    /// It does this to every variable.
    All(&'static str),
}

/// `secure_getenv` is missing, since it calls `getenv`.
const FUNCTIONS: [(&str, Function); 5] = [
    ("getenv", Function::Get),
    ("setenv", Function::Set),
    ("putenv", Function::Put),
    ("unsetenv", Function::Remove),
    ("clearenv", Function::All("remove")),
];

/// Where one address space keeps its environment, and the functions that use it.
pub struct Environment {
    functions: Vec<(Address, Function)>,
    environ: Option<Address>,
}

impl Environment {
    pub fn of(program: &Program) -> Self {
        let home = |entry| Some(program.module_at(entry)?.path());
        let c_library = program.symbol(glibc::START).and_then(home);
        // bash has functions of these names that work on its own variables.
        let find = |&(name, function)| {
            let entry = program.symbol(name)?;
            (home(entry) == c_library).then_some((entry, function))
        };
        let listers = program.symbols(|name| name == stdlib::LIST_ENVIRONMENT);
        let listers = listers
            .into_iter()
            .map(|entry| (entry, Function::All("read")));
        Self {
            functions: FUNCTIONS.iter().filter_map(find).chain(listers).collect(),
            environ: program.symbol(glibc::ENVIRON),
        }
    }

    pub fn probes(&self) -> Probes {
        lines::fixed(self.functions.iter().map(|&(at, _)| lines::probe(at, None)))
    }

    /// What a thread that stands at one of the probes is about to do.
    pub fn access(&self, registers: &Registers, memory: &dyn Memory) -> Option<Access> {
        let &(_, function) = self.functions.iter().find(|(at, _)| *at == registers.pc)?;
        let argument = |register| text(Address(registers[register]), memory);
        let (action, name, value) = match function {
            Function::Get => {
                let name = argument(Gpr::Rdi)?;
                let value = self.value(name.as_bytes(), memory)?;
                ("read", name, value.map(shown))
            }
            Function::Set => ("set", argument(Gpr::Rdi)?, Some(argument(Gpr::Rsi)?)),
            Function::Put => match argument(Gpr::Rdi)?.split_once('=') {
                Some((name, value)) => ("set", name.into(), Some(value.into())),
                None => ("remove", argument(Gpr::Rdi)?, None),
            },
            Function::Remove => ("remove", argument(Gpr::Rdi)?, None),
            Function::All(action) => (action, "*".into(), None),
        };
        Some(Access {
            value,
            ..Access::new(InputKind::Environment, action, name)
        })
    }

    /// If the thread is about to call `getenv` and will find a value: the name, and that value.
    pub fn lookup(&self, registers: &Registers, memory: &dyn Memory) -> Option<(Vec<u8>, Vec<u8>)> {
        let is_here = |&(at, it): &(_, Function)| at == registers.pc && matches!(it, Function::Get);
        self.functions.iter().copied().find(is_here)?;
        let name = (memory.read_c_string(Address(registers[Gpr::Rdi]), LONGEST)).ok()?;
        let value = self.value(&name, memory)??;
        Some((name, value))
    }

    /// What `getenv` will return, if that can be told.
    fn value(&self, name: &[u8], memory: &dyn Memory) -> Option<Option<Vec<u8>>> {
        let list = Address(memory.read_u64(self.environ?).ok()?);
        let prefix = [name, b"="].concat();
        // `clearenv` leaves no list at all.
        for entry in memory.read_pointers(list).unwrap_or_default() {
            if memory.read_c_string(entry, prefix.len()).ok()? == prefix {
                let value = entry + prefix.len() as u64;
                return Some(Some(memory.read_c_string(value, LONGEST).ok()?));
            }
        }
        Some(None)
    }
}

fn text(address: Address, memory: &dyn Memory) -> Option<String> {
    memory.read_c_string(address, LONGEST).ok().map(shown)
}

fn shown(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&stand_in::labelled(&bytes).unwrap_or(bytes)).into_owned()
}
