//! The manual names the commands and options that there are, and its links lead somewhere.

use std::collections::BTreeSet;
use std::fs;

use reprise_tests::checks::subcommands;
use reprise_tests::{Sandbox, checkout, reprise_bin};

use crate::pages;

/// The help of `reprise` and of every subcommand, each with the words that call it.
fn helps(words: &[&str]) -> Vec<(String, String)> {
    let outcome = Sandbox::new()
        .command(reprise_bin())
        .args(words)
        .arg("--help")
        .run();
    let help = outcome.assert_success().stdout_text();
    let mut all: Vec<_> = subcommands(&help)
        .flat_map(|name| helps(&[words, &[name]].concat()))
        .collect();
    all.push((words.join(" "), help));
    all
}

fn options(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let is_option = |word: &&str| {
        word.strip_prefix("--")
            .is_some_and(|it| it.starts_with(char::is_alphabetic))
    };
    words.filter(is_option).collect()
}

#[test]
fn every_command_and_option_is_described() {
    let reference = fs::read_to_string(checkout().join("docs/commands.md")).unwrap();
    let (table, _) = reference.split_once("\n## ").unwrap();
    let manual: String = pages().into_iter().map(|(_, text)| text).collect();
    let (helps, mut described) = (helps(&[]), options(&manual));
    described.extend(["--help", "--version"]);
    assert!(helps.len() > 10);
    for (command, help) in &helps {
        assert!(
            table.contains(&format!("`{command}")),
            "`{command}` is not listed"
        );
        let (help, _) = help.split_once("\nExamples:").unwrap_or((help, ""));
        let missing: Vec<_> = options(help).difference(&described).copied().collect();
        assert!(missing.is_empty(), "`{command}` has {missing:?}");
    }
}

#[test]
fn every_option_that_is_shown_exists() {
    let helps = helps(&[]);
    let mut count = 0;
    for (page, text) in pages() {
        for (_, line) in text.lines().filter_map(|line| line.split_once("reprise ")) {
            let line = line
                .split('`')
                .next()
                .unwrap()
                .split(" -- ")
                .next()
                .unwrap();
            let called = helps
                .iter()
                .find(|(command, _)| line.starts_with(&format!("{command} ")));
            // These pass what they do not know on to cargo.
            if let Some((command, help)) = called.filter(|(it, _)| it != "test" && it != "run") {
                let unknown: Vec<_> = options(line).difference(&options(help)).copied().collect();
                assert!(
                    unknown.is_empty(),
                    "{}: `{command}` has no {unknown:?}",
                    page.display()
                );
                count += 1;
            }
        }
    }
    assert!(count > 20, "only {count} lines were seen");
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches(['#', ' ']).to_lowercase();
        kept.replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "")
            .replace(' ', "-")
    };
    for (page, text) in pages() {
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = text.lines().filter(|line| line.starts_with('#'));
            assert!(
                target.exists() && (part.is_empty() || headings.any(|it| anchor(it) == part)),
                "{}: {link} leads nowhere",
                page.display()
            );
        }
    }
}
