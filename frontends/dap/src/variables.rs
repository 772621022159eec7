//! Variables, as trees that the editor opens a level and a page at a time.

use std::ops::Range;

use anyhow::Result;
use reprise_debugger::Selection;
use reprise_debugger::types::Outline;
use serde::Deserialize;

use super::debuggee::{Container, Debuggee};
use super::protocol::{Body, Children, Scope, Variable};
use super::wire;

/// How many rows an editor gets if it does not page. A last one opens the rest.
const PAGE: u64 = 10_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScopesQuery {
    frame_id: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VariablesQuery {
    variables_reference: usize,
    filter: Option<String>,
    start: Option<u64>,
    count: Option<u64>,
}

impl Debuggee {
    pub fn scopes(&mut self, query: &ScopesQuery) -> Result<Body> {
        let locals = Container {
            frame: self.frames.get(query.frame_id)?,
            parent: None,
            skipped: 0,
        };
        Ok(Body::Scopes {
            scopes: [Scope {
                name: "Locals",
                presentation_hint: "locals",
                variables_reference: self.containers.add(locals),
                expensive: false,
            }],
        })
    }

    pub fn variables(&mut self, query: &VariablesQuery) -> Result<Body> {
        let container = self.containers.get(query.variables_reference)?;
        let is_indexed = container.parent.as_ref().is_some_and(|it| it.is_indexed);
        if (query.filter.as_ref()).is_some_and(|kind| (kind == "indexed") != is_indexed) {
            return Ok(Body::Variables { variables: vec![] });
        }
        let start = container.skipped.saturating_add(query.start.unwrap_or(0));
        let count = query.count.filter(|&count| count > 0).unwrap_or(u64::MAX);
        let end = start.saturating_add(count.min(PAGE));
        self.session.take_caveats();
        let rows = match self.rows(&container, start..end) {
            Ok(rows) => rows,
            // Editors show nothing of an error here, and the reason is worth reading.
            Err(error) => {
                let variables = vec![note(format!("{error:#}"), 0)];
                return Ok(Body::Variables { variables });
            }
        };
        (self.session.take_caveats().iter()).for_each(|caveat| wire::note(&caveat.text));
        let row = |outline| self.row(&container.frame, outline);
        let mut variables: Vec<_> = rows.into_iter().map(row).collect();
        let total = container.parent.as_ref().map_or(0, |it| it.children);
        if count > PAGE && end < total {
            let rest = self.containers.add(Container {
                skipped: end,
                ..container
            });
            variables.push(note(format!("{} more", total - end), rest));
        }
        Ok(Body::Variables { variables })
    }

    fn rows(&mut self, container: &Container, page: Range<u64>) -> Result<Vec<Outline>> {
        self.session.select(&container.frame)?;
        Ok(match &container.parent {
            Some(parent) => self.session.outline_children(&parent.branch, page)?,
            None => {
                let returned = self.returned.iter().filter(|it| it.0 == container.frame);
                let returned = returned.map(|it| it.1.clone());
                let all = (0..).zip(returned.chain(self.session.outline_locals()?));
                let wanted = all.filter(|(number, _)| page.contains(number));
                wanted.map(|(_, row)| row).collect()
            }
        })
    }

    /// A variable, as the protocol has it.
    pub fn row(&mut self, frame: &Selection, outline: Outline) -> Variable {
        let count = (outline.children > 0).then_some(outline.children.min(i32::MAX as u64));
        let container = |_| Container {
            frame: frame.clone(),
            parent: Some(outline.clone()),
            skipped: 0,
        };
        let children = Children {
            variables_reference: count.map(container).map_or(0, |it| self.containers.add(it)),
            indexed_variables: count.filter(|_| outline.is_indexed),
            named_variables: count.filter(|_| !outline.is_indexed),
        };
        Variable {
            name: outline.name,
            value: outline.summary,
            r#type: Some(outline.type_name),
            evaluate_name: outline.expression,
            children,
        }
    }

    /// An expression for the child of this name. It selects the frame that it is meant for.
    pub fn expression_in(&mut self, reference: usize, name: &str) -> Result<Option<String>> {
        let container = self.containers.get(reference)?;
        let index = name.trim_matches(['[', ']']).parse::<u64>().ok();
        let likely = index.map(|index| index..index.saturating_add(1));
        let first = container.skipped..container.skipped.saturating_add(PAGE);
        for page in likely.into_iter().chain([first]) {
            let mut rows = self.rows(&container, page)?.into_iter();
            if let Some(row) = rows.find(|row| row.name == name) {
                return Ok(row.expression);
            }
        }
        Ok(None)
    }
}

/// A row that is no value.
fn note(text: String, variables_reference: usize) -> Variable {
    Variable {
        name: "…".into(),
        value: text,
        children: Children {
            variables_reference,
            ..Children::default()
        },
        ..Variable::default()
    }
}
