//! Asks a type's view, or else its own code, what it shows.

use reprise_abi::stand_in;
use reprise_runtimes::stdlib;
use reprise_symbols::{Error, Unavailable};

use super::printer::Printer;
use super::spec::Notation;
use crate::types::{Fmt, Trait};
use crate::value::{Code, Object, Value};
use crate::view::Aspect;

impl<'a> Printer<'_, 'a> {
    /// Whether values may be written from copies, which saves reads. Code needs their addresses.
    pub(super) fn may_copy(&self) -> bool {
        !self.cx.is_observed && !matches!(self.cx.code, Code::Allowed(_))
    }

    /// What `{:?}` shows in place of the fields.
    #[inline]
    pub(super) fn debugged<'o>(&self, object: Object<'o>) -> Result<Option<Value<'o>>, Unavailable>
    where
        'a: 'o,
    {
        let is_alternate = self.spec.is_alternate;
        if let Some(shown) = object.viewed(self.cx, Aspect::Debug { is_alternate })? {
            return Ok(Some(shown));
        }
        if matches!(self.cx.code, Code::Forbidden) {
            return Ok(None);
        }
        let own = object.ty.own_debug();
        Ok(own.and_then(|fmt| self.run(object, fmt, Trait::Debug)))
    }

    /// What `{}` shows, or `{:x}` and its like, if the type has any such thing.
    pub(super) fn displayed(&self, object: Object<'a>) -> Result<Option<Value<'a>>, Unavailable> {
        if self.spec.notation != Notation::Plain {
            return object.viewed(self.cx, Aspect::Content);
        }
        let is_alternate = self.spec.is_alternate;
        match object.viewed(self.cx, Aspect::Display { is_alternate })? {
            Some(Value::Verbatim(text)) => return Ok(Some(Value::Label(text.into_owned()))),
            Some(shown) => return Ok(Some(shown)),
            None => {}
        }
        let ty = object.ty;
        let may_have = !ty.name.starts_with('(') && !stdlib::is_option_or_result(&ty.name);
        let fmt = may_have.then(|| ty.fmt(Trait::Display)).flatten();
        Ok(fmt.and_then(|fmt| self.run(object, fmt, Trait::Display)))
    }

    /// `None` if the function cannot be run, or fails.
    #[inline(never)]
    fn run(&self, object: Object<'_>, fmt: Fmt, of: Trait) -> Option<Value<'static>> {
        /// A value that is started is worth this much, even at the limit.
        const LEAST: usize = 32;
        let mut text = match (object.formatted(self.cx, fmt, &self.spec), of) {
            (Ok(text), _) => text,
            (Err(Error::Failed(fate)), Trait::Display) => {
                format!("<its `fmt` did not return: {fate}>")
            }
            (Err(Error::Failed(fate)), Trait::Debug) => {
                self.cx.runner().ok()?.warn(format!(
                    "`{}` is shown by its fields, since its own `Debug` did not return: {fate}",
                    object.ty.short_name()
                ));
                return None;
            }
            (Err(_), _) => return None,
        };
        if self.cx.program.stand_ins.is_some()
            && let Some(labelled) = stand_in::labelled(text.as_bytes())
        {
            text = String::from_utf8_lossy(&labelled).into_owned();
        }
        let room = self.end.saturating_sub(self.out.len()).max(LEAST);
        if text.len() > room {
            text.truncate(text.floor_char_boundary(room));
            text.push('…');
        }
        Some(Value::Verbatim(text.into()))
    }
}
