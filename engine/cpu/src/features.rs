//! Whether this processor can do all that a recorded program was told that it could.

use reprise_abi::{Gpr, Registers};

/// A word of `cpuid`'s answers that lists instructions.
struct Word {
    leaf: u32,
    register: Gpr,
    names: &'static [(u32, &'static str)],
    /// The bits that are only hints, or whose instructions a replay never runs.
    needless: &'static [u32],
}

#[rustfmt::skip]
const WORDS: [Word; 3] = [
    Word {
        leaf: 1,
        register: Gpr::Rcx,
        names: &[
            (0, "SSE3"), (1, "PCLMUL"), (9, "SSSE3"), (12, "FMA"), (13, "CMPXCHG16B"), (19, "SSE4.1"), (20, "SSE4.2"),
            (22, "MOVBE"), (23, "POPCNT"), (25, "AES"), (26, "XSAVE"), (27, "OSXSAVE"), (28, "AVX"), (29, "F16C"),
        ],
        needless: &[30],
    },
    Word { leaf: 7, register: Gpr::Rbx, names: &[(3, "BMI1"), (5, "AVX2"), (8, "BMI2"), (19, "ADX")], needless: &[9, 18] },
    Word { leaf: 0x8000_0001, register: Gpr::Rcx, names: &[(0, "LAHF"), (5, "LZCNT")], needless: &[1, 8, 22] },
];

/// The features in `recorded`, an answer to this leaf, that `here` does not give.
pub(crate) fn lacking(
    leaf: u32,
    recorded: &Registers,
    here: impl FnOnce() -> [u32; 4],
) -> Vec<String> {
    let Some(word) = WORDS.iter().find(|word| word.leaf == leaf) else {
        return Vec::new();
    };
    let [_, ebx, ecx, _] = here();
    let missing =
        recorded[word.register] as u32 & !if word.register == Gpr::Rbx { ebx } else { ecx };
    let name = |bit: u32| match word.names.iter().find(|&&(known, _)| known == bit) {
        Some(&(_, name)) => name.into(),
        None => format!("feature {bit} of cpuid leaf {leaf:#x}"),
    };
    let bits = (0..u32::BITS).filter(|bit| missing >> bit & 1 != 0 && !word.needless.contains(bit));
    bits.map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_processor_lacks_instructions_but_not_hints() {
        let mut recorded = Registers::default();
        recorded[Gpr::Rbx] = 1 << 3 | 1 << 5 | 1 << 9 | 1 << 18 | 1 << 19;
        assert_eq!(lacking(7, &recorded, || [0, 1 << 3, 0, 0]), ["AVX2", "ADX"]);
        assert_eq!(lacking(7, &recorded, || [u32::MAX; 4]), [""; 0]);
        assert_eq!(lacking(4, &recorded, || [0; 4]), [""; 0]);
    }
}
