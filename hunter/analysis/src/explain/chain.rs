//! Makes a chain that a person can read out of the causes at many places.

use reprise_runtimes::stdlib;
use reprise_symbols::Place;
use rustc_hash::FxHashSet;

use super::Link;
use super::cause::Cause;
use crate::{Both, Spot, limits};

pub struct Chain {
    pub links: Vec<Link>,
    /// The last place at which the last link was found to be the cause.
    pub last: Option<Both<Spot>>,
    /// The links that were left out, as repeats or to keep the chain short.
    pub left_out: Vec<Link>,
}

/// A link, with all the places at which it was found.
struct LinkSpan<'a> {
    first: &'a Cause,
    last: &'a Cause,
}

impl<'a> From<&'a Cause> for LinkSpan<'a> {
    fn from(first: &'a Cause) -> Self {
        Self { first, last: first }
    }
}

/// A link for each cause.
pub fn of_each(causes: &mut [Cause]) -> Chain {
    causes.sort_by_key(|cause| cause.at.fail.position.moment);
    linked(causes.iter().map(LinkSpan::from).collect(), Vec::new())
}

/// A link for each cause that is no repeat of an earlier one.
pub fn of_transitions(causes: &mut [Cause]) -> Chain {
    causes.sort_by_key(|cause| cause.at.fail.position.moment);
    let has_others = !causes.iter().all(is_in_std);
    let (mut spans, mut seen) = (Vec::<LinkSpan<'_>>::new(), FxHashSet::default());
    for cause in causes.iter().filter(|it| !(has_others && is_in_std(it))) {
        // An old cause is enough for as long as it is around, and so turns up between the new ones.
        let is_repeat = |it: &LinkSpan<'_>| repeats(cause, it.first) || repeats(cause, it.last);
        if let Some(index) = spans.iter().rposition(is_repeat) {
            if let [only] = &mut spans[index..] {
                only.last = cause;
            }
            continue;
        }
        // A library has many positions and counts that lead to much the same error, if upset.
        let is_less_alike = !cause.at.fail.place.is_user
            && spans.iter().any(|it| it.first.likeness > cause.likeness);
        // A loop hands the cause round the same variables again and again.
        let names = cause.parts.iter().map(|it| &it.variable.expression);
        let names = names.map(|it| it.replace(|c: char| c.is_ascii_digit(), ""));
        let Place { file, line, .. } = &cause.at.fail.place;
        if !is_less_alike && seen.insert((file, line, names.collect::<Vec<_>>())) {
            spans.push(cause.into());
        }
    }
    while spans.len() > limits::LINKS {
        let worth = |&index: &usize| {
            let is_user = spans[index].first.at.fail.place.is_user;
            (is_user, index.abs_diff(spans.len() / 2))
        };
        spans.remove((1..spans.len() - 1).min_by_key(worth).unwrap_or(1));
    }
    let is_kept = |cause: &Cause| spans.iter().any(|it| std::ptr::eq(it.first, cause));
    let alike = causes.chunk_by(Cause::is_same);
    let left_out = alike.filter(|same| !same.iter().any(is_kept));
    let left_out = left_out.map(|same| link(&same[0], None)).collect();
    linked(spans, left_out)
}

/// Whether a cause is an older one, perhaps with something other than a copy of it besides.
fn repeats(cause: &Cause, older: &Cause) -> bool {
    let is_copy = |hash| older.parts.iter().any(|it| it.value_hash == hash);
    cause.is_same(older)
        || cause.includes(older) && !cause.parts.iter().all(|it| is_copy(it.value_hash))
}

/// Whether it is a variable of the standard library's, such as a half-collected iterator.
fn is_in_std(cause: &Cause) -> bool {
    let mut functions = cause.parts.iter().flat_map(|it| &it.variable.function);
    functions.any(|name| stdlib::is_item(name.trim_start_matches('<')))
}

fn link(cause: &Cause, before: Option<&Cause>) -> Link {
    Link {
        at: cause.at.clone(),
        causes: cause.parts.iter().map(|it| it.variable.clone()).collect(),
        after: (before.filter(|it| !it.is_same(cause))).map(|it| it.at.clone()),
        transition: Vec::new(),
    }
}

fn linked(spans: Vec<LinkSpan<'_>>, left_out: Vec<Link>) -> Chain {
    let before = std::iter::once(None).chain(spans.iter().map(|it| Some(it.last)));
    let link = |(span, before): (&LinkSpan<'_>, _)| link(span.first, before);
    Chain {
        links: spans.iter().zip(before).map(link).collect(),
        last: spans.last().map(|it| it.last.at.clone()),
        left_out,
    }
}
