//! See [`reprise_fuzz::trace::read`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    reprise_fuzz::trace::read(input);
});
