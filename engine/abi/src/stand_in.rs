//! Stand-ins: what a replay has in place of an environment value that the trace withholds.
//!
//! Code that only copies a value must take the same steps over its stand-in, and Rust checks each
//! copy for UTF-8. So every character is replaced by one that is just as long.

/// ASCII's "substitute", and three longer characters that text never holds.
const CHARACTERS: [&str; 4] = ["\u{1a}", "\u{9a}", "\u{241a}", "\u{10241a}"];
const NOT_UTF8: u8 = 0xff;

/// What is shown in place of a stand-in.
pub const LABEL: &str = "<withheld>";

/// The stand-in for `value`, which has its length.
pub fn of(value: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(value.len());
    for chunk in value.utf8_chunks() {
        let substitute = |c: char| CHARACTERS[c.len_utf8() - 1].bytes();
        bytes.extend(chunk.valid().chars().flat_map(substitute));
        bytes.extend(chunk.invalid().iter().map(|_| NOT_UTF8));
    }
    bytes
}

/// Whether a stand-in can hold this byte.
pub fn has_byte(byte: u8) -> bool {
    byte == NOT_UTF8 || CHARACTERS.iter().any(|it| it.as_bytes().contains(&byte))
}

/// Whether `other` differs from `real` only by holding stand-ins, as if those had been copied there.
pub fn is_copy(real: &[u8], other: &[u8]) -> bool {
    let mut pairs = real.iter().zip(other);
    real == other || pairs.all(|(real, &other)| *real == other || has_byte(other))
}

/// `text` with the [`LABEL`] for each stand-in, or `None` if it holds none.
pub fn labelled(text: &[u8]) -> Option<Vec<u8>> {
    let (mut shown, mut rest, mut has_any) = (Vec::new(), text, false);
    let past_character = |bytes: &[u8]| {
        let mut all = CHARACTERS.iter().map(|it| it.as_bytes());
        all.find(|it| bytes.starts_with(it)).map(<[u8]>::len)
    };
    while let Some(&first) = rest.first() {
        if past_character(rest).is_none() {
            shown.push(first);
            rest = &rest[1..];
            continue;
        }
        while let Some(len) = past_character(rest).or(rest.starts_with(&[NOT_UTF8]).then_some(1)) {
            rest = &rest[len..];
        }
        shown.extend(LABEL.bytes());
        has_any = true;
    }
    has_any.then_some(shown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_has_the_shape_of_its_value_and_is_labelled_as_one() {
        for value in [&b"1"[..], "pä€𝄞 word".as_bytes(), b"a\xc3(\xff"] {
            let stand_in = of(value);
            let shape = |bytes| str::from_utf8(bytes).map(|text| text.chars().count()).ok();
            assert_eq!(
                (stand_in.len(), shape(&stand_in)),
                (value.len(), shape(value))
            );
            assert!(stand_in.iter().copied().all(has_byte));
            let text = [b"A=", &stand_in[..], b";"].concat();
            assert_eq!(labelled(&text).unwrap(), b"A=<withheld>;");
            assert_eq!(labelled(value), None);
        }
    }
}
