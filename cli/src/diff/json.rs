//! The findings of `diff`, for scripts.

use reprise_analysis::{self as analysis, Both, Side, Spot};
use serde_json::{Value, json};

use super::Findings;
use super::show::{self, both, merged, sides_json, spot_json, spots_json};
use crate::words;

pub fn objects(findings: &Findings) -> Vec<Value> {
    let Findings { diff, rows, state } = findings;
    let of = |kind: &str, fields: Value| merged([json!({"kind": kind}), fields]);
    let maybe = |spots: &Both<Option<Spot>>| {
        Value::from(spots_json(Both::new(|side| spots[side].as_ref())))
    };
    let mut objects: Vec<_> = diff
        .inputs
        .iter()
        .map(|it| of("input", show::input_json(it)))
        .collect();
    objects.extend(diff.swaps.iter().map(|swap| {
        let seen = swap.seen.as_ref().map(value);
        json!({
            "kind": "order",
            "first": maybe(&swap.first),
            "second": maybe(&swap.second),
            "shared": swap.shared,
            "seen": seen,
        })
    }));
    objects.extend(diff.branches.iter().map(|branch| {
        let next = sides_json(Both::new(|side| branch.next[side].as_ref().map(spot_json)));
        let values: Vec<_> = branch.values.iter().map(value).collect();
        merged([
            spots_json(both(&branch.at)).into(),
            of("branch", json!({"next": next, "values": values})),
        ])
    }));
    objects.extend(diff.output.iter().map(|lines| {
        let lines = Both::new(|side| lines[side].as_ref());
        let moments =
            json!({"moments": sides_json(lines.map(|it| it.map(|it| it.moment.to_string())))});
        merged([
            of("output", moments),
            sides_json(lines.map(|it| it.map(|it| it.text.as_str()))),
        ])
    }));
    objects.extend(rows.iter().map(|row| {
        let hit = |side: Side| row.hits[side].as_ref();
        json!({
            "kind": "hit",
            "point": row.point,
            "pass": hit(Side::Pass),
            "fail": hit(Side::Fail),
            "different": row.is_different,
        })
    }));
    objects.extend(state.iter().map(|state| {
        let variables: Vec<_> = state.variables.iter().map(show::variable_json).collect();
        let fields = json!({
            "hit": state.hit,
            "hits": state.hits,
            "variables": variables,
            "partial": state.is_partial,
        });
        merged([spots_json(both(&state.at)).into(), of("state", fields)])
    }));
    let unshared =
        |(steps, first): &(usize, Spot)| json!({"steps": steps, "first": spot_json(first)});
    let left_out = diff
        .left_out
        .iter()
        .map(|(file, line)| json!({"file": file.to_string_lossy(), "line": line}));
    objects.push(json!({
        "kind": "summary",
        "same": findings.is_same(),
        "endings": sides_json(diff.endings.map(|it| it.map(|it| json!(words::TaggedEnding::from(Some(it)))))),
        "shared": diff.shared,
        "unshared": sides_json(Both::new(|side| diff.unshared[side].as_ref().map(unshared))),
        "caveats": findings.caveats(),
        "left_out": left_out.collect::<Vec<_>>(),
    }));
    objects
}

fn value(value: &analysis::Value) -> Value {
    json!({
        "variable": value.expression,
        "pass": value.texts.pass,
        "fail": value.texts.fail,
        "different": value.is_different,
    })
}
