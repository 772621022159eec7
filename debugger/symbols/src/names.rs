//! Rust paths as text: demangling them, and matching them the way a user writes them.

/// The variable in which an `.await` keeps its future.
pub const AWAITEE: &str = "__awaitee";

/// The path that a symbol stands for, without hashes.
pub fn demangle(symbol: &str) -> String {
    let path = format!("{:#}", rustc_demangle::demangle(symbol));
    // The v0 scheme writes `<Bank>::transfer` for an inherent method.
    let first = split_outside_brackets(&path, "::").next();
    let is_inherent =
        |ty: &&str| split_outside_brackets(ty, " as ").count() == 1 && ty.contains("::");
    match first.and_then(in_angle_brackets).filter(is_inherent) {
        Some(ty) => format!("{ty}{}", &path[ty.len() + "<>".len()..]),
        None => path,
    }
}

/// `T` for `<T>`.
fn in_angle_brackets(segment: &str) -> Option<&str> {
    segment.strip_prefix('<')?.strip_suffix('>')
}

/// `Vec` for `Vec<u8>`.
pub fn without_generics(name: &str) -> &str {
    name.split_once('<').map_or(name, |(base, _)| base)
}

/// `["K", "V"]` for `Map<K, V>`.
pub fn generic_arguments(name: &str) -> impl Iterator<Item = &str> {
    let inner = name
        .split_once('<')
        .and_then(|(_, rest)| rest.strip_suffix('>'));
    inner
        .into_iter()
        .flat_map(|inner| split_outside_brackets(inner, ", "))
}

/// `Vec<String, Global>` for `alloc::vec::Vec<alloc::string::String, alloc::alloc::Global>`.
pub fn without_modules(name: &str) -> String {
    let mut short = String::new();
    for piece in name.split_inclusive("::") {
        short += match piece.strip_suffix("::") {
            Some(before) => {
                before.trim_end_matches(|c: char| c.is_alphanumeric() || "_{}#".contains(c))
            }
            None => piece,
        };
    }
    short
}

/// `Vec<u8>` for `Vec<u8, alloc::alloc::Global>`: rustc leaves such defaults out.
pub fn without_defaults(name: &str) -> String {
    let [allocator, hasher] = reprise_runtimes::stdlib::DEFAULT_PARAMETERS;
    name.replace(allocator, ">").replace(hasher, ">")
}

/// `order.id` for `order__id`, which is how rustc names a field that a closure captures.
pub fn captured_place(name: &str) -> String {
    let rest = name.trim_start_matches('_');
    format!(
        "{}{}",
        &name[..name.len() - rest.len()],
        rest.replace("__", ".")
    )
}

/// Splits at each `separator` that no bracket encloses.
pub fn split_outside_brackets<'a>(
    text: &'a str,
    separator: &'a str,
) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let bytes = text.as_bytes();
        let mut depth = 0_usize;
        for (at, byte) in bytes.iter().enumerate() {
            match byte {
                b'<' | b'(' | b'[' => depth += 1,
                b'>' if bytes[..at].ends_with(b"-") => {}
                b'>' | b')' | b']' => depth = depth.saturating_sub(1),
                _ if depth == 0 && bytes[at..].starts_with(separator.as_bytes()) => {
                    rest = Some(&text[at + separator.len()..]);
                    return Some(&text[..at]);
                }
                _ => {}
            }
        }
        Some(text)
    })
}

/// A function's path without generics. A trait method has two: by its type, and by its trait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionPath {
    by_type: Vec<String>,
    by_trait: Vec<String>,
}

impl FunctionPath {
    pub fn new(path: &str) -> Self {
        let plain = |path: &str| -> Vec<String> {
            let path = path.trim_start_matches('&').trim_start_matches("mut ");
            let segments = split_outside_brackets(path, "::").map(without_generics);
            segments
                .filter(|segment| !segment.is_empty())
                .map(|s| s.trim().to_owned())
                .collect()
        };
        let (mut by_type, mut by_trait) = (Vec::new(), Vec::new());
        for (index, segment) in split_outside_brackets(path, "::").enumerate() {
            let (of_type, of_trait) = match in_angle_brackets(segment) {
                Some(inner) if index == 0 => first_and_last(inner, " as "),
                Some(inner) if inner.starts_with("impl ") => {
                    let (of_trait, of_type) = first_and_last(&inner["impl ".len()..], " for ");
                    (of_type, of_trait)
                }
                _ => (segment, segment),
            };
            by_type.extend(plain(of_type));
            by_trait.extend(plain(of_trait));
        }
        Self { by_type, by_trait }
    }

    /// The last segment.
    pub fn name(&self) -> &str {
        self.by_type.last().map_or("", String::as_str)
    }

    /// The function that a closure or an async body is written in.
    pub fn parent(mut self) -> Self {
        self.by_type.pop();
        self.by_trait.pop();
        self
    }

    /// Whether a user who writes `tail` may mean this function.
    pub fn ends_with(&self, tail: &Self) -> bool {
        let has = |tail: &[String]| {
            let tail = tail.strip_prefix(&["crate".to_owned()]).unwrap_or(tail);
            self.by_type.ends_with(tail) || self.by_trait.ends_with(tail)
        };
        has(&tail.by_type) && has(&tail.by_trait)
    }
}

fn first_and_last<'a>(text: &'a str, separator: &'a str) -> (&'a str, &'a str) {
    let mut parts = split_outside_brackets(text, separator);
    let first = parts.next().unwrap_or(text);
    (first, parts.last().unwrap_or(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_match_by_their_tails() {
        let matches = |path, tail| FunctionPath::new(path).ends_with(&FunctionPath::new(tail));
        let method = "<bank::Bank<T> as core::fmt::Debug>::fmt";
        for tail in [
            "fmt",
            "Bank::fmt",
            "Debug::fmt",
            "<Bank as Debug>::fmt",
            "Bank::<u8>::fmt",
        ] {
            assert!(matches(method, tail), "{tail}");
        }
        for tail in ["mt", "Other::fmt", "<Bank as Display>::fmt", "Bank"] {
            assert!(!matches(method, tail), "{tail}");
        }
        assert!(matches(
            "io::<impl core::ops::Add for bank::Money>::add",
            "Money::add"
        ));
        assert!(matches("bank::apply::<fn(u8) -> u8>", "crate::apply"));
    }

    #[test]
    fn type_names_lose_their_modules() {
        assert_eq!(
            without_modules("a::B<&c::d::E, [f::G; 2]>"),
            "B<&E, [G; 2]>"
        );
    }
}
