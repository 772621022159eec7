//! Hiding the values of secret variables in a text.

use reprise_terminal::say::escape;

/// A piece of a secret that is this long is hidden, wherever it stands.
const TELLING_LEN: usize = 6;

/// A text without its styles, and with a mark in place of each telling piece of a secret.
pub fn redacted(text: &str, secrets: &[String]) -> String {
    let chars = Vec::from_iter(escape::plain(text).chars());
    let mut is_hidden = vec![false; chars.len()];
    for secret in secrets.iter().map(|it| Vec::from_iter(it.chars())) {
        let len = secret.len().clamp(1, TELLING_LEN);
        for (at, piece) in chars.windows(len).enumerate() {
            if secret.windows(len).any(|it| it == piece) {
                is_hidden[at..at + len].fill(true);
            }
        }
    }
    let marked = Vec::from_iter(chars.into_iter().zip(is_hidden));
    let run = |run: &[(char, bool)]| match run[0].1 {
        true => "<secret>".into(),
        false => String::from_iter(run.iter().map(|it| it.0)),
    };
    marked.chunk_by(|a, b| a.1 == b.1).map(run).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_even_where_it_is_clipped() {
        let secrets = ["hunter2hunter3".to_owned(), "pin".to_owned()];
        assert_eq!(
            redacted("a \"hunter2hu…\" b pin", &secrets),
            "a \"<secret>…\" b <secret>"
        );
    }
}
