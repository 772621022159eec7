//! What a tool is, and the check of its arguments.

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use crate::job::Job;

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    /// Whether it runs the user's program for real, and not a replay.
    pub runs_program: bool,
    pub required: &'static [Parameter],
    pub optional: &'static [Parameter],
    pub run: fn(&Job<'_>, &Value) -> Result<Value>,
}

/// A name, a kind and a description.
pub struct Parameter(pub &'static str, pub Kind, pub &'static str);

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Count,
    Words,
}

use Kind::*;

impl Kind {
    fn schema(self) -> Value {
        match self {
            Text => json!({"type": "string"}),
            Count => json!({"type": "integer", "minimum": 0}),
            Words => json!({"type": "array", "items": {"type": "string"}}),
        }
    }

    /// What a value should have been, if it is not of this kind.
    fn lacked_by(self, value: &Value) -> Option<&'static str> {
        let (fits, wanted) = match self {
            Text => (value.is_string(), "a string"),
            Count => (value.is_u64(), "a whole number"),
            Words => (
                value
                    .as_array()
                    .is_some_and(|it| it.iter().all(Value::is_string)),
                "a list of strings",
            ),
        };
        (!fits).then_some(wanted)
    }
}

impl Tool {
    fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.required.iter().chain(self.optional)
    }

    pub fn schema(&self) -> Value {
        let property = |Parameter(name, kind, description): &Parameter| {
            let mut schema = kind.schema();
            schema["description"] = (*description).into();
            (name.to_string(), schema)
        };
        let properties = Map::from_iter(self.parameters().map(property));
        let required = Vec::from_iter(self.required.iter().map(|it| it.0));
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }

    /// Fails unless the arguments fit its schema. A null counts as left out.
    pub fn check(&self, arguments: &Value) -> Result<()> {
        ensure!(
            arguments.is_object() || arguments.is_null(),
            "the arguments must be an object"
        );
        for (name, value) in arguments.as_object().into_iter().flatten() {
            let Some(Parameter(_, kind, _)) = self.parameters().find(|it| it.0 == name) else {
                let known = Vec::from_iter(self.parameters().map(|it| it.0));
                bail!(
                    "`{}` has no argument `{name}`; it takes {}",
                    self.name,
                    known.join(", ")
                );
            };
            if let Some(wanted) = kind.lacked_by(value).filter(|_| !value.is_null()) {
                bail!("`{name}` must be {wanted}");
            }
        }
        let is_missing = |value: &Value| value.is_null() || *value == json!([]);
        match self.required.iter().find(|it| is_missing(&arguments[it.0])) {
            Some(Parameter(name, _, description)) => {
                bail!("`{}` needs `{name}`: {description}", self.name)
            }
            None => Ok(()),
        }
    }
}
