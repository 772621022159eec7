//! The commands that look below the source: registers, memory and machine code.

use capstone::Capstone;
use capstone::arch::x86::{ArchMode, ArchSyntax};
use capstone::arch::{BuildsCapstone, BuildsCapstoneSyntax};
use reprise_abi::{Address, AddressRange, Gpr};
use reprise_symbols::Place;
use serde::{Serialize, Serializer};

use super::syntax;
use crate::caveat::as_text;
use crate::error::refuse;
use crate::motion::LONGEST_INSTRUCTION;
use crate::stack::users_place;
use crate::{Error, Result, Session};

/// The most items that `x` shows.
const MOST_ITEMS: u64 = 1 << 16;

/// Each register of a frame, with its value unless a callee may have overwritten it.
#[derive(Debug)]
pub struct Registers(pub Vec<(String, Option<u64>)>);

impl Serialize for Registers {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let hexadecimal = |value: &Option<u64>| value.map(|value| format!("{value:#x}"));
        to.collect_map(self.0.iter().map(|(name, it)| (name, hexadecimal(it))))
    }
}

/// What `x` is to show.
#[derive(Clone, Copy, Debug)]
pub struct Examine {
    address: Address,
    count: Option<u64>,
    /// Of one item, in bytes.
    size: u64,
    /// One of gdb's letters.
    format: char,
}

/// Some memory.
#[derive(Debug, Serialize)]
pub struct Dump {
    /// Where it starts.
    #[serde(serialize_with = "as_text")]
    pub address: Address,
    /// Its rows, each after its address.
    pub text: String,
    /// In hexadecimal, unless it was read as a string or as code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<String>,
}

/// Some of the program's own code.
#[derive(Debug, Serialize)]
pub struct Disassembly {
    /// In the order of their addresses.
    pub instructions: Vec<Instruction>,
    /// The index of the one that the selected frame stands at.
    #[serde(skip)]
    pub present: usize,
}

/// A machine instruction.
#[derive(Debug, Serialize)]
pub struct Instruction {
    /// Where it is.
    #[serde(serialize_with = "as_text")]
    pub address: Address,
    /// In Intel's syntax.
    pub text: String,
    /// The source that it was made from: the user's, if any.
    #[serde(flatten)]
    pub place: Place,
}

impl Session {
    pub(super) fn registers(&self) -> Registers {
        let frame = self.frame();
        let general = Gpr::ALL.map(|gpr| (format!("{gpr:?}").to_lowercase(), frame.register(gpr)));
        Registers([&general[..], &[("rip".into(), Some(frame.pc.0))]].concat())
    }

    /// Reads the arguments of `x`, such as `/4g $rsp`.
    pub(super) fn parse_examine(&self, arguments: &str) -> Result<Examine> {
        let (modifier, address) = syntax::split_modifier(arguments);
        let letters = modifier.trim_start_matches(|c: char| c.is_ascii_digit());
        let count = match &modifier[..modifier.len() - letters.len()] {
            "" => None,
            digits => Some(syntax::number::<u64>(digits, "a count")?.min(MOST_ITEMS)),
        };
        let (mut size, mut format) = (if letters.contains('c') { 1 } else { 8 }, 'x');
        for letter in letters.chars() {
            match "bhwg".find(letter) {
                Some(power) => size = 1 << power,
                None if "xducsi".contains(letter) => format = letter,
                None => refuse!("no size or format `{letter}`\nhelp: `help x` lists them"),
            }
        }
        Ok(Examine {
            address: self.parse_address(address)?,
            count,
            size,
            format,
        })
    }

    /// A number, a register with an offset, or an expression that is a pointer or a number.
    fn parse_address(&self, text: &str) -> Result<Address> {
        let number = |text: &str| match text.trim().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.trim().parse().ok(),
        };
        let Some(text) = text.strip_prefix('$') else {
            return number(text).map_or_else(|| self.address_of(text), |it| Ok(Address(it)));
        };
        let (name, offset) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
        let name = match name.trim() {
            "pc" => "rip",
            "sp" => "rsp",
            name => name,
        };
        let base = match self.registers().0.iter().find(|(other, _)| other == name) {
            Some(&(_, Some(value))) => Address(value),
            Some(_) => refuse!("`{name}` is not saved in this frame"),
            None => refuse!("no register `{name}`\nhelp: `registers` lists them"),
        };
        match offset
            .split_at_checked(1)
            .map(|(sign, rest)| (sign, number(rest)))
        {
            None => Ok(base),
            Some(("+", Some(distance))) => Ok(base + distance),
            Some((_, Some(distance))) => Ok(base - distance),
            Some((sign, None)) => refuse!("expected a number after `{sign}`"),
        }
    }

    pub(super) fn examine(&self, request: Examine) -> Result<Dump> {
        let (address, count, size) = (request.address, request.count, request.size);
        let mut digits = None;
        let rows = match request.format {
            's' => {
                let bytes = self.memory().read_c_string(address, MOST_ITEMS as usize)?;
                let bytes = reprise_abi::stand_in::labelled(&bytes).unwrap_or(bytes);
                vec![format!("{address}: {:?}", String::from_utf8_lossy(&bytes))]
            }
            'i' => {
                let count = count.unwrap_or(1);
                let range = AddressRange::sized(address, count * LONGEST_INSTRUCTION);
                let code = self.decode(range)?.into_iter().take(count as usize);
                code.map(|(at, text)| format!("{at}: {text}")).collect()
            }
            format => {
                let bytes = (self.memory()).read_vec(address, count.unwrap_or(32 / size) * size)?;
                digits = Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect());
                rows(address, &bytes, size as usize, format)
            }
        };
        Ok(Dump {
            address,
            text: rows.join("\n"),
            bytes: digits,
        })
    }

    pub(super) fn disassemble(&self, whole_function: bool) -> Result<Disassembly> {
        const EACH_SIDE: usize = 12;
        let frame = self.frame();
        let function = self.program().function_range(frame.lookup_pc);
        let near = AddressRange::sized(frame.pc, EACH_SIDE as u64 * LONGEST_INSTRUCTION);
        let code = self.decode(function.unwrap_or(near))?;
        let present = code
            .iter()
            .rposition(|it| it.0 <= frame.lookup_pc)
            .unwrap_or(0);
        let (first, end) = match whole_function {
            true => (0, code.len()),
            false => (present.saturating_sub(EACH_SIDE), present + EACH_SIDE + 1),
        };
        let shown = code.into_iter().take(end).skip(first);
        Ok(Disassembly {
            instructions: shown.map(|it| self.with_place(it)).collect(),
            present: present - first,
        })
    }

    /// The instruction that runs next, if there is one.
    pub(super) fn next_instruction(&self) -> Option<Instruction> {
        let range = AddressRange::sized(self.position().moment.pc, LONGEST_INSTRUCTION);
        Some(self.with_place(self.decode(range).ok()?.into_iter().next()?))
    }

    fn with_place(&self, (address, text): (Address, String)) -> Instruction {
        Instruction {
            address,
            text,
            place: users_place(&self.program().describe(address)),
        }
    }

    /// The program's own instructions, up to the first that is invalid or unreadable.
    fn decode(&self, range: AddressRange) -> Result<Vec<(Address, String)>> {
        let (memory, start) = (self.memory(), range.start);
        let bytes = (memory.read_vec(start, range.len()))
            .or_else(|_| memory.read_vec(start, start.rest_of_page().min(range.len())))?;
        let mut code = disassemble(&bytes, start)?;
        for (_, text) in &mut code {
            text.extend(self.callee(text).map(|name| format!("  ; {name}")));
        }
        Ok(code)
    }

    fn callee(&self, instruction: &str) -> Option<String> {
        let target = instruction
            .strip_prefix("call")?
            .trim()
            .strip_prefix("0x")?;
        let target = Address(u64::from_str_radix(target, 16).ok()?);
        Some(self.program().describe(target).pop()?.function?.to_string())
    }
}

/// Each instruction of some code with its address, up to the first that is invalid.
pub fn disassemble(code: &[u8], start: Address) -> Result<Vec<(Address, String)>> {
    let failed = |error| Error::Refused(format!("cannot disassemble: {error}"));
    let builder = Capstone::new().x86().mode(ArchMode::Mode64);
    let capstone = builder.syntax(ArchSyntax::Intel).build().map_err(failed)?;
    let describe = |instruction: &capstone::Insn<'_>| {
        let mnemonic = instruction.mnemonic().unwrap_or_default();
        let text = format!("{mnemonic:7} {}", instruction.op_str().unwrap_or_default());
        (Address(instruction.address()), text.trim_end().into())
    };
    let decoded = capstone.disasm_all(code, start.0).map_err(failed)?;
    Ok(decoded.iter().map(describe).collect())
}

/// Rows of sixteen bytes, as items of `size` bytes.
fn rows(address: Address, bytes: &[u8], size: usize, format: char) -> Vec<String> {
    const ROW: usize = 16;
    let item = |bytes: &[u8]| {
        let value = (bytes.iter().rev()).fold(0, |value, &byte| value << 8 | u64::from(byte));
        let unused = 64 - 8 * size;
        match format {
            'd' => ((value << unused) as i64 >> unused).to_string(),
            'u' => value.to_string(),
            'c' => format!("'{}'", bytes.escape_ascii()),
            _ => format!("{value:#0width$x}", width = 2 + 2 * size),
        }
    };
    let row = |(index, row): (usize, &[u8])| {
        let items: Vec<_> = row.chunks(size).map(item).collect();
        format!("{}: {}", address + (index * ROW) as u64, items.join(" "))
    };
    bytes.chunks(ROW).enumerate().map(row).collect()
}
