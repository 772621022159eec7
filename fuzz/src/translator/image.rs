//! Turns bytes into a program. Most stand for instructions as they are. Some stand for jumps, calls
//! and the idioms that the translator looks for, since chance would seldom aim those anywhere.

use std::fmt;

use arbitrary::{Result, Unstructured};
use fastrand::Rng;
use iced_x86::{Decoder, DecoderOptions};
use reprise_abi::{Address, AddressRange, Gpr, PAGE_SIZE, Protection, Registers};

/// Where the page of code may lie: near the cache, far from it, or in writable memory.
pub const HOMES: [(Address, Protection); 3] = [
    (Address(0x1000_0000), Protection::from_bits(5)),
    (Address(0x7000_1000_0000), Protection::from_bits(5)),
    (Address(0x2000_0000), Protection::from_bits(7)),
];
/// The stack, and all other data.
pub const DATA: AddressRange = AddressRange::sized(Address(0x1001_0000), 2 * PAGE_SIZE);

// The page holds just enough of an ELF file for the engine to find its functions.
const FUNCTION_INDEX: usize = 0x100;
const FUNCTION_LENGTHS: usize = 0x200;
const GOT: usize = 0x300;
const TEXT: usize = 0x400;
const MOST_FUNCTIONS: usize = 16;
const MOST_PIECES: usize = 120;

/// Some code, which may end in the distance to something.
struct Piece {
    bytes: Vec<u8>,
    aim: Option<Aim>,
    starts_function: bool,
}

#[derive(Clone, Copy)]
enum Aim {
    /// A piece, counted from this one.
    Piece(i8),
    Function(u8),
    /// The constant pointer to a function.
    Slot(u8),
}

pub struct Image {
    pub home: Address,
    pub code: Vec<u8>,
    pub data: Vec<u8>,
    pub registers: Registers,
    /// Where each piece starts, and then where the last ends.
    labels: Vec<Address>,
}

impl Image {
    pub fn new(input: &mut Unstructured<'_>, random: &mut Rng) -> Self {
        let home = HOMES[random.usize(..5) % HOMES.len()].0;
        let mut pieces = Vec::new();
        while !input.is_empty()
            && pieces.len() < MOST_PIECES
            && add_pieces(&mut pieces, input).is_ok()
        {}
        pieces.push(plain(&[0xc3]));
        let (code, labels) = link(&pieces, home);
        let mut image = Self {
            home,
            code,
            data: Vec::new(),
            registers: Registers::default(),
            labels,
        };
        let words = (0..DATA.len() / 8).map(|_| image.any_word(random).to_le_bytes());
        image.data = words.flatten().collect();
        image.registers.gprs = Gpr::ALL.map(|_| image.any_word(random));
        image.registers[Gpr::Rsp] = DATA.start.0 + PAGE_SIZE;
        image.registers.pc = image.labels[0];
        image.registers.flags = 0x202 | random.u64(..) & super::ARITHMETIC_FLAGS;
        image
    }

    /// Mostly something that can be followed.
    fn any_word(&self, random: &mut Rng) -> u64 {
        match random.u8(..10) {
            0 => random.u64(..),
            1 | 2 => random.u64(..8),
            3..=5 => self.any_label(random).0,
            _ => DATA.start.0 + 8 * random.u64(..DATA.len() / 8),
        }
    }

    pub fn any_label(&self, random: &mut Rng) -> Address {
        self.labels[random.usize(..self.labels.len() - 1)]
    }

    pub fn has_instruction(&self, pc: Address) -> bool {
        (self.labels[0]..self.labels[self.labels.len() - 1]).contains(&pc)
    }

    pub fn label_after(&self, pc: Address) -> Address {
        self.labels[self.labels.partition_point(|&label| label <= pc)]
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.labels.windows(2).try_for_each(|piece| {
            let bytes =
                &self.code[(piece[0] - self.home) as usize..(piece[1] - self.home) as usize];
            let first = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
            writeln!(f, "{}  {bytes:02x?}  {:?}", piece[0], first.code())
        })
    }
}

fn plain(bytes: &[u8]) -> Piece {
    Piece {
        bytes: bytes.into(),
        aim: None,
        starts_function: false,
    }
}

fn end_of_function() -> Piece {
    Piece {
        starts_function: true,
        ..plain(&[0xc3])
    }
}

fn aimed(opcode: &[u8], aim: Aim) -> Piece {
    Piece {
        aim: Some(aim),
        ..plain(&[opcode, &[0; 4]].concat())
    }
}

fn add_pieces(pieces: &mut Vec<Piece>, input: &mut Unstructured<'_>) -> Result<()> {
    let [kind, number]: [u8; 2] = input.arbitrary()?;
    let (near, function, slot) = (
        Aim::Piece(number as i8 >> 4),
        Aim::Function(number >> 4),
        Aim::Slot(number >> 4),
    );
    // The low bits of `number` name a register, or a condition.
    let (low, high) = (number & 7, number >> 3 & 1);
    let call_it = || plain(&[0x40 | high, 0xff, 0xd0 | low]);
    let into_it = |opcode| [0x48 | high << 2, opcode, 0x05 | low << 3];
    match kind % 32 {
        0 => pieces.push(aimed(&[0xe9], near)),
        1..=3 => pieces.push(aimed(&[0x0f, 0x80 | number & 15], near)),
        4..=6 => pieces.push(aimed(&[0xe8], function)),
        7 => pieces.push(aimed(&[0xe9], function)),
        8 => pieces.push(aimed(&[0xff, [0x15, 0x25][usize::from(high)]], slot)),
        9 => pieces.extend([aimed(&into_it(0x8b), slot), call_it()]),
        10 => pieces.extend([aimed(&into_it(0x8d), function), call_it()]),
        11 => pieces.push(aimed(&into_it(0x8b), slot)),
        12 => pieces.push(plain(&[0x40 | high, 0x50 | number >> 4 & 8 | low])),
        13 => pieces.push(plain(&[
            0x48,
            0x83,
            [0xc4, 0xec][usize::from(high)],
            8 * low,
        ])),
        14..=16 => pieces.push(end_of_function()),
        // Arithmetic on any two registers, so that the borrowed ones are often named.
        17..=20 => pieces.push(plain(&[
            0x48 | kind >> 5 & 5,
            number & 0x38 | 1,
            0xc0 | input.arbitrary::<u8>()?,
        ])),
        // A recursion whose easy case jumps past its frame: it shifts a register until that is zero.
        21 if high == 1 => pieces.extend([
            end_of_function(),
            plain(&[0x48, 0xc1, 0xe8 | low, 8]),
            aimed(&[0x0f, 0x84], Aim::Piece(4)),
            plain(&[0x50]),
            aimed(&[0xe8], Aim::Piece(-3)),
            plain(&[0x48, 0x83, 0xc4, 8]),
            end_of_function(),
        ]),
        _ => {
            let ahead = input.peek_bytes(input.len().min(14)).unwrap_or_default();
            let bytes = [&[number], ahead].concat();
            let instruction = Decoder::new(64, &bytes, DecoderOptions::NONE).decode();
            if !instruction.is_invalid() {
                input.bytes(instruction.len() - 1)?;
                pieces.push(plain(&bytes[..instruction.len()]));
            }
        }
    }
    Ok(())
}

/// Lays the pieces out in a page, and gives their addresses.
fn link(pieces: &[Piece], home: Address) -> (Vec<u8>, Vec<Address>) {
    let (mut offsets, mut functions) = (vec![TEXT], vec![TEXT]);
    for (index, piece) in pieces.iter().enumerate() {
        offsets.push(offsets[index] + piece.bytes.len());
        if piece.starts_function && functions.len() < MOST_FUNCTIONS {
            functions.push(offsets[index + 1]);
        }
    }
    let mut page = vec![0xcc; PAGE_SIZE as usize];
    let mut put = |at: usize, bytes: &[u8]| page[at..][..bytes.len()].copy_from_slice(bytes);
    let distance = |from: usize, to: usize| (to as i32 - from as i32).to_le_bytes();
    for (index, piece) in pieces.iter().enumerate() {
        put(offsets[index], &piece.bytes);
        let to = match piece.aim {
            Some(Aim::Piece(ahead)) => {
                offsets[index
                    .saturating_add_signed(ahead.into())
                    .min(pieces.len() - 1)]
            }
            Some(Aim::Function(number)) => functions[usize::from(number) % functions.len()],
            Some(Aim::Slot(number)) => GOT + 8 * (usize::from(number) % functions.len()),
            None => continue,
        };
        put(offsets[index + 1] - 4, &distance(offsets[index + 1], to));
    }

    put(0, &headers());
    put(FUNCTION_INDEX, &[1, 0x1b, 0x03, 0x3b]);
    put(FUNCTION_INDEX + 8, &distance(0, functions.len()));
    let ends = functions[1..].iter().chain(offsets.last());
    for (index, (&start, &end)) in functions.iter().zip(ends).enumerate() {
        let description = FUNCTION_LENGTHS + 16 * index;
        let row = [start, description].map(|it| distance(FUNCTION_INDEX, it));
        put(FUNCTION_INDEX + 12 + 8 * index, row.as_flattened());
        put(description + 12, &distance(start, end));
        put(GOT + 8 * index, &(home.0 + start as u64).to_le_bytes());
    }
    (
        page,
        offsets.into_iter().map(|it| home + it as u64).collect(),
    )
}

/// An ELF header, and program headers that name the page and its `.eh_frame_hdr`.
fn headers() -> Vec<u8> {
    let mut bytes = vec![0; 64 + 2 * 56];
    bytes[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    (bytes[32], bytes[54], bytes[56]) = (64, 56, 2);
    bytes[64..][..4].copy_from_slice(&libc::PT_LOAD.to_le_bytes());
    bytes[120..][..4].copy_from_slice(&libc::PT_GNU_EH_FRAME.to_le_bytes());
    bytes[136..][..8].copy_from_slice(&FUNCTION_INDEX.to_le_bytes());
    bytes
}
