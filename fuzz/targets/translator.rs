//! See [`reprise_fuzz::translator::compare`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| _ = reprise_fuzz::translator::compare(input));
