//! See [`reprise_fuzz::translator::compare`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    reprise_fuzz::translator::compare(input);
});
