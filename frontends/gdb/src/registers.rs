//! The registers as gdb knows them: one table gives both their description and their bytes.

use std::fmt::Write;
use std::sync::LazyLock;

use gdbstub::arch::{self, Arch};
use reprise_debugger::types::{Gpr, Registers, VectorState};

/// x86-64 with AVX, which is all that a recorded program is offered.
pub enum Amd64 {}

impl Arch for Amd64 {
    type Usize = u64;
    type Registers = RegisterFile;
    type BreakpointKind = usize;
    type RegId = ();

    fn target_description_xml() -> Option<&'static str> {
        static XML: LazyLock<String> = LazyLock::new(describe);
        Some(&XML)
    }
}

/// Where a register's value comes from.
#[derive(Clone, Copy)]
enum Source {
    Gpr(Gpr),
    Pc,
    Flags,
    FsBase,
    GsBase,
    Constant(u64),
    /// This many bytes at this offset of the `xsave` area.
    Saved(usize, usize),
    X87Tags,
    /// It would point into translated code, or is not kept.
    Unknown,
}

struct Register {
    feature: &'static str,
    name: String,
    len: usize,
    kind: &'static str,
    source: Source,
}

const X87_STACK: usize = 32;

static ALL: LazyLock<Vec<Register>> = LazyLock::new(|| {
    use Gpr::*;
    use Source::{Constant, Saved, Unknown};
    let mut all = Vec::new();
    let mut add = |feature, name: &str, len, kind, source| {
        all.push(Register {
            feature,
            name: name.to_lowercase(),
            len,
            kind,
            source,
        })
    };
    for gpr in [&[Rax, Rbx, Rcx, Rdx, Rsi, Rdi, Rbp, Rsp], &Gpr::ALL[8..]].concat() {
        let kind = match gpr {
            Rbp | Rsp => "data_ptr",
            _ => "int64",
        };
        add("core", &format!("{gpr:?}"), 8, kind, Source::Gpr(gpr));
    }
    add("core", "rip", 8, "code_ptr", Source::Pc);
    add("core", "eflags", 4, "eflags", Source::Flags);
    add("core", "cs", 4, "int32", Constant(0x33));
    add("core", "ss", 4, "int32", Constant(0x2b));
    for name in ["ds", "es", "fs", "gs"] {
        add("core", name, 4, "int32", Constant(0));
    }
    for n in 0..8 {
        let source = Saved(X87_STACK + 16 * n, 10);
        add("core", &format!("st{n}"), 10, "i387_ext", source);
    }
    add("core", "fctrl", 4, "int", Saved(0, 2));
    add("core", "fstat", 4, "int", Saved(2, 2));
    add("core", "ftag", 4, "int", Source::X87Tags);
    for name in ["fiseg", "fioff", "foseg", "fooff", "fop"] {
        add("core", name, 4, "int", Unknown);
    }
    for n in 0..16 {
        let source = Saved(160 + 16 * n, 16);
        add("sse", &format!("xmm{n}"), 16, "vec128", source);
    }
    add("sse", "mxcsr", 4, "uint32", Saved(24, 4));
    add("linux", "orig_rax", 8, "int", Constant(u64::MAX));
    add("segments", "fs_base", 8, "int", Source::FsBase);
    add("segments", "gs_base", 8, "int", Source::GsBase);
    for n in 0..16 {
        let source = Saved(576 + 16 * n, 16);
        add("avx", &format!("ymm{n}h"), 16, "uint128", source);
    }
    all
});

/// The types that a feature's registers need, beyond gdb's own.
fn types(feature: &str) -> String {
    let mut xml = String::new();
    if feature == "core" {
        let flags = ["CF", "PF", "AF", "ZF", "SF", "TF", "IF", "DF", "OF"];
        xml += r#"<flags id="eflags" size="4">"#;
        for (name, bit) in flags.into_iter().zip([0, 2, 4, 6, 7, 8, 9, 10, 11]) {
            let _ = write!(xml, r#"<field name="{name}" start="{bit}" end="{bit}"/>"#);
        }
        xml += "</flags>";
    } else if feature == "sse" {
        let mut fields = String::new();
        for (count, name, kind) in [
            (4, "float", "ieee_single"),
            (2, "double", "ieee_double"),
            (16, "int8", "int8"),
            (8, "int16", "int16"),
            (4, "int32", "int32"),
            (2, "int64", "int64"),
        ] {
            let id = format!("v{count}_{name}");
            let _ = write!(xml, r#"<vector id="{id}" type="{kind}" count="{count}"/>"#);
            let _ = write!(fields, r#"<field name="{id}" type="{id}"/>"#);
        }
        let whole = r#"<field name="uint128" type="uint128"/>"#;
        let _ = write!(xml, r#"<union id="vec128">{fields}{whole}</union>"#);
    }
    xml
}

fn describe() -> String {
    let mut xml =
        String::from("<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>");
    for group in ALL.chunk_by(|a, b| a.feature == b.feature) {
        let (feature, types) = (group[0].feature, types(group[0].feature));
        let _ = write!(xml, r#"<feature name="org.gnu.gdb.i386.{feature}">{types}"#);
        for register in group {
            let (name, bits, kind) = (&register.name, 8 * register.len, register.kind);
            xml += &format!(r#"<reg name="{name}" bitsize="{bits}" type="{kind}"/>"#);
        }
        xml += "</feature>";
    }
    xml + "</target>"
}

/// All the registers of a thread, in gdb's order. A byte that is not known is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RegisterFile {
    pc: u64,
    bytes: Vec<Option<u8>>,
}

impl RegisterFile {
    pub fn unknown() -> Self {
        let bytes = vec![None; ALL.iter().map(|register| register.len).sum()];
        Self { pc: 0, bytes }
    }

    pub fn new(registers: &Registers, VectorState(area): &VectorState) -> Self {
        // Zeros are left off the end of the area.
        let saved = |at: usize, len: usize| {
            let byte = |index| area.get(index).copied().unwrap_or(0);
            (at..at + len).rfold(0, |value, index| value << 8 | u128::from(byte(index)))
        };
        let mut bytes = Vec::new();
        for register in ALL.iter() {
            let value: Option<u128> = match register.source {
                Source::Gpr(gpr) => Some(registers[gpr].into()),
                Source::Pc => Some(registers.pc.0.into()),
                Source::Flags => Some(registers.flags.into()),
                Source::FsBase => Some(registers.fs_base.0.into()),
                Source::GsBase => Some(registers.gs_base.0.into()),
                Source::Constant(value) => Some(value.into()),
                Source::Saved(at, len) => Some(saved(at, len)),
                Source::X87Tags => Some(x87_tags(saved)),
                Source::Unknown => None,
            };
            bytes.extend((0..register.len).map(|index| Some(value?.to_le_bytes()[index])));
        }
        let pc = registers.pc.0;
        Self { pc, bytes }
    }
}

/// `xsave` keeps a bit for each x87 register, and gdb wants the two that say what it holds.
fn x87_tags(saved: impl Fn(usize, usize) -> u128) -> u128 {
    let (top, used) = (saved(2, 2) as usize >> 11 & 7, saved(4, 1));
    let tag = |physical: usize| {
        let value = saved(X87_STACK + 16 * ((physical + 8 - top) % 8), 10);
        match (value >> 64 & 0x7fff, value as u64) {
            _ if used >> physical & 1 == 0 => 3,
            (0, 0) => 1,
            (1..0x7fff, mantissa) if mantissa >> 63 == 1 => 0,
            _ => 2,
        }
    };
    (0..8).map(|physical| tag(physical) << (2 * physical)).sum()
}

impl arch::Registers for RegisterFile {
    type ProgramCounter = u64;

    fn pc(&self) -> u64 {
        self.pc
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.bytes.iter().copied().for_each(write_byte);
    }

    /// A write is refused whatever it holds.
    fn gdb_deserialize(&mut self, _: &[u8]) -> Result<(), ()> {
        Ok(())
    }
}
