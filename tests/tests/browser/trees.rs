//! Values as trees, over the programs that test `print`: every row's expression must mean that row.

use reprise_tests::checks::items;
use reprise_tests::{Fixture, Profile, Sandbox};
use serde_json::{Value, json};

use crate::server::{Server, serve};

/// Counts the rows that were checked.
fn check(server: &Server, at: &Value, rows: &[Value], depth: usize) -> usize {
    const DEEPEST: usize = 5;
    let named: Vec<_> = rows
        .iter()
        .filter(|row| row["expression"].is_string())
        .collect();
    let watches: Vec<_> = named.iter().map(|row| &row["expression"]).collect();
    let mut opened = Vec::new();
    for row in rows
        .iter()
        .filter(|row| row["children"] != 0 && depth < DEEPEST)
    {
        // Of a long list, the last few: they are the hardest to reach.
        let to = row["children"].as_u64().unwrap();
        let from = to.saturating_sub(if row["isIndexed"] == true { 2 } else { to });
        opened.push(json!({"root": row["root"], "path": row["path"], "from": from, "to": to}));
    }
    let answer =
        server.ask(json!({"ask": "values", "at": at, "watches": watches, "opened": opened}));
    for (row, watch) in named.iter().zip(items(&answer["watches"])) {
        let seen = |row: &Value| json!([row["summary"], row["type"], row["children"]]);
        assert_eq!(seen(row), seen(&watch[0]), "{}: {watch}", row["expression"]);
    }
    let mut children = Vec::new();
    for (page, rows) in opened.iter().zip(items(&answer["children"])) {
        let len = page["to"].as_u64().unwrap() - page["from"].as_u64().unwrap();
        assert_eq!(items(rows).len() as u64, len, "{page}");
        children.extend_from_slice(items(rows));
    }
    match children.is_empty() {
        true => named.len(),
        false => named.len() + check(server, at, &children, depth + 1),
    }
}

#[test]
fn the_expression_of_a_row_gives_its_value() {
    for name in ["language.rs", "library.rs"] {
        let fixture = Fixture::new(format!("tests/values/fixtures/{name}"));
        let sandbox = Sandbox::new();
        let trace = sandbox.record(fixture.build(Profile::Debug), &[]).trace;
        let lines = sandbox.replay(&trace, &["output"]).remove(0);
        serve(&sandbox, &[&trace], |server| {
            let (mut checked, mut seen) = (0, Vec::new());
            for at in items(&lines["hits"]) {
                let answer =
                    server.ask(json!({"ask": "values", "at": at, "watches": [], "opened": []}));
                let mut locals = items(&answer["locals"]).to_vec();
                locals.retain(|row| !seen.contains(row));
                seen.extend_from_slice(&locals);
                checked += check(server, at, &locals, 0);
            }
            assert!(
                checked > 100,
                "only {checked} rows of {name} have an expression"
            );
        });
    }
}
