//! The targets and runners that cargo's configuration sets.
//!
//! Stable cargo has no command that shows them, and `cargo-config2` reads neither `include` nor
//! `--config`. The rules are those of the chapter "Configuration" in the Cargo Book.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use cargo_platform::{Cfg, CfgExpr};
use toml::{Table, Value};

/// Files that include each other more deeply than this do so in a circle.
const MOST_DEPTH: usize = 32;

/// One file, or one `--config KEY=VALUE`.
struct Layer {
    table: Table,
    /// What its relative paths start from.
    root: PathBuf,
    /// Whether it comes from `--config`, and so overrules the environment.
    is_option: bool,
}

/// All the configuration, with what takes precedence last.
pub struct Config {
    layers: Vec<Layer>,
    folder: PathBuf,
}

impl Config {
    /// That of the working folder, with the values of these `--config` options.
    pub fn load(options: &[String]) -> Result<Self> {
        let folder = env::current_dir()?;
        let files: Vec<_> = cargo_config2::Walk::new(&folder).collect();
        let mut config = Self {
            layers: Vec::new(),
            folder: folder.clone(),
        };
        for file in files.iter().rev() {
            config.add_file(file, false, 0)?;
        }
        for option in options {
            if !option.is_empty() && folder.join(option).exists() {
                config.add_file(&folder.join(option), true, 0)?;
            } else if let Ok(table) = option.parse() {
                // cargo says what is wrong with any other.
                config.add(table, &folder, &folder, true, 0)?;
            }
        }
        Ok(config)
    }

    fn add_file(&mut self, file: &Path, is_option: bool, depth: usize) -> Result<()> {
        let name = || file.display().to_string();
        ensure!(depth < MOST_DEPTH, "{} includes itself", name());
        let table = fs::read_to_string(file).with_context(name)?.parse();
        let folder = file.parent().unwrap_or(file);
        let root = folder.parent().unwrap_or(folder);
        self.add(table.with_context(name)?, folder, root, is_option, depth)
    }

    /// Adds what `table` includes from `folder`, and then the table itself.
    fn add(
        &mut self,
        table: Table,
        folder: &Path,
        root: &Path,
        is_option: bool,
        depth: usize,
    ) -> Result<()> {
        for entry in table.get("include").into_iter().flat_map(items) {
            let path = entry.get("path").unwrap_or(entry).as_str();
            let file = folder.join(path.context("an `include` has no path")?);
            if file.exists() || entry.get("optional") != Some(&Value::Boolean(true)) {
                self.add_file(&file, is_option, depth + 1)?;
            }
        }
        self.layers.push(Layer {
            table,
            root: root.into(),
            is_option,
        });
        Ok(())
    }

    /// Each value that files and options give `key`, with what takes precedence last.
    fn values(&self, key: &[&str]) -> Vec<(&Value, &Layer)> {
        let found = self.layers.iter().filter_map(|layer| {
            let first = layer.table.get(key[0]);
            let value = key[1..].iter().fold(first, |it, part| it?.get(part));
            Some((value?, layer))
        });
        found.collect()
    }

    /// The value of `key` that takes precedence, and what a path in it starts from.
    fn get(&self, key: &[&str]) -> Option<(Value, &Path)> {
        match (self.values(key).pop(), env::var(variable(&key.join("_")))) {
            (last, Ok(text)) if last.is_none_or(|(_, layer)| !layer.is_option) => {
                Some((text.into(), &self.folder))
            }
            (last, _) => last.map(|(value, layer)| (value.clone(), &*layer.root)),
        }
    }

    /// The items of a setting whose lists are joined, and whose strings replace each other.
    fn list(&self, key: &[&str]) -> Vec<Value> {
        match self.get(key) {
            Some((Value::Array(_), _)) => {
                let lists = self.values(key).into_iter().map(|(value, _)| value);
                lists.filter(|it| it.is_array()).cloned().collect()
            }
            other => other.map(|(value, _)| value).into_iter().collect(),
        }
    }

    /// The targets to build for, given those of `--target`.
    pub fn targets(&self, options: &[String]) -> Result<BTreeSet<String>> {
        const HOST: &str = "host-tuple";
        let configured = self.list(&["build", "target"]);
        let configured = configured.iter().flat_map(items).filter_map(Value::as_str);
        let mut targets: BTreeSet<_> = match options {
            [] => configured.map(String::from).collect(),
            _ => options.iter().cloned().collect(),
        };
        if targets.is_empty() || targets.remove(HOST) {
            let version = self.rustc(&["-vV".into()])?;
            let host = version.lines().find_map(|it| it.strip_prefix("host: "));
            targets.insert(host.context("`rustc -vV` names no host")?.into());
        }
        Ok(targets)
    }

    /// The words of the runner for `target`. There are none if it has no runner.
    pub fn runner(&self, target: &str) -> Result<Vec<OsString>> {
        let mut runner = self.get(&["target", triple(target), "runner"]);
        if runner.is_none() && !self.conditions("runner").is_empty() {
            runner = match self.matching("runner", &self.cfg(target)?)[..] {
                [] => None,
                [table] => self.get(&["target", table, "runner"]),
                [first, second, ..] => {
                    bail!("both `{first}` and `{second}` set a runner\nhelp: cargo allows only one")
                }
            };
        }
        let Some((value, root)) = runner else {
            return Ok(Vec::new());
        };
        let mut words = words(&value).into_iter();
        let program = words.next().map(|it| program(&it, root));
        Ok(program.into_iter().chain(words.map(Into::into)).collect())
    }

    /// What `--config` has made the runner of `target`, if anything.
    pub fn runner_by_option(&self, target: &str) -> Option<&Value> {
        let (value, layer) = self.values(&["target", triple(target), "runner"]).pop()?;
        layer.is_option.then_some(value)
    }

    /// The names of the `[target.'cfg(…)']` tables that have `setting`.
    fn conditions(&self, setting: &str) -> BTreeSet<&str> {
        let tables = self.values(&["target"]).into_iter();
        let tables = tables.filter_map(|(value, _)| value.as_table()).flatten();
        let wanted =
            tables.filter(|(name, it)| name.starts_with("cfg(") && it.get(setting).is_some());
        wanted.map(|(name, _)| name.as_str()).collect()
    }

    fn matching(&self, setting: &str, cfg: &[Cfg]) -> Vec<&str> {
        let conditions = self.conditions(setting).into_iter();
        (conditions.filter(|it| CfgExpr::matches_key(it, cfg))).collect()
    }

    /// The `cfg` values of `target`. They depend on the flags and the flags on them, so this takes
    /// two rounds.
    fn cfg(&self, target: &str) -> Result<Vec<Cfg>> {
        let ask = |flags: &[String]| -> Result<Vec<Cfg>> {
            let question = ["--print=cfg".into(), format!("--target={target}")];
            let answer = self.rustc(&[&question[..], flags].concat())?;
            Ok(answer.lines().flat_map(str::parse).collect())
        };
        let flags = self.rustflags(target, &[]);
        let cfg = ask(&flags)?;
        match self.rustflags(target, &cfg) {
            more if more != flags => ask(&more),
            _ => Ok(cfg),
        }
    }

    fn rustflags(&self, target: &str, cfg: &[Cfg]) -> Vec<String> {
        if let Ok(flags) = env::var("CARGO_ENCODED_RUSTFLAGS") {
            return flags.split_terminator('\x1f').map(Into::into).collect();
        }
        if let Ok(flags) = env::var("RUSTFLAGS") {
            return words(&flags.into());
        }
        let tables = [triple(target)].into_iter();
        let tables = tables.chain(self.matching("rustflags", cfg));
        let mut lists: Vec<_> =
            (tables.flat_map(|it| self.list(&["target", it, "rustflags"]))).collect();
        if lists.is_empty() {
            lists = self.list(&["build", "rustflags"]);
        }
        lists.iter().flat_map(words).collect()
    }

    fn rustc(&self, arguments: &[String]) -> Result<String> {
        let configured = || {
            let (value, root) = self.get(&["build", "rustc"])?;
            Some(program(value.as_str()?, root))
        };
        let rustc = env::var_os("RUSTC").or_else(configured);
        let output = Command::new(rustc.unwrap_or("rustc".into()))
            .args(arguments)
            .output();
        let output = output.ok().filter(|it| it.status.success()).context(
            "cannot tell what cargo builds for\nhelp: check that `cargo check` works here",
        )?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// The name of a target, which may be given as the file that specifies it.
pub fn triple(target: &str) -> &str {
    match target.strip_suffix(".json") {
        Some(path) => path.rsplit('/').next().unwrap_or(path),
        None => target,
    }
}

/// The environment variable for one of cargo's settings.
pub fn variable(setting: &str) -> String {
    format!("CARGO_{}", setting.to_uppercase().replace(['-', '.'], "_"))
}

/// The items of a list, or else the one value.
fn items(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), |it| it)
}

/// A list of words, or a string of them.
fn words(value: &Value) -> Vec<String> {
    let listed = items(value).iter().filter_map(Value::as_str);
    match value.as_str() {
        Some(text) => text.split_whitespace().map(Into::into).collect(),
        None => listed.map(Into::into).collect(),
    }
}

/// A program without a slash is looked for on the `PATH`.
fn program(name: &str, root: &Path) -> OsString {
    match name.contains('/') {
        true => root.join(name).into(),
        false => name.into(),
    }
}
