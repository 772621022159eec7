//! Guessing which variables are secrets. It decides only what the user is told of.

use std::ffi::OsStr;

/// Anywhere in a name.
const NAME_PARTS: [&str; 9] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "APIKEY",
    "WEBHOOK",
    "COOKIE",
];
/// As a whole word of a name.
#[rustfmt::skip]
const NAME_WORDS: [&str; 10] = [
    "KEY", "KEYS", "PASS", "PAT", "AUTH", "AUTHORIZATION", "BEARER", "JWT", "DSN", "CREDS",
];
/// A name that ends in one of these words says where a secret is.
const POINTERS: [&str; 5] = ["FILE", "PATH", "DIR", "SOCK", "NAME"];
/// How the tokens of well-known services start, and a key in PEM.
#[rustfmt::skip]
const VALUE_PREFIXES: [&str; 17] = [
    "ghp_", "gho_", "ghs_", "ghu_", "ghr_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "sk-",
    "sk_live_", "npm_", "pypi-", "AKIA", "eyJ", "Bearer ", "-----BEGIN",
];
/// Anything shorter is a setting, such as `true`.
const SHORTEST_SECRET: usize = 6;
const SHORTEST_TOKEN: usize = 16;

/// Whether the name or the value of a variable suggests a credential.
pub fn looks_secret(name: &OsStr, value: &OsStr) -> bool {
    let name = name.to_string_lossy().to_uppercase();
    let value = value.to_string_lossy();
    let words: Vec<_> = name.split(['_', '-', '.']).collect();
    let has_secret_name = NAME_PARTS.iter().any(|part| name.contains(part))
        || words.iter().any(|word| NAME_WORDS.contains(word));
    let is_pointer = words.last().is_some_and(|word| POINTERS.contains(word));
    has_secret_name && !is_pointer && value.len() >= SHORTEST_SECRET
        || value.len() >= SHORTEST_TOKEN && VALUE_PREFIXES.iter().any(|it| value.starts_with(it))
        || has_url_with_password(&value)
}

fn has_url_with_password(text: &str) -> bool {
    let mut authorities = (text.split("://").skip(1)).filter_map(|it| it.split('/').next());
    authorities.any(|it| it.rsplit_once('@').is_some_and(|it| it.0.contains(':')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_settings() {
        for (name, value, is_secret) in [
            ("GITHUB_TOKEN", "0123456789", true),
            ("db_password", "hunter2", true),
            ("AWS_SECRET_ACCESS_KEY", "0123456789", true),
            ("DATABASE_URL", "postgres://app:hunter2@db/shop", true),
            ("UPLOAD", "glpat-0123456789abcdef", true),
            ("DATABASE_URL", "postgres://app@db:5432/shop", false),
            ("CARGO_PKG_AUTHORS", "The maintainers", false),
            ("SSH_AUTH_SOCK", "/tmp/agent.1", false),
            ("TOKEN_FILE", "/run/token", false),
            ("TOKENIZERS_PARALLELISM", "false", false),
            ("PWD", "/srv/shop", false),
        ] {
            assert_eq!(
                looks_secret(name.as_ref(), value.as_ref()),
                is_secret,
                "{name}"
            );
        }
    }
}
