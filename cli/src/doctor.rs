//! `reprise doctor`: whether this machine can record and replay, and what to change if not.

use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::statvfs::statvfs;
use nix::unistd::{AccessFlags, access};
use reprise_cpu::Cpu;
use reprise_machine::limits;
use reprise_terminal::say::{BAD, DOUBTFUL, GOOD};
use reprise_words as words;
use serde::Serialize;

use crate::print;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object per check
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    #[default]
    Ok,
    Warning,
    Failed,
}

/// The result of one check.
#[derive(Default, Serialize)]
struct Finding {
    check: &'static str,
    #[serde(rename = "status")]
    verdict: Verdict,
    detail: String,
    help: Option<&'static str>,
}

impl Finding {
    fn ok(detail: impl Into<String>) -> Self {
        Self {
            detail: detail.into(),
            ..Self::default()
        }
    }

    fn warning(detail: impl Into<String>, help: &'static str) -> Self {
        Self {
            verdict: Verdict::Warning,
            help: Some(help),
            ..Self::ok(detail)
        }
    }

    fn failed(detail: impl Into<String>, help: &'static str) -> Self {
        Self {
            verdict: Verdict::Failed,
            ..Self::warning(detail, help)
        }
    }

    fn text(&self) -> String {
        let (style, status) = match self.verdict {
            Verdict::Ok => (GOOD, "ok"),
            Verdict::Warning => (DOUBTFUL, "warning"),
            Verdict::Failed => (BAD, "failed"),
        };
        let Self { check, detail, .. } = self;
        let help = (self.help).map_or(String::new(), |it| format!("\n{:17}help: {it}", ""));
        format!("{style}{status:8}{style:#}{check:9}{detail}{help}")
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let scope = setting("kernel/yama/ptrace_scope");
    let actions = setting("kernel/seccomp/actions_avail");
    let findings = [
        ("cpu", cpu()),
        ("ptrace", ptrace(scope.as_deref())),
        ("seccomp", seccomp(actions.as_deref())),
        ("memory", memory()),
        ("store", store()),
        ("trial", trial()),
    ];
    let findings = findings.map(|(check, finding)| Finding { check, ..finding });
    match args.json {
        true => findings.iter().try_for_each(print::json)?,
        false => print::lines(findings.iter().map(Finding::text))?,
    }
    let has_failed = findings.iter().any(|it| it.verdict == Verdict::Failed);
    Ok(ExitCode::from(u8::from(has_failed)))
}

fn setting(name: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/sys/{name}")).ok()?;
    Some(text.trim().into())
}

fn cpu() -> Finding {
    let model = Cpu::host().model();
    if !is_x86_feature_detected!("xsave") {
        let help =
            "use a processor from 2011 or later; in a virtual machine, pass the host's through";
        Finding::failed(format!("{model} has no xsave"), help)
    } else if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2")) {
        let help = "replay here only what was recorded here";
        Finding::warning(format!("{model} is below x86-64-v3"), help)
    } else {
        Finding::ok(model)
    }
}

fn ptrace(scope: Option<&str>) -> Finding {
    match scope {
        Some("2") => Finding::warning(
            "kernel.yama.ptrace_scope is 2, so it needs CAP_SYS_PTRACE",
            "run `sudo sysctl kernel.yama.ptrace_scope=1`",
        ),
        Some("3") => Finding::failed(
            "kernel.yama.ptrace_scope is 3, which forbids it until the next boot",
            "set it to 1 under /etc/sysctl.d, and reboot",
        ),
        _ => Finding::ok("no kernel setting forbids tracing one's own children"),
    }
}

fn seccomp(actions: Option<&str>) -> Finding {
    match actions {
        Some(actions) if actions.split(' ').any(|action| action == "trace") => {
            Finding::ok("filters can hand system calls to a tracer")
        }
        _ => Finding::warning(
            "the kernel does not say that it has seccomp filters",
            "if the trial fails, use a kernel built with CONFIG_SECCOMP_FILTER",
        ),
    }
}

/// The engine reserves far more address space than it touches.
fn memory() -> Finding {
    let limit = getrlimit(Resource::RLIMIT_AS).map_or(RLIM_INFINITY, |(soft, _)| soft);
    if limit != RLIM_INFINITY {
        let detail = format!("address space is limited to {}", words::size(limit));
        Finding::warning(detail, "run `ulimit -v unlimited`")
    } else if limits::file_size() != RLIM_INFINITY {
        let detail = format!(
            "files are limited to {}, in memory too",
            words::size(limits::file_size())
        );
        Finding::warning(detail, "run `ulimit -f unlimited`")
    } else if setting("vm/overcommit_memory").as_deref() == Some("2") {
        let detail = "vm.overcommit_memory is 2, so each checkpoint counts at its full size";
        Finding::warning(detail, "run `sudo sysctl vm.overcommit_memory=0`")
    } else {
        Finding::ok("address space is unlimited")
    }
}

fn store() -> Finding {
    /// A trace holds its binary, and a debug binary can take a good part of this.
    const ENOUGH: u64 = 500_000_000;
    let inspect = || {
        let store = Store::find()?;
        let entries = store.entries()?;
        let folder = std::path::absolute(store.folder())?;
        let existing = folder.ancestors().find(|folder| folder.exists());
        let existing = existing.unwrap_or(&folder);
        access(existing, AccessFlags::W_OK)
            .with_context(|| format!("cannot write to {}", existing.display()))?;
        let free = statvfs(existing).map(|disk| disk.blocks_available() * disk.fragment_size())?;
        let detail = format!(
            "{} holds {} ({}), with {} free",
            folder.display(),
            words::count(entries.len(), "trace"),
            words::size(entries.iter().map(|entry| entry.size).sum()),
            words::size(free),
        );
        anyhow::Ok((detail, free))
    };
    match inspect() {
        Ok((detail, ENOUGH..)) => Finding::ok(detail),
        Ok((detail, _)) => Finding::warning(detail, "make room with `reprise rm --older-than 7d`"),
        Err(error) => Finding::failed(
            first_line(&format!("{error:#}")),
            "set REPRISE_DIR to a folder of your own",
        ),
    }
}

/// A container's own filter shows in no setting, so this tries to record.
fn trial() -> Finding {
    let attempt = || {
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        let steps: [&[&str]; 2] = [
            &["record", "-o", "./trial", "--", "/bin/sh", "-c", ":"],
            &["verify", "./trial"],
        ];
        for step in steps {
            let mut reprise = Command::new(env::current_exe()?);
            reprise.args(step).current_dir(&folder).stdin(Stdio::null());
            let output = reprise.output()?;
            if !output.status.success() {
                let said = first_line(&String::from_utf8_lossy(&output.stderr));
                bail!("`{}` ended with {}: {said}", step[0], output.status);
            }
        }
        Ok(())
    };
    match attempt() {
        Ok(()) => Finding::ok("/bin/sh was recorded and replayed"),
        Err(error) => Finding::failed(
            format!("{error:#}"),
            "see to the checks above; start a container with `--cap-add SYS_PTRACE \
             --security-opt seccomp=unconfined`; do not run reprise under another tracer",
        ),
    }
}

fn first_line(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    line.trim_start_matches("error: ").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_strict_ptrace_scopes_are_reported() {
        let verdicts = [None, Some("1"), Some("2"), Some("3")].map(|scope| ptrace(scope).verdict);
        assert_eq!(
            verdicts,
            [Verdict::Ok, Verdict::Ok, Verdict::Warning, Verdict::Failed]
        );
    }
}
