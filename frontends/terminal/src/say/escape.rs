//! The one way to the terminal: our own styles get through, and all other control codes are spelt
//! out. Those may be a recorded program's, and a trace may come from anyone.

use std::borrow::Cow;
use std::fmt::{self, Write as _};
use std::io::{self, Write};
use std::sync::LazyLock;

use anstream::AutoStream;

/// Goes before each code of ours. It is random, so no recorded text can hold it. It sets a colour
/// and takes it back, so it does nothing where it is printed as it is.
static MARK: LazyLock<String> = LazyLock::new(|| {
    let [red, green, blue, ..] = fastrand::u32(..).to_le_bytes();
    format!("\x1b[38;2;{red};{green};{blue};39m")
});

/// A style for our own text. `{style}` starts it, and `{style:#}` ends it.
#[derive(Clone, Copy)]
pub struct Style(pub anstyle::Style);

impl fmt::Display for Style {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_plain() {
            return Ok(());
        }
        let codes = match f.alternate() {
            true => format!("{:#}", self.0),
            false => self.0.to_string(),
        };
        (codes.split_inclusive('m')).try_for_each(|code| write!(f, "{}{code}", *MARK))
    }
}

/// `text` without its [`Style`]s, and with no control code but tabs and line ends.
pub fn plain(text: &str) -> Cow<'_, str> {
    escape(text, false)
}

fn escape(text: &str, keeps_styles: bool) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(steers) {
        return text.into();
    }
    let (mut safe, mut rest) = (String::new(), text);
    while let Some((at, control)) = rest.char_indices().find(|&(_, c)| steers(c)) {
        safe += &rest[..at];
        let ours = rest[at..].strip_prefix(&*MARK);
        if let Some((code, after)) = ours.and_then(|it| it.split_at_checked(it.find('m')? + 1))
            && is_style(code)
        {
            safe += if keeps_styles { code } else { "" };
            rest = after;
            continue;
        }
        rest = &rest[at + control.len_utf8()..];
        let _ = match control {
            '\r' if rest.starts_with('\n') => Ok(()),
            // JSON holds these as they are. Spelt its way, it still means the same.
            '\x7f'.. => write!(safe, "\\u{:04x}", u32::from(control)),
            _ => write!(safe, "{}", control.escape_debug()),
        };
    }
    (safe + rest).into()
}

/// Whether it is a whole code. One may have been cut in half by a limit on a line's width.
fn is_style(code: &str) -> bool {
    let numbers = code
        .strip_prefix("\x1b[")
        .and_then(|it| it.strip_suffix('m'));
    numbers.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A writer that escapes each piece that it is given. A `write!` is one piece.
pub struct Escaped<W> {
    out: W,
    keeps_styles: bool,
}

/// Our standard output.
pub fn stdout() -> Escaped<io::Stdout> {
    Escaped {
        out: io::stdout(),
        keeps_styles: has_colour(&io::stdout()),
    }
}

/// Our standard error.
pub fn stderr() -> Escaped<io::Stderr> {
    Escaped {
        out: io::stderr(),
        keeps_styles: has_colour(&io::stderr()),
    }
}

/// Whether styles are wanted on `stream`.
pub fn has_colour(stream: &impl anstream::stream::RawStream) -> bool {
    AutoStream::choice(stream) != anstream::ColorChoice::Never
}

impl<W: Write> Escaped<W> {
    /// Writes to `out` without styles.
    pub fn plain(out: W) -> Self {
        let keeps_styles = false;
        Self { out, keeps_styles }
    }

    /// The same, for much text. It must be flushed.
    pub fn buffered(self) -> Escaped<io::BufWriter<W>> {
        Escaped {
            out: io::BufWriter::with_capacity(1 << 16, self.out),
            keeps_styles: self.keeps_styles,
        }
    }
}

impl<W: Write> Write for Escaped<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        (self.out).write_all(escape(&text, self.keeps_styles).as_bytes())?;
        Ok(bytes.len())
    }

    fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> io::Result<()> {
        self.write_all(text.to_string().as_bytes())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::say::BAD;

    #[test]
    fn only_our_own_styles_get_through() {
        let text = format!("{BAD}a{BAD:#}\t\x1b[1m\x1b[31mb\x1b[0m\u{9b}\r\x07\r\n");
        let theirs = "\t\\u{1b}[1m\\u{1b}[31mb\\u{1b}[0m\\u009b\\r\\u{7}\n";
        assert_eq!(
            escape(&text, true),
            format!("\x1b[1m\x1b[31ma\x1b[0m{theirs}")
        );
        assert_eq!(plain(&text), format!("a{theirs}"));
    }

    #[test]
    fn json_keeps_its_meaning() {
        let value = serde_json::json!("\x1b\x7f\u{9b}\\\u{85}");
        let escaped = plain(&value.to_string()).into_owned();
        assert!(!escaped.contains(char::is_control));
        assert_eq!(escaped.parse::<serde_json::Value>().unwrap(), value);
    }
}
