//! The `xsave` area, in a form that depends on the registers' values alone.
//!
//! What the processor writes also shows where the last x87 instruction was (in translated code),
//! who made the processor, and which registers it happens to track as unused. None of that repeats
//! in a replay, so none of it is kept.

use std::ops::Range;
use std::sync::LazyLock;

use reprise_abi::VectorState;

use crate::bytes::{put, put_u32, put_u64, u32_at, u64_at};
use crate::host;

pub(crate) const X87: u64 = 1;
pub(crate) const SSE: u64 = 2;
pub(crate) const AVX: u64 = 4;
/// The components that `cpuid` and `xgetbv` admit to.
pub(crate) const OFFERED: u64 = X87 | SSE | AVX;
/// The size of an area that holds those.
pub(crate) const SIZE: usize = 832;

const X87_CONTROL: Range<usize> = 0..24;
/// The last x87 opcode, and the addresses of that instruction and its operand.
const X87_POINTERS: Range<usize> = 5..24;
const MXCSR: Range<usize> = 24..32;
const X87_STACK: Range<usize> = 32..160;
const XMM: Range<usize> = 160..416;
/// All that `fxsave` writes.
pub(crate) const LEGACY: Range<usize> = 0..416;
/// Starts with the set of components that the area holds.
pub(crate) const HEADER: Range<usize> = 512..576;
const YMM_HIGH: Range<usize> = 576..SIZE;

const X87_CONTROL_AT_START: u32 = 0x37f;
const MXCSR_AT_START: u32 = 0x1f80;
const MXCSR_VALID: u32 = 0xffff;
const COMPACTED: u64 = 1 << 63;

/// The host's components past AVX, and where it puts them. A program built with
/// `target-cpu=native` uses them whatever `cpuid` says, so a signal must not lose them.
static WIDER: LazyLock<Vec<(u64, Range<usize>)>> = LazyLock::new(|| {
    /// Protection keys are in use in every process, and no business of the program's.
    const PKRU: u32 = 9;
    if host::cpuid(0, 0)[0] < 0xd {
        return Vec::new();
    }
    let supported = host::cpuid(0xd, 0)[0];
    (3..32)
        .filter(|&index| index != PKRU && supported >> index & 1 != 0)
        .map(|index| {
            let [size, offset, ..] = host::cpuid(0xd, index).map(|word| word as usize);
            (1 << index, offset..offset + size)
        })
        .collect()
});

/// The largest area that this host can fill.
pub(crate) fn largest_size() -> usize {
    WIDER.iter().map(|(_, at)| at.end).fold(SIZE, usize::max)
}

/// An uncompacted area in canonical form. It lists a component if and only if some register of
/// it differs from its initial value, and is [`SIZE`] bytes long unless it needs more.
pub(crate) struct Area(Vec<u8>);

/// A run of bytes to store, at an offset from the start of the area.
pub(crate) type Store = (usize, Vec<u8>);

impl Area {
    /// The registers as a new program finds them.
    pub(crate) fn initial() -> Self {
        let mut bytes = vec![0; SIZE];
        put_u32(&mut bytes, X87_CONTROL.start, X87_CONTROL_AT_START);
        put_u32(&mut bytes, MXCSR.start, MXCSR_AT_START);
        put_u32(&mut bytes, MXCSR.start + 4, MXCSR_VALID);
        Self(bytes)
    }

    /// The registers as the kernel reports them.
    pub(crate) fn of(vectors: &VectorState) -> Self {
        let mut image = vectors.0.clone();
        image.resize(image.len().max(SIZE), 0);
        Self::load(&image, u64_at(&image, HEADER.start))
    }

    /// Takes the components in `present` from `image`, which holds [`LEGACY`] at the least. The
    /// others get their initial values.
    pub(crate) fn load(image: &[u8], present: u64) -> Self {
        let Self(initial) = Self::initial();
        let mut bytes = initial.clone();
        let mut used = 0;

        if present & X87 != 0 {
            put(&mut bytes, X87_CONTROL.start, &image[X87_CONTROL]);
            bytes[X87_POINTERS].fill(0);
            for register in X87_STACK.step_by(16) {
                put(&mut bytes, register, &image[register..register + 10]);
            }
            if bytes != initial {
                used |= X87;
            }
        }

        let mxcsr = u32_at(image, MXCSR.start) & MXCSR_VALID;
        put_u32(&mut bytes, MXCSR.start, mxcsr);
        if mxcsr != MXCSR_AT_START {
            used |= SSE;
        }

        let wider = (present > OFFERED).then(|| WIDER.iter().cloned());
        let vectors = [(SSE, XMM), (AVX, YMM_HIGH)].into_iter();
        for (component, at) in vectors.chain(wider.into_iter().flatten()) {
            let held = image.get(at.start..at.end.min(image.len())).unwrap_or(&[]);
            if present & component != 0 && held.iter().any(|&byte| byte != 0) {
                bytes.resize(bytes.len().max(at.end), 0);
                put(&mut bytes, at.start, held);
                used |= component;
            }
        }
        put_u64(&mut bytes, HEADER.start, used);
        Self(bytes)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The components that are not in their initial state.
    pub(crate) fn used(&self) -> u64 {
        u64_at(&self.0, HEADER.start)
    }

    pub(crate) fn into_vectors(self) -> VectorState {
        VectorState(self.0)
    }

    /// What `fxsave` stores.
    pub(crate) fn fxsave(&self) -> Vec<Store> {
        self.stores(X87 | SSE, true)
    }

    /// What `xsave` stores over an area whose header lists `listed`.
    pub(crate) fn xsave(&self, requested: u64, listed: u64) -> Vec<Store> {
        let mut stores = self.stores(requested, requested & (SSE | AVX) != 0);
        let listed = listed & !requested | self.used() & requested;
        stores.push((HEADER.start, listed.to_le_bytes().to_vec()));
        stores
    }

    /// What `xsavec` stores. AVX comes first among the components that move, so it stays put.
    pub(crate) fn xsavec(&self, requested: u64) -> Vec<Store> {
        let saved = self.used() & requested;
        let mut stores = self.stores(saved, saved & SSE != 0);
        let header = [saved, requested | COMPACTED].map(u64::to_le_bytes);
        stores.push((HEADER.start, header.concat()));
        stores
    }

    fn stores(&self, components: u64, with_mxcsr: bool) -> Vec<Store> {
        let parts = [
            (components & X87 != 0, X87_CONTROL),
            (with_mxcsr, MXCSR),
            (components & X87 != 0, X87_STACK),
            (components & SSE != 0, XMM),
            (components & AVX != 0, YMM_HIGH),
        ];
        let mut stores: Vec<Store> = Vec::new();
        for (_, at) in parts.into_iter().filter(|(wanted, _)| *wanted) {
            match stores.last_mut() {
                Some((start, run)) if *start + run.len() == at.start => run.extend(&self.0[at]),
                _ => stores.push((at.start, self.0[at].to_vec())),
            }
        }
        stores
    }
}
