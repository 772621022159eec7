//! Writes what has brackets: structs, tuples, lists, sets and maps.

use std::fmt::Write;
use std::ops::ControlFlow::{Break, Continue};

use reprise_symbols::Unavailable;
use smallvec::SmallVec;

use super::leaves::put;
use super::printer::{FETCH, Printer};
use crate::value::{At, Collection, Form, List, Value};

/// The brackets around some items, and how many have been written.
struct Group {
    close: &'static str,
    /// Whether the brackets have spaces inside, as a struct's do.
    is_spaced: bool,
    count: usize,
    is_cut: bool,
}

impl Printer<'_, '_> {
    #[inline(never)]
    pub(super) fn array(&mut self, items: &[Value<'_>]) {
        let mut group = self.open("[", "]");
        items
            .iter()
            .all(|item| self.item(&mut group, |this| this.debug(item.clone())));
        self.close(group);
    }

    #[inline(never)]
    pub(super) fn record<'v>(
        &mut self,
        name: &str,
        form: Form,
        fields: impl ExactSizeIterator<Item = (&'v str, Value<'v>)>,
    ) {
        if matches!(form, Form::Joined | Form::Raw) {
            let was_raw = self.is_raw;
            self.is_raw |= form == Form::Raw;
            fields.for_each(|(_, field)| self.debug(field));
            self.is_raw = was_raw;
            return;
        }
        self.out.push_str(name);
        let count = fields.len();
        if count == 0 {
            return self
                .out
                .push_str(if form == Form::Partial { " { .. }" } else { "" });
        }
        let mut group = match form {
            Form::Tuple if name.is_empty() && count == 1 && !self.spec.is_alternate => {
                self.open("(", ",)")
            }
            Form::Tuple => self.open("(", ")"),
            _ => Group {
                is_spaced: true,
                ..self.open(if name.is_empty() { "{" } else { " {" }, "}")
            },
        };
        for (label, field) in fields {
            self.item(&mut group, |this| {
                if form != Form::Tuple {
                    this.out.push_str(label);
                    this.out.push_str(": ");
                }
                this.debug(field);
            });
        }
        if form == Form::Partial && !group.is_cut {
            self.separate(&mut group);
            self.out.push_str("..");
        }
        self.close(group);
    }

    #[inline(never)]
    pub(super) fn list(&mut self, list: List<'_>) -> Result<(), Unavailable> {
        list.check(self.cx)?;
        // A slice can hold a pointer to itself, and its elements are written from a copy.
        let identity = list
            .element(0)
            .at
            .address()
            .map(|address| (address + list.len, !list.element.identity()));
        if list.len > 0 && identity.is_some_and(|identity| self.open.contains(&identity)) {
            self.out.push_str("<cycle>");
            return Ok(());
        }
        let (start, outer) = (self.out.len(), self.open.len());
        self.open.extend(identity);
        let mut group = self.open("[", "]");
        let written = self.elements(list, &mut group);
        self.open.truncate(outer);
        match written {
            Err(why) if group.count == 0 => {
                self.close(group);
                self.out.truncate(start);
                return Err(why);
            }
            Err(why) => drop(self.item(&mut group, |this| put!(this.out, "<{why}>"))),
            Ok(()) => {}
        }
        self.close(group);
        Ok(())
    }

    fn elements(&mut self, list: List<'_>, group: &mut Group) -> Result<(), Unavailable> {
        let size = list.element.size;
        let mut copy = SmallVec::<[u8; 64]>::new();
        let mut done = 0;
        while done < list.len && !group.is_cut {
            let count = list.run_from(done).min(FETCH / size.max(1)).max(1);
            let mut run = List::new(list.element, list.element(done).at, count);
            match run.at {
                At::Missing(why) if size > 0 => return Err(why),
                At::Memory(_) if size <= FETCH && self.may_copy() => {
                    copy.resize((count * size) as usize, 0);
                    self.cx.read(run.at, &mut copy)?;
                    run.at = At::Bytes(&copy);
                }
                _ => {}
            }
            (0..count).all(|index| {
                self.item(group, |this| this.debug(Value::Object(run.element(index))))
            });
            done += count;
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn collection(&mut self, collection: Collection<'_>) {
        let mut group = if collection.is_list() {
            self.open("[", "]")
        } else {
            self.open("{", "}")
        };
        let walked = collection.walk(self.cx, &mut |(key, value)| {
            let goes_on = self.item(&mut group, |this| {
                this.debug(key);
                if let Some(value) = value {
                    this.out.push_str(": ");
                    this.debug(value);
                }
            });
            if goes_on { Continue(()) } else { Break(()) }
        });
        if let Err(why) = walked {
            self.item(&mut group, |this| put!(this.out, "<{why}>"));
        }
        self.close(group);
    }

    fn open(&mut self, open: &str, close: &'static str) -> Group {
        self.out.push_str(open);
        self.indent += 1;
        Group {
            close,
            is_spaced: false,
            count: 0,
            is_cut: false,
        }
    }

    fn separate(&mut self, group: &mut Group) {
        if self.spec.is_alternate {
            self.new_line();
        } else if group.count > 0 {
            self.out.push_str(", ");
        } else if group.is_spaced {
            self.out.push(' ');
        }
        group.count += 1;
    }

    /// Writes one item, unless the limit is reached. Returns whether there is room for more.
    #[inline]
    fn item(&mut self, group: &mut Group, write: impl FnOnce(&mut Self)) -> bool {
        if !group.is_cut {
            self.separate(group);
            group.is_cut = self.out.len() >= self.end;
            if group.is_cut {
                self.out.push('…');
            } else {
                write(self);
                self.out.extend(self.spec.is_alternate.then_some(','));
            }
        }
        !group.is_cut
    }

    fn close(&mut self, group: Group) {
        self.indent -= 1;
        if group.count > 0 && self.spec.is_alternate {
            self.new_line();
        } else if group.count > 0 && group.is_spaced {
            self.out.push(' ');
        }
        self.out.push_str(group.close);
    }

    /// Writes text whose further lines are indented as those of a nested value are.
    pub(super) fn verbatim(&mut self, text: &str) {
        if !self.spec.is_alternate || self.indent == 0 {
            return self.out.push_str(text);
        }
        for (index, line) in text.split('\n').enumerate() {
            if index > 0 {
                self.new_line();
            }
            self.out.push_str(line);
        }
    }

    fn new_line(&mut self) {
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n("    ", self.indent));
    }
}
