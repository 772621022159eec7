//! Making a command's JSON short enough for a model to read.

use serde_json::{Value, json};

const LONGEST_STRING: usize = 400;

/// Keeps `limit` items of a list in an answer, from `offset` on, and says so if that is not all.
pub fn page(answer: &mut Value, list: &str, offset: usize, limit: usize) {
    let Some(items) = answer.get_mut(list).and_then(Value::as_array_mut) else {
        return;
    };
    let total = items.len();
    items.drain(..offset.min(total));
    items.truncate(limit);
    let shown = items.len();
    answer["total"] = total.into();
    if shown < total {
        let text = format!("these are {shown} of {total}; `offset` and `limit` give others");
        let mut caveats = answer["caveats"].as_array().cloned().unwrap_or_default();
        caveats.push(json!({"kind": "limit", "text": text}));
        answer["caveats"] = caveats.into();
    }
}

/// An answer as JSON, without its empty fields, and with its long strings clipped.
pub fn text(answer: &Value) -> String {
    shortened(answer).to_string()
}

fn shortened(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let is_empty = |it: &Value| it.is_null() || it.as_array().is_some_and(Vec::is_empty);
            // Notes repeat the caveats.
            let kept = fields
                .iter()
                .filter(|(name, it)| !is_empty(it) && *name != "notes");
            kept.map(|(name, it)| (name.clone(), shortened(it)))
                .collect()
        }
        Value::Array(items) => items.iter().map(shortened).collect(),
        Value::String(text) if !text.contains('\n') => {
            match text.char_indices().nth(LONGEST_STRING) {
                Some((end, _)) => format!("{}…", &text[..end]).into(),
                None => value.clone(),
            }
        }
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_is_not_the_whole_list_has_a_caveat() {
        let list = || Value::from_iter([("hits", Value::from_iter(0..5))]);
        let (mut part, mut whole) = (list(), list());
        page(&mut part, "hits", 3, 9);
        page(&mut whole, "hits", 0, 5);
        assert_eq!(
            (&part["hits"], &part["total"]),
            (&Value::from_iter(3..5), &5.into())
        );
        assert_eq!(part["caveats"][0]["kind"], "limit");
        assert_eq!(whole["caveats"], Value::Null);
    }
}
