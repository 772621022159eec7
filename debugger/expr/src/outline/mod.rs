//! Values as trees that open a level at a time.

mod children;
mod naming;

use std::ops::Range;

use reprise_symbols::failed;
use reprise_symbols::{LinePoint, Location, Program, Result};
use reprise_values::Style;
use reprise_values::value::{Context, Value};
use reprise_values::variables::Scope;

use self::children::Node;
use crate::Inspector;
use crate::expression::Bound;
use crate::inspect::mark_unverified;

/// One row of a tree.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outline {
    /// A variable, a field, `[3]` or `["key"]`.
    pub name: String,
    /// The value as `{:?}` shows it, cut to fit a line.
    pub summary: String,
    /// Its type, without module paths.
    #[serde(rename = "type")]
    pub type_name: String,
    /// An expression for it. A few parts have none, such as those of an `io::Error`.
    pub expression: Option<String>,
    /// How many children it has.
    pub children: u64,
    /// Whether those are elements or entries, which may be very many, and not fields.
    pub is_indexed: bool,
    /// What to ask for its children by.
    #[serde(flatten)]
    pub branch: Branch,
}

impl Outline {
    /// A row that is only text: no expression names it, and it cannot be opened.
    pub fn leaf(name: &str, summary: String, type_name: String) -> Self {
        Self {
            name: name.to_owned(),
            summary,
            type_name,
            expression: None,
            children: 0,
            is_indexed: false,
            branch: Branch {
                root: String::new(),
                path: Vec::new(),
            },
        }
    }
}

/// The path from the root of a tree to one of its rows. It holds no state, so it means the same at
/// any moment and in any session.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Branch {
    /// The expression at the top of the tree.
    pub root: String,
    /// The number of the child to take at each level, from 0.
    pub path: Vec<u64>,
}

/// No page is longer, since the length of a damaged list can be anything.
const LONGEST_PAGE: u64 = 10_000;

impl Inspector<'_> {
    /// The top row for `expression`.
    pub fn outline(&self, expression: &str) -> Result<Outline> {
        let bound = Bound::new(&expression.parse()?, &self.scope)?;
        let cx = &self.cx;
        Ok(Outline::top(cx, expression.trim(), bound.evaluate(cx)?).marked(bound.is_unverified()))
    }

    /// A top row for each of [`Self::locals`].
    pub fn outline_locals(&self) -> Result<Vec<Outline>> {
        self.scope.check()?;
        let cx = &self.cx;
        let rows = self.scope.visible().into_iter().filter_map(|local| {
            let variable = self.scope.variable(local)?;
            let value = Value::Object(variable.object(cx));
            Some(Outline::top(cx, &local.name, value).marked(variable.needs_mark()))
        });
        Ok(rows.collect())
    }

    /// A row's value, with as much of it as `style` allows.
    pub fn outline_text(&self, branch: &Branch, style: Style) -> Result<String> {
        let bound = Bound::new(&branch.root.parse()?, &self.scope)?;
        let cx = &self.cx;
        let mut text = style.text(cx, branch.follow(cx, bound.evaluate(cx)?)?.value);
        if bound.is_unverified() {
            mark_unverified(&mut text, 0);
        }
        Ok(text)
    }

    /// Those children of a row whose numbers are in `page`: at most 10,000.
    pub fn outline_children(&self, branch: &Branch, page: Range<u64>) -> Result<Vec<Outline>> {
        let bound = Bound::new(&branch.root.parse()?, &self.scope)?;
        let cx = &self.cx;
        let node = branch.follow(cx, bound.evaluate(cx)?)?;
        let page = page.start..page.end.min(page.start.saturating_add(LONGEST_PAGE));
        let rows = node.children(cx, page.clone())?.into_iter().zip(page);
        let row = |(child, number)| {
            let mut branch = branch.clone();
            branch.path.push(number);
            Outline::new(cx, child, branch).marked(bound.is_unverified())
        };
        Ok(rows.map(row).collect())
    }
}

impl Branch {
    fn follow<'a>(&self, cx: &Context<'a>, root: Value<'a>) -> Result<Node<'a>> {
        let mut node = Node::root(&self.root, root);
        for &number in &self.path {
            let child = node.children(cx, number..number.saturating_add(1))?.pop();
            node = child.ok_or_else(|| failed!("`{}` has no part {number} here", node.name))?;
        }
        Ok(node)
    }
}

impl Outline {
    fn marked(mut self, is_unverified: bool) -> Self {
        if is_unverified {
            mark_unverified(&mut self.summary, 0);
        }
        self
    }

    fn top<'a>(cx: &Context<'a>, expression: &str, value: Value<'a>) -> Self {
        let branch = Branch {
            root: expression.to_owned(),
            path: Vec::new(),
        };
        Self::new(cx, Node::root(expression, value), branch)
    }

    fn new<'a>(cx: &Context<'a>, node: Node<'a>, branch: Branch) -> Self {
        const SUMMARY: Style = Style {
            pretty: false,
            limit: 120,
        };
        let (children, is_indexed) = node.count(cx);
        Self {
            name: node.name,
            type_name: node.value.type_name(),
            summary: SUMMARY.text(cx, node.value),
            expression: node.spelling.text(),
            children,
            is_indexed,
            branch,
        }
    }
}

/// The names of the variables in scope at `location`, in the order of their declarations. Of the
/// functions and closures that share a line, it takes the one that has the most.
pub fn variables_at(program: &Program, location: &Location) -> Result<Vec<String>> {
    let points = program.resolve(location)?.points;
    let names = |point: &LinePoint| {
        let scope = Scope::at_point(program, point);
        let visible = scope.visible().into_iter();
        visible.map(|local| local.name.clone()).collect::<Vec<_>>()
    };
    let most = points.iter().map(names).max_by_key(Vec::len);
    Ok(most.unwrap_or_default())
}
