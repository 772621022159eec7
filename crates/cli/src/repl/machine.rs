//! The commands that look below the source: registers, memory and machine code.

use anyhow::{Context, Result, anyhow, bail};
use capstone::Capstone;
use capstone::arch::x86::{ArchMode, ArchSyntax};
use capstone::arch::{BuildsCapstone, BuildsCapstoneSyntax};
use reprise_abi::{Address, AddressRange, Gpr};
use serde_json::{Map, Value, json};

use super::{Repl, show, syntax};
use crate::say::DIM;
use crate::words;

const LONGEST_INSTRUCTION: u64 = 15;
/// The most items that `x` shows.
const MOST_ITEMS: u64 = 1 << 16;

struct Instruction {
    address: Address,
    text: String,
}

impl Repl {
    /// Each register of the selected frame, unless a callee may have overwritten it.
    fn named_registers(&self) -> impl Iterator<Item = (String, Option<u64>)> + use<> {
        let frame = self.session.frame();
        let general = Gpr::ALL.map(|gpr| (format!("{gpr:?}").to_lowercase(), frame.register(gpr)));
        general
            .into_iter()
            .chain([("rip".into(), Some(frame.pc.0))])
    }

    pub(super) fn registers(&mut self, _: &str) -> Result<()> {
        let mut object = Map::new();
        for (name, value) in self.named_registers() {
            self.reply.line(match value {
                Some(value) => format!("{name:4} {value:#018x}  {DIM}{}{DIM:#}", value as i64),
                None => format!("{name:4} {DIM}<not saved>{DIM:#}"),
            })?;
            object.insert(name, json!(value.map(|value| format!("{value:#x}"))));
        }
        self.reply.field("registers", object);
        Ok(())
    }

    /// A number, a register with an offset, or an expression that is a pointer or a number.
    fn address(&self, text: &str) -> Result<Address> {
        let number = |text: &str| match text.trim().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.trim().parse().ok(),
        };
        let Some(text) = text.strip_prefix('$') else {
            return Ok(
                number(text).map_or_else(|| self.session.address_of(text), |it| Ok(Address(it)))?
            );
        };
        let (name, offset) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
        let name = match name.trim() {
            "pc" => "rip",
            "sp" => "rsp",
            name => name,
        };
        let (_, value) = (self.named_registers().find(|(other, _)| other == name))
            .with_context(|| format!("no register `{name}`\nhelp: `registers` lists them"))?;
        let base = Address(value.with_context(|| format!("`{name}` is not saved in this frame"))?);
        let Some((sign, distance)) = offset.split_at_checked(1) else {
            return Ok(base);
        };
        let distance =
            number(distance).with_context(|| format!("expected a number after `{sign}`"))?;
        Ok(if sign == "+" {
            base + distance
        } else {
            base - distance
        })
    }

    pub(super) fn examine(&mut self, arguments: &str) -> Result<()> {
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
                None => bail!("no size or format `{letter}`\nhelp: `help x` lists them"),
            }
        }
        let address = self.address(address)?;
        let memory = self.session.memory();
        let lines = match format {
            's' => {
                let bytes = memory.read_c_string(address, MOST_ITEMS as usize)?;
                vec![format!("{address}: {:?}", String::from_utf8_lossy(&bytes))]
            }
            'i' => {
                let count = count.unwrap_or(1);
                let code =
                    self.decode(AddressRange::sized(address, count * LONGEST_INSTRUCTION))?;
                let line = |it: &Instruction| format!("{}: {}", it.address, it.text);
                code.iter().take(count as usize).map(line).collect()
            }
            _ => {
                let bytes = memory.read_vec(address, count.unwrap_or(32 / size) * size)?;
                let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
                self.reply.field("bytes", hex);
                dump(address, &bytes, size as usize, format)
            }
        };
        self.reply.field("address", address.to_string());
        self.reply.field("text", lines.join("\n"));
        Ok(self.reply.lines(lines)?)
    }

    pub(super) fn disassemble(&mut self, extent: &str) -> Result<()> {
        const EACH_SIDE: usize = 12;
        let frame = self.session.frame().clone();
        let function = self.session.program().function_range(frame.lookup_pc);
        let near = AddressRange::sized(frame.pc, EACH_SIDE as u64 * LONGEST_INSTRUCTION);
        let code = self.decode(function.unwrap_or(near))?;
        let present = code
            .iter()
            .rposition(|it| it.address <= frame.lookup_pc)
            .unwrap_or(0);
        let shown = match extent {
            "" => present.saturating_sub(EACH_SIDE)..code.len().min(present + EACH_SIDE + 1),
            "all" => 0..code.len(),
            _ => bail!(
                "expected `all` or nothing, not `{extent}`\nhelp: `x/8i ADDRESS` shows other code"
            ),
        };

        let mut objects = Vec::new();
        let mut last_line = None;
        for index in shown {
            let Instruction { address, text } = &code[index];
            let places = self.session.program().describe(*address);
            let place = places
                .iter()
                .find(|place| place.is_user)
                .unwrap_or(&places[0]);
            let line = place.file.clone().zip(place.line);
            if let Some((file, number)) = line.clone().filter(|_| line != last_line) {
                let source = self.session.binaries().source(&file).unwrap_or_default();
                let source = source
                    .lines()
                    .nth(number as usize - 1)
                    .unwrap_or_default()
                    .trim();
                self.reply.line(format_args!(
                    "{DIM}{}:{number}{DIM:#}  {source}",
                    words::path(&file)
                ))?;
                last_line = line;
            }
            self.reply.line(format_args!(
                "{}   {address}  {text}",
                show::pointer(index == present)
            ))?;
            objects.push(json!({"address": address.to_string(), "text": text, "line": place.line}));
        }
        self.reply.field("instructions", Value::from(objects));
        Ok(())
    }

    /// Shows the instruction that runs next, if there is one.
    pub(super) fn show_instruction(&mut self) -> Result<()> {
        let pc = self.session.position().moment.pc;
        let code = self.decode(AddressRange::sized(pc, LONGEST_INSTRUCTION));
        let line = |next: &Instruction| format!("{}   {pc}  {}", show::pointer(true), next.text);
        Ok(self
            .reply
            .lines(code.unwrap_or_default().first().map(line))?)
    }

    /// The program's own instructions, up to the first that is invalid or unreadable.
    fn decode(&self, range: AddressRange) -> Result<Vec<Instruction>> {
        let memory = self.session.memory();
        let to_page_end = (range.start + 1).page_ceil() - range.start;
        let bytes = (memory.read_vec(range.start, range.len()))
            .or_else(|_| memory.read_vec(range.start, to_page_end.min(range.len())))?;
        let failed = |error| anyhow!("cannot disassemble: {error}");
        let builder = Capstone::new().x86().mode(ArchMode::Mode64);
        let capstone = builder.syntax(ArchSyntax::Intel).build().map_err(failed)?;
        let decoded = capstone.disasm_all(&bytes, range.start.0).map_err(failed)?;
        let describe = |instruction: &capstone::Insn<'_>| {
            let mnemonic = instruction.mnemonic().unwrap_or_default();
            let operands = instruction.op_str().unwrap_or_default();
            let callee = self
                .callee(mnemonic, operands)
                .map(|name| format!("  ; {name}"));
            Instruction {
                address: Address(instruction.address()),
                text: format!("{mnemonic:7} {operands}{}", callee.unwrap_or_default())
                    .trim_end()
                    .into(),
            }
        };
        Ok(decoded.iter().map(describe).collect())
    }

    fn callee(&self, mnemonic: &str, operands: &str) -> Option<String> {
        let target = operands.strip_prefix("0x").filter(|_| mnemonic == "call")?;
        let target = Address(u64::from_str_radix(target, 16).ok()?);
        Some(
            self.session
                .program()
                .describe(target)
                .pop()?
                .function?
                .to_string(),
        )
    }
}

/// Rows of sixteen bytes, as items of `size` bytes.
fn dump(address: Address, bytes: &[u8], size: usize, format: char) -> Vec<String> {
    const ROW: usize = 16;
    let item = |bytes: &[u8]| {
        let value = bytes
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte));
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
