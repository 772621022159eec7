//! Variables, displays and types.

use reprise_debugger::command::Displayed;
use reprise_debugger::types::Local;
use reprise_debugger::types::declaration::{Body, DescribedType, Field};
use reprise_terminal::say::{BOLD, DIM};
use reprise_words as words;

pub fn variable(Local { name, value, .. }: &Local) -> String {
    const TYPE_WIDTH: usize = 50;
    let (type_name, text) = (words::clipped(&value.type_name, TYPE_WIDTH), &value.text);
    format!("{BOLD}{name}{BOLD:#}{DIM}: {type_name}{DIM:#} = {text}")
}

pub fn display(displayed: &Displayed) -> String {
    let Displayed {
        number, expression, ..
    } = displayed;
    match &displayed.value {
        Some(value) => format!("{DIM}{number}:{DIM:#} {BOLD}{expression}{BOLD:#} = {value}"),
        None => format!("{DIM}{number}: {expression} is not in scope here{DIM:#}"),
    }
}

/// Its name, and then the declaration as Rust would have it.
pub fn described_type(described: &DescribedType) -> Vec<String> {
    let mut lines = vec![format!("{BOLD}{}{BOLD:#}", described.name)];
    let Some(declaration) = &described.declaration else {
        return lines;
    };
    let size = words::count(declaration.size as usize, "byte");
    let (path, size) = (&declaration.path, format!("  {DIM}// {size}{DIM:#}"));
    let (keyword, items) = match &declaration.body {
        Body::Fields(fields) if is_tuple(fields) => {
            lines.push(format!("struct {path}{};{size}", in_one_line(fields)));
            return lines;
        }
        Body::Fields(fields) => ("struct", Vec::from_iter(fields.iter().map(field))),
        Body::Variants(variants) => {
            let variants = variants.iter();
            let items = variants.map(|it| format!("{}{}", it.name, in_one_line(&it.fields)));
            ("enum", items.collect())
        }
    };
    lines.push(format!("{keyword} {path} {{{size}"));
    lines.extend(items.iter().map(|it| format!("    {it},")));
    lines.push("}".into());
    lines
}

fn is_tuple(fields: &[Field]) -> bool {
    fields.first().is_none_or(|it| it.name == "0")
}

fn field(Field { name, type_name }: &Field) -> String {
    format!("{name}: {type_name}")
}

/// What follows the name of a variant.
fn in_one_line(fields: &[Field]) -> String {
    let joined = |text: fn(&Field) -> String| Vec::from_iter(fields.iter().map(text)).join(", ");
    match fields {
        [] => String::new(),
        _ if is_tuple(fields) => format!("({})", joined(|it| it.type_name.clone())),
        _ => format!(" {{ {} }}", joined(field)),
    }
}
