//! Finds the user's file of rules.

use std::path::PathBuf;
use std::{env, fs};

use reprise_expr::Rules;

const VARIABLE: &str = "REPRISE_RULES";
const FILE: &str = "reprise-rules.toml";

/// Those in the file that the variable names, or else in the nearest one from this folder up.
pub fn load() -> Rules {
    let nearest = || {
        let folder = env::current_dir().ok()?;
        folder
            .ancestors()
            .map(|it| it.join(FILE))
            .find(|it| it.is_file())
    };
    let named = env::var_os(VARIABLE).filter(|it| !it.is_empty());
    let Some(path) = named.map(PathBuf::from).or_else(nearest) else {
        return Rules::default();
    };
    let text = fs::read_to_string(&path).map_err(|error| error.to_string());
    let rules = text.and_then(|text| Rules::new(&text).map_err(|error| error.to_string()));
    rules.unwrap_or_else(|error| {
        Rules::refused(format!(
            "cannot use the rules in {}: {}\nhelp: mend the file, or set {VARIABLE}=/dev/null",
            reprise_words::path(&path),
            error.trim_end()
        ))
    })
}
