//! A rule, made ready for one type.

use std::cell::{Cell, OnceCell};
use std::ops::ControlFlow::{self, Continue};

use reprise_symbols::{Error, Result, Unavailable, invalid};
use reprise_values::scalar::Scalar;
use reprise_values::value::{At, Collection, Context, LAYOUT, Object, Value, Visit};
use reprise_values::view::{Aspect, Generator, Sort, View};

use super::Rule;
use crate::expression::Bound;

/// A rule that uses itself more deeply than this does so for ever.
const DEEPEST: u8 = 12;

pub(super) struct RuleView {
    debug: Option<Bound>,
    display: Option<Bound>,
    content: Option<Content>,
    missing: Option<Bound>,
    /// The bytes of what that gives, which is of the type itself.
    missing_bytes: OnceCell<Vec<u8>>,
    methods: Vec<(String, Bound)>,
    depth: Cell<u8>,
}

enum Content {
    One(Bound),
    Items(Items),
}

struct Items {
    sort: Sort,
    loops: Bound,
    len: Option<Bound>,
    is_positional: bool,
    ignores_case: bool,
    /// Whether the loops have come to an item, and so are known to fit the type.
    is_proven: Cell<bool>,
}

impl RuleView {
    pub fn new(rule: &Rule) -> Result<Self> {
        let parse = |key: &str, text: &str| {
            Bound::of_rule(text).map_err(|error| match error {
                Error::Syntax { message, .. } => invalid!("in `{key}`, {message}"),
                error => error,
            })
        };
        let optional =
            |key, text: &Option<String>| text.as_ref().map(|it| parse(key, it)).transpose();
        let mut contents = Vec::from_iter(optional("content", &rule.content)?.map(Content::One));
        for (key, text, sort) in [
            ("list", &rule.list, Sort::List),
            ("set", &rule.set, Sort::Set),
            ("map", &rule.map, Sort::Map),
        ] {
            if let Some(loops) = optional(key, text)? {
                contents.push(Content::Items(Items {
                    sort,
                    loops,
                    len: optional("len", &rule.len)?,
                    is_positional: rule.positional,
                    ignores_case: rule.ignore_case,
                    is_proven: Cell::new(false),
                }));
            }
        }
        if contents.len() > 1 {
            return Err(invalid!(
                "it may have only one of `content`, `list`, `set` and `map`"
            ));
        }
        let method = |(name, text): (&String, &String)| Ok((name.clone(), parse(name, text)?));
        Ok(Self {
            debug: optional("debug", &rule.debug)?,
            display: optional("display", &rule.display)?,
            content: contents.pop(),
            missing: optional("missing", &rule.missing)?,
            methods: rule.methods.iter().map(method).collect::<Result<_>>()?,
            missing_bytes: OnceCell::new(),
            depth: Cell::new(0),
        })
    }

    fn answer<'a>(
        &'a self,
        cx: &Context<'a>,
        this: Object<'a>,
        aspect: Aspect<'_>,
    ) -> Result<Option<Value<'a>>> {
        let (expression, is_alternate) = match aspect {
            Aspect::Debug { is_alternate } => (self.debug.as_ref(), is_alternate),
            Aspect::Display { is_alternate } => (self.display.as_ref(), is_alternate),
            Aspect::Content => return self.content(cx, this, false),
            Aspect::ShownContent => return self.content(cx, this, true),
            Aspect::Missing => return self.missing(cx, this),
            Aspect::Method(name) => {
                let method = self.methods.iter().find(|(other, _)| other == name);
                (method.map(|(_, body)| body), false)
            }
        };
        let is_shown = matches!(aspect, Aspect::Debug { .. } | Aspect::Display { .. });
        let value = match expression {
            Some(expression) => expression.apply(cx, this, is_alternate)?,
            None if is_shown && self.debug.is_none() => match &self.display {
                Some(display) => display.apply(cx, this, false)?,
                None => return self.content(cx, this, true),
            },
            None => return Ok(None),
        };
        // `self` means the fields.
        let is_this = matches!(value, Value::Object(it) if it.is_same(this));
        Ok((!(is_shown && is_this)).then_some(value))
    }

    fn missing<'a>(&'a self, cx: &Context<'a>, this: Object<'a>) -> Result<Option<Value<'a>>> {
        let bytes = match (self.missing_bytes.get(), &self.missing) {
            (Some(bytes), _) => bytes,
            (None, None) => return Ok(None),
            (None, Some(missing)) => {
                let bytes = missing.apply(cx, this, false)?.encode(cx, this.ty)?;
                self.missing_bytes.get_or_init(|| bytes)
            }
        };
        Ok(Some(Value::Object(Object::new(this.ty, At::Bytes(bytes)))))
    }

    fn content<'a>(
        &'a self,
        cx: &Context<'a>,
        this: Object<'a>,
        is_only_shown: bool,
    ) -> Result<Option<Value<'a>>> {
        let items = match &self.content {
            None => return Ok(None),
            Some(Content::One(content)) => return content.apply(cx, this, false).map(Some),
            Some(Content::Items(_)) if cx.is_dry_run => return Err(LAYOUT.into()),
            Some(Content::Items(items)) => items,
        };
        Ok(Some(Value::Collection(Collection {
            object: this,
            len: items.len(cx, this, is_only_shown)?,
            generator: Some(items),
        })))
    }
}

impl Items {
    fn len<'a>(&'a self, cx: &Context<'a>, this: Object<'a>, is_only_shown: bool) -> Result<u64> {
        let is_map = self.sort == Sort::Map;
        // Once a bracket is written, it is too late to show the fields.
        if !self.is_proven.get() {
            let stop = &mut |_| ControlFlow::Break(());
            self.is_proven
                .set(self.loops.generate(cx, this, is_map, stop)?.is_break());
        }
        match &self.len {
            Some(len) => match len.apply(cx, this, false)?.contents(cx)? {
                Value::Scalar(Scalar::Int(len)) => Ok(len.bits.min((u64::MAX - 1).into()) as u64),
                other => Err(invalid!("`len` is a `{}`", other.type_name())),
            },
            None if is_only_shown => Ok(Collection::UNCOUNTED),
            None => {
                let mut count = 0;
                let _ = self.loops.generate(cx, this, is_map, &mut |_| {
                    count += 1;
                    Continue(())
                })?;
                Ok(count)
            }
        }
    }
}

/// Passes on a value that cannot be had. Any other error means that the rule does not fit.
#[cold]
fn judge(cx: &Context<'_>, this: Object<'_>, error: Error) -> Result<(), Unavailable> {
    match error {
        Error::Unavailable(why) => Err(why),
        _ if cx.is_dry_run => Err(LAYOUT),
        error => {
            let text = error.to_string();
            let first_line = text.lines().next().unwrap_or_default();
            this.ty
                .note_misfit(format_args!("its rule fails: {first_line}"));
            Ok(())
        }
    }
}

impl View for RuleView {
    fn get<'a>(
        &'a self,
        cx: &Context<'a>,
        object: Object<'a>,
        aspect: Aspect<'_>,
    ) -> Result<Option<Value<'a>>, Unavailable> {
        let depth = self.depth.get();
        if depth > DEEPEST {
            return Err(Unavailable::Unknown("end of a rule that uses itself"));
        }
        self.depth.set(depth + 1);
        let answer = self.answer(cx, object, aspect);
        self.depth.set(depth);
        answer.or_else(|error| judge(cx, object, error).map(|()| None))
    }

    fn methods(&self) -> Vec<&str> {
        let names = self.methods.iter().map(|(name, _)| name.as_str());
        names
            .filter(|name| name.starts_with(char::is_lowercase))
            .collect()
    }

    fn is_transparent(&self) -> bool {
        self.debug.is_none()
    }
}

impl Generator for Items {
    fn sort(&self) -> Sort {
        self.sort
    }

    fn is_positional(&self) -> bool {
        self.is_positional
    }

    fn ignores_case(&self) -> bool {
        self.ignores_case
    }

    fn walk<'a>(
        &'a self,
        cx: &Context<'a>,
        object: Object<'a>,
        visit: &mut Visit<'_, Value<'a>>,
    ) -> Result<ControlFlow<()>, Unavailable> {
        let flow = self
            .loops
            .generate(cx, object, self.sort == Sort::Map, visit);
        flow.or_else(|error| judge(cx, object, error).and(Err(LAYOUT)))
    }
}
