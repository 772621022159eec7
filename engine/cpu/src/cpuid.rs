//! The answers to `cpuid`: the host's, cut down so that a trace replays on other machines.
//!
//! Features are let through by name, so a newer processor cannot slip a new one in. What is left
//! is x86-64-v3, and a few extensions that processors of that level have had for a decade.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use crate::{host, xsave};

const VERSION: u32 = 1;
const CACHE_DESCRIPTORS: u32 = 2;
const CACHES: u32 = 4;
const MORE_FEATURES: u32 = 7;
const TOPOLOGY: u32 = 0xb;
const XSAVE: u32 = 0xd;
const EXTENDED: u32 = 0x8000_0000;
const EXTENDED_FEATURES: u32 = 0x8000_0001;
const BRAND: u32 = 0x8000_0002;
const CACHE_SIZES: u32 = 0x8000_0006;
const POWER: u32 = 0x8000_0007;
const CAPACITY: u32 = 0x8000_0008;
const AMD_CACHES: u32 = 0x8000_001d;
const AMD_TOPOLOGY: u32 = 0x8000_001e;

const fn bits<const N: usize>(positions: [u32; N]) -> u32 {
    let (mut mask, mut index) = (0, 0);
    while index < N {
        mask |= 1 << positions[index];
        index += 1;
    }
    mask
}

/// SSE3, PCLMUL, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, AES, XSAVE, OSXSAVE, AVX,
/// F16C, RDRAND.
const VERSION_ECX: u32 = bits([0, 1, 9, 12, 13, 19, 20, 22, 23, 25, 26, 27, 28, 29, 30]);
/// BMI1, AVX2, BMI2, fast `rep movsb`, RDSEED, ADX.
const MORE_FEATURES_EBX: u32 = bits([3, 5, 8, 9, 18, 19]);
/// Fast short `rep movsb`, which is only a hint.
const MORE_FEATURES_EDX: u32 = bits([4]);
/// LAHF, several cores, LZCNT, PREFETCHW, the topology leaves.
const EXTENDED_ECX: u32 = bits([0, 1, 5, 8, 22]);
/// All but AMD's additions to MMX and 3DNow.
const EXTENDED_EDX: u32 = !bits([22, 30, 31]);
const INVARIANT_TSC: u32 = bits([8]);

/// Each answer so far: in a virtual machine `cpuid` takes tens of microseconds, and on a processor
/// with two kinds of cores the answer would change as we move between them.
static ANSWERS: Mutex<BTreeMap<(u32, u32), [u32; 4]>> = Mutex::new(BTreeMap::new());

/// `eax`, `ebx`, `ecx` and `edx`. A leaf that is not offered reads as zeros.
pub(crate) fn answer(leaf: u32, subleaf: u32) -> [u32; 4] {
    let first = leaf & EXTENDED;
    if leaf != first && leaf > answer(first, 0)[0] {
        return [0; 4];
    }
    let subleaf = match leaf {
        CACHES | MORE_FEATURES | TOPOLOGY | XSAVE | AMD_CACHES => subleaf,
        _ => 0,
    };
    let mut known = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    *known
        .entry((leaf, subleaf))
        .or_insert_with(|| masked(leaf, subleaf))
}

/// Vendor, family, model and brand.
pub(crate) fn model() -> String {
    let [_, ebx, ecx, edx] = answer(0, 0);
    let vendor = text([ebx, edx, ecx]);
    let brand = text((BRAND..BRAND + 3).flat_map(|leaf| answer(leaf, 0)));
    let version = answer(VERSION, 0)[0];
    let family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
    let model = (version >> 4 & 0xf) | (version >> 12 & 0xf0);
    format!("{vendor} family {family} model {model} ({brand})")
}

fn text(words: impl IntoIterator<Item = u32>) -> String {
    let bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
    let text = String::from_utf8_lossy(&bytes);
    text.trim_matches(['\0', ' ']).to_owned()
}

fn masked(leaf: u32, subleaf: u32) -> [u32; 4] {
    let [eax, ebx, ecx, edx] = host::cpuid(leaf, subleaf);
    match (leaf, subleaf) {
        (0, _) => [eax.min(XSAVE), ebx, ecx, edx],
        (EXTENDED, _) => [eax.min(AMD_TOPOLOGY), ebx, ecx, edx],
        (CACHE_DESCRIPTORS | CACHES | BRAND..=CACHE_SIZES | AMD_CACHES, _) => [eax, ebx, ecx, edx],
        // These three also name the core that asks. Here it is always the first.
        (VERSION, _) => [eax, ebx & 0x00ff_ffff, ecx & VERSION_ECX, edx],
        (TOPOLOGY, _) => [eax, ebx, ecx, 0],
        (AMD_TOPOLOGY, _) => [0, ebx & 0xff00, ecx & 0x700, 0],
        (MORE_FEATURES, 0) => [0, ebx & MORE_FEATURES_EBX, 0, edx & MORE_FEATURES_EDX],
        (XSAVE, 0) => {
            let size = xsave::SIZE as u32;
            [eax & xsave::OFFERED as u32, size, size, 0]
        }
        (XSAVE, 2) => [eax, ebx, 0, 0],
        (EXTENDED_FEATURES, _) => [eax, ebx, ecx & EXTENDED_ECX, edx & EXTENDED_EDX],
        (POWER, _) => [0, 0, 0, edx & INVARIANT_TSC],
        (CAPACITY, _) => [eax, 0, ecx, 0],
        _ => [0; 4],
    }
}
