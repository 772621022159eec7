//! From a tool's arguments to a command line, and from what that prints to an answer.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::answers::page;
use crate::job::Job;

/// How many items a list has, unless more are asked for.
const USUAL_ITEMS: u64 = 20;

pub fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&it| it.into()).collect()
}

pub fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    object[name].as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> Vec<String> {
    let items = value.as_array().into_iter().flatten();
    items.filter_map(|it| Some(it.as_str()?.into())).collect()
}

/// Those of some arguments that are given, each as the option of its name.
pub fn options(arguments: &Value, names: &[&str]) -> Vec<String> {
    let option = |&name: &&str| match &arguments[name] {
        Value::Null => None,
        Value::String(text) => Some(format!("--{name}={text}")),
        number => Some(format!("--{name}={number}")),
    };
    names.iter().filter_map(option).collect()
}

pub fn with_command(subcommand: &str, arguments: &Value, names: &[&str]) -> Vec<String> {
    [
        words(&[subcommand]),
        options(arguments, names),
        words(&["--"]),
        list(&arguments["command"]),
    ]
    .concat()
}

pub fn trace(arguments: &Value) -> Vec<String> {
    arguments["trace"]
        .as_str()
        .map_or_else(Vec::new, |it| words(&["--", it]))
}

pub fn last(job: &Job<'_>, arguments: &[String]) -> Result<Value> {
    job.objects(arguments)?.pop().context("there is no answer")
}

/// Runs a command that records, and says which traces it has added to the store.
pub fn record(job: &Job<'_>, arguments: Vec<String>) -> Result<Value> {
    let stored = || job.objects(&words(&["ls", "--json"]));
    let before = stored()?;
    let finished = job.run(&arguments, true)?;
    let (mut traces, output) = (stored()?, finished.messages());
    // Other recorders may share the store, but only this one's own are named in what it says.
    let said = finished.everything()?;
    traces.retain(|it| !before.contains(it) && said.contains(text(it, "name")));
    ensure!(finished.status == Some(0) || !traces.is_empty(), "{output}");
    Ok(json!({"status": finished.status, "traces": traces, "output": output}))
}

/// The commands of the prompt that go to `at`.
pub fn way_to(arguments: &Value, usual: &str) -> Vec<String> {
    match arguments["at"].as_str() {
        None => words(&[usual]),
        Some(at) if at.starts_with(|it: char| it.is_ascii_digit()) && !at.contains(':') => {
            vec![format!("goto {at}")]
        }
        Some(location) => vec!["end".into(), format!("reverse-until {location}")],
    }
}

pub fn replay(job: &Job<'_>, arguments: &Value, commands: Vec<String>) -> Result<Vec<Value>> {
    let commands = commands
        .iter()
        .map(|it| format!("--execute={it}"))
        .collect();
    job.objects(&[words(&["replay", "--json"]), commands, trace(arguments)].concat())
}

/// Fails if a command of the prompt did, or found no such moment.
pub fn check(answer: &Value) -> Result<()> {
    ensure!(answer["ok"] == true, "{}", text(answer, "error"));
    ensure!(answer["stop"] != "start", "that line never ran");
    Ok(())
}

/// The answers to commands that must all succeed.
pub fn ask(job: &Job<'_>, arguments: &Value, commands: Vec<String>) -> Result<Vec<Value>> {
    let answers = replay(job, arguments, commands)?;
    answers.iter().try_for_each(check)?;
    Ok(answers)
}

pub fn hits(job: &Job<'_>, arguments: &Value, mut command: String) -> Result<Value> {
    command.extend(
        arguments["condition"]
            .as_str()
            .map(|it| format!(" if {it}")),
    );
    let answer = ask(job, arguments, vec![command])?.pop();
    Ok(paged(
        answer.context("there is no answer")?,
        "hits",
        arguments,
    ))
}

pub fn paged(mut answer: Value, list: &str, arguments: &Value) -> Value {
    let count = |name, usual| arguments[name].as_u64().unwrap_or(usual) as usize;
    page(
        &mut answer,
        list,
        count("offset", 0),
        count("limit", USUAL_ITEMS),
    );
    answer
}
