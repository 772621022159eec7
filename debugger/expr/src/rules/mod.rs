//! Rules: what the types of other crates show and hold, written as TOML in the spirit of Natvis.
//!
//! `docs/rules.md` has the format. The built-in ones are in `reprise-runtimes`.

mod versions;
mod view;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use reprise_symbols::names::without_generics;
use reprise_symbols::{Result, invalid};
use reprise_values::types::Type;
use reprise_values::view::{Unfit, View};
use serde::Deserialize;

use self::versions::VersionRange;
pub(crate) use self::versions::Versions;
use self::view::RuleView;

/// The user's rules, and the built-in ones.
#[derive(Default)]
pub struct Rules {
    own: Vec<Rule>,
    problem: Option<String>,
    /// By crate, each file parsed when one of its types is first met.
    built_in: RefCell<HashMap<String, Rc<[Rule]>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    /// For the rules that have none of their own.
    versions: Option<VersionRange>,
    #[serde(default)]
    rule: Vec<Rule>,
}

/// A rule as it is written. Its strings are expressions.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    #[serde(rename = "type")]
    types: Patterns,
    versions: Option<VersionRange>,
    debug: Option<String>,
    display: Option<String>,
    content: Option<String>,
    list: Option<String>,
    set: Option<String>,
    map: Option<String>,
    len: Option<String>,
    missing: Option<String>,
    #[serde(default)]
    positional: bool,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    methods: BTreeMap<String, String>,
}

/// Paths of types, in which `*` stands for any text.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a path or a list of paths")]
enum Patterns {
    One(String),
    Many(Vec<String>),
}

impl Rules {
    /// Takes the text of a file of the user's rules, which come before the built-in ones.
    pub fn new(text: &str) -> Result<Self> {
        let own = parse(text)?;
        for rule in &own {
            RuleView::new(rule).map_err(|error| {
                invalid!("the rule for `{}`: {error}", rule.types.all().join("`, `"))
            })?;
        }
        Ok(Self {
            own,
            ..Self::default()
        })
    }

    /// The built-in rules alone, since the user's cannot be used.
    pub fn refused(problem: String) -> Self {
        Self {
            problem: Some(problem),
            ..Self::default()
        }
    }

    /// Why the user's rules cannot be used.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    pub(crate) fn view(&self, ty: Type<'_>, versions: &Versions) -> Option<Box<dyn View>> {
        let built_in = self.built_in(ty.library());
        let rules = self.own.iter().chain(&*built_in);
        let rules: Vec<_> = rules.filter(|rule| rule.types.matches(&ty.name)).collect();
        let fits = |rule: &&&Rule| {
            rule.versions.as_ref().is_none_or(|range| {
                let found = versions.of(ty);
                !found.is_empty() && found.iter().all(|&version| range.contains(version))
            })
        };
        let why = match rules.iter().find(fits).map(|rule| RuleView::new(rule)) {
            Some(Ok(view)) => return Some(Box::new(view)),
            Some(Err(error)) => error.to_string(),
            // A crate of the user's may have the name of a known one.
            None if rules.is_empty() || ty.own_debug().is_some() => return None,
            None => match &versions.of(ty)[..] {
                [] => "the paths of its sources do not say which version it is".to_owned(),
                [only] => format!("no rule is for version {only}"),
                _ => "the program has several versions, and no rule is for them all".to_owned(),
            },
        };
        Some(Box::new(Unfit(why)))
    }

    fn built_in(&self, library: &str) -> Rc<[Rule]> {
        let read = || {
            let (_, text) = reprise_runtimes::RULES
                .iter()
                .find(|(name, _)| *name == library)?;
            parse(text).ok()
        };
        let mut known = self.built_in.borrow_mut();
        let rules = known.entry(library.to_owned());
        rules
            .or_insert_with(|| read().unwrap_or_default().into())
            .clone()
    }
}

fn parse(text: &str) -> Result<Vec<Rule>> {
    let File { versions, mut rule } = toml::from_str(text).map_err(|error| invalid!("{error}"))?;
    for rule in &mut rule {
        rule.versions = rule.versions.take().or(versions.clone());
    }
    Ok(rule)
}

impl Patterns {
    fn all(&self) -> &[String] {
        match self {
            Self::One(pattern) => std::slice::from_ref(pattern),
            Self::Many(patterns) => patterns,
        }
    }

    /// A pattern without generic arguments takes any.
    fn matches(&self, name: &str) -> bool {
        self.all()
            .iter()
            .any(|pattern| match pattern.contains('<') {
                true => is_match(pattern, name),
                false => is_match(pattern, without_generics(name)),
            })
    }
}

fn is_match(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_rules_are_valid() {
        for (library, text) in reprise_runtimes::RULES {
            let rules = Rules::new(text).unwrap_or_else(|error| panic!("{library}: {error}"));
            for rule in &rules.own {
                assert_eq!(rule.versions.is_none(), *library == "std", "{library}");
            }
        }
    }

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name, expected) in [
            ("a::B", "a::B<u8>", true),
            ("a::B", "a::Bc", false),
            ("a::*Guard", "a::b::ReadGuard<a::Guard>", true),
            ("a::*Guard", "a::Lock<a::Guard>", false),
            ("a::B<*, u8>", "a::B<i8, u8>", true),
            ("a::B<*, u8>", "a::B<u8, i8>", false),
            ("ab*ba", "aba", false),
        ] {
            let patterns = Patterns::One(pattern.to_owned());
            assert_eq!(patterns.matches(name), expected, "{pattern} {name}");
        }
    }
}
