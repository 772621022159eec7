//! Decides those `cfg` attributes that are the same for every program that can be recorded.

use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, Lit, Meta, Token};

const FLAGS: [(&str, bool); 4] = [
    ("unix", true),
    ("windows", false),
    ("miri", false),
    ("doc", false),
];
const KEYS: [(&str, &str); 5] = [
    ("target_os", "linux"),
    ("target_family", "unix"),
    ("target_arch", "x86_64"),
    ("target_endian", "little"),
    ("target_pointer_width", "64"),
];

/// Whether an item with these attributes is compiled. `None` if that depends on the build.
pub(super) fn is_compiled(attributes: &[Attribute]) -> Option<bool> {
    let verdict = |attribute: &Attribute| match &attribute.meta {
        Meta::List(list) if list.path.is_ident("cfg") => holds(&list.parse_args().ok()?),
        Meta::List(list) if list.path.is_ident("cfg_attr") => {
            let inner = arguments(list)?;
            let decides = |it: &Meta| it.path().is_ident("cfg") || it.path().is_ident("path");
            (!inner.iter().any(decides)).then_some(true)
        }
        _ => Some(true),
    };
    all(attributes.iter().map(verdict))
}

fn arguments(list: &syn::MetaList) -> Option<Punctuated<Meta, Token![,]>> {
    list.parse_args_with(Punctuated::parse_terminated).ok()
}

fn all(verdicts: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let verdicts: Vec<_> = verdicts.collect();
    match verdicts.contains(&Some(false)) {
        true => Some(false),
        false => (!verdicts.contains(&None)).then_some(true),
    }
}

fn holds(predicate: &Meta) -> Option<bool> {
    let name = predicate.path().get_ident()?.to_string();
    match predicate {
        Meta::Path(_) => FLAGS.iter().find(|flag| flag.0 == name).map(|flag| flag.1),
        Meta::NameValue(pair) => {
            let (_, ours) = KEYS.iter().find(|key| key.0 == name)?;
            Some(text(&pair.value)? == *ours)
        }
        Meta::List(list) => {
            let inner = arguments(list)?;
            let negated = || inner.iter().map(|it| Some(!holds(it)?));
            match name.as_str() {
                "all" => all(inner.iter().map(holds)),
                "any" => Some(!all(negated())?),
                "not" => all(negated()),
                _ => None,
            }
        }
    }
}

/// The value of a string literal.
pub(super) fn text(literal: &Expr) -> Option<String> {
    match literal {
        Expr::Lit(syn::ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text.value()),
        _ => None,
    }
}
