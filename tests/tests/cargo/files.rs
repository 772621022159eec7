//! `minimize tests` leaves every file as it found it, whatever the tests do.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use nix::unistd::geteuid;
use reprise_tests::checks::{assert_no_temporary_file, assert_says};
use reprise_tests::{Fixture, Profile, Sandbox, Watched, reprise_bin, tool};
use serde_json::json;

const NOBODY: u32 = 65534;

/// A sandbox whose working folder has `project`, with files of every kind. No privileges apply.
struct Project {
    sandbox: Sandbox,
    /// Whether the tests run as root, and `reprise` therefore as another user.
    drops_privileges: bool,
}

impl Project {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let vandal = Fixture::new("tests/cargo/fixtures/vandal.rs").flags(["--test"]);
        for program in [&*vandal.build(Profile::Debug), reprise_bin()] {
            let name = sandbox.work_dir().join(program.file_name().unwrap());
            if fs::hard_link(program, name).is_err() {
                sandbox.copy(program);
            }
        }
        let drops_privileges = geteuid().is_root() && tool("setpriv").is_some();
        let project = Self {
            sandbox,
            drops_privileges,
        };
        for folder in ["d/d", "d/e", "e"] {
            fs::create_dir_all(project.path(folder)).unwrap();
        }
        for file in ["a", "b", "d/a", "d/d/a", "d/d/b", "../outside"] {
            fs::write(project.path(file), format!("this is {file}")).unwrap();
        }
        fs::hard_link(project.path("a"), project.path("d/b")).unwrap();
        for (target, link) in [("d/d", "c"), ("../../outside", "d/c"), ("none", "e/c")] {
            symlink(target, project.path(link)).unwrap();
        }
        for (path, mode) in [("b", 0o444), ("d/a", 0o750), ("d/e", 0o500)] {
            fs::set_permissions(project.path(path), Permissions::from_mode(mode)).unwrap();
        }
        if drops_privileges {
            for path in walk(project.sandbox.root()) {
                if !is_program(&path) {
                    lchown(path, Some(NOBODY), Some(NOBODY)).unwrap();
                }
            }
        }
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.sandbox.work_dir().join("project").join(name)
    }

    /// Each path, with its mode and contents, and the first name that its file has.
    fn state(&self) -> BTreeMap<PathBuf, String> {
        let mut names = BTreeMap::new();
        let paths = walk(&self.sandbox.work_dir()).into_iter();
        let describe = |path: PathBuf| {
            let found = path.symlink_metadata().unwrap();
            let first = names.entry(found.ino()).or_insert(path.clone());
            let file = (found.is_file()).then(|| (fs::read_to_string(&path), found.modified()));
            let target = fs::read_link(&path).ok();
            let text = format!("{:o} {first:?} {target:?} {file:?}", found.mode());
            (path, text)
        };
        paths.filter(|it| !is_program(it)).map(describe).collect()
    }

    fn minimize(&self, steps: &[impl AsRef<str>]) -> Watched {
        let mut command = self.sandbox.command("env");
        if self.drops_privileges {
            let ids = ["reuid", "regid"].map(|it| format!("--{it}={NOBODY}"));
            command.args(["setpriv", "--clear-groups"]).args(ids);
        }
        let steps: Vec<_> = steps.iter().map(AsRef::as_ref).collect();
        command
            .args("../reprise minimize tests --json victim -- ../vandal".split(' '))
            .env("STEPS", steps.join("\n"))
            .env("REPRISE_CACHE_DIR", self.sandbox.root().join("cache"))
            .current_dir(self.path(""));
        command
    }

    #[track_caller]
    fn assert_puts_back(&self, command: &mut Watched, context: &str) {
        let before = self.state();
        let outcome = command.run();
        assert_eq!(self.state(), before, "{context}\n{outcome}");
        let answer = outcome.assert_success().json().remove(0);
        assert_eq!(answer["tests"], json!(["a_culprit"]), "{context}");
        assert_no_temporary_file(&self.sandbox);
        assert_eq!(self.backups(), [] as [PathBuf; 0]);
    }

    fn backups(&self) -> Vec<PathBuf> {
        let stored = walk(&self.sandbox.store()).into_iter().skip(1);
        stored.filter(|it| it.is_dir()).collect()
    }
}

fn is_program(path: &Path) -> bool {
    path.ends_with("reprise") || path.ends_with("vandal")
}

/// `path` and all that is in it, in order.
fn walk(path: &Path) -> Vec<PathBuf> {
    let is_folder = path.symlink_metadata().is_ok_and(|it| it.is_dir());
    let entries = is_folder.then(|| fs::read_dir(path)).into_iter().flatten();
    let mut inside: Vec<_> = entries.flatten().flatten().map(|it| it.path()).collect();
    inside.sort();
    let inside = inside.iter().flat_map(|it| walk(it));
    [path.to_owned()].into_iter().chain(inside).collect()
}

fn random_steps(seed: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let step = |_| {
        let mut path = || {
            let folder = random.choice(["", "", "", "d/", "d/", "e/", "c/", "d/d/"]);
            format!("{}{}", folder.unwrap(), random.char('a'..='f'))
        };
        let (first, second) = (path(), path());
        let single = [
            "write",
            "append",
            "truncate",
            "touch",
            "remove",
            "remove-all",
            "mkdir",
            "bind",
        ];
        let double = ["rename", "rename", "exchange", "link", "symlink"];
        match random.u8(..10) {
            0 => format!(
                "chmod {first} {}",
                random.choice([0, 200, 500, 777]).unwrap()
            ),
            1..5 => format!("{} {first}", random.choice(single).unwrap()),
            _ => format!("{} {first} {second}", random.choice(double).unwrap()),
        }
    };
    (0..80).map(step).collect()
}

/// `REPRISE_TEST_SEED` picks other steps.
#[test]
fn random_changes_are_all_put_back() {
    let first = std::env::var("REPRISE_TEST_SEED").map_or(0, |it| it.parse().unwrap());
    let project = Project::new();
    // On another file system, the backup cannot be made of hard links.
    let elsewhere = tempfile::tempdir_in("/dev/shm").ok();
    for seed in first..first + 8 {
        let mut command = project.minimize(&random_steps(seed));
        if let Some(store) = elsewhere.as_ref().filter(|_| seed % 2 == 1) {
            fs::set_permissions(store, Permissions::from_mode(0o777)).unwrap();
            command.env("REPRISE_DIR", store.path());
        }
        project.assert_puts_back(&mut command, &format!("seed {seed}"));
    }
}

#[test]
fn what_is_moved_away_comes_back() {
    let project = Project::new();
    for steps in [
        &["rename d moved", "write moved/a"][..],
        &["stash d", "mkdir d", "write d/a"],
        &["write d/c", "remove-all d", "symlink .. d", "write d/new"],
    ] {
        project.assert_puts_back(&mut project.minimize(steps), steps[0]);
    }
}

#[test]
fn what_somebody_else_creates_stays() {
    let project = Project::new();
    let before = project.state();
    let theirs = [project.path("out/theirs"), project.path("theirs")];
    let steps = [
        "remove theirs",
        "mkdir out",
        "write out/ours",
        "await theirs",
    ];
    let outcome = project.minimize(&steps).run_until(|_| {
        if project.path("out/ours").exists() && !theirs[1].exists() {
            (theirs.iter()).for_each(|path| fs::write(path, "kept").unwrap());
        }
        false
    });
    outcome.assert_success();
    let mut after = project.state();
    after.retain(|path, text| before.get(path) != Some(text));
    let new: Vec<_> = after.into_keys().collect();
    assert_eq!(new, [&[project.path("out")][..], &theirs].concat());
}

const UNFINISHED: [&str; 5] = [
    "write a",
    "remove b",
    "rename d moved",
    "write ../begun",
    "await never",
];

#[test]
fn files_are_put_back_after_sigkill() {
    let project = Project::new();
    let before = project.state();
    // This kills the command's whole process group.
    (project.minimize(&UNFINISHED)).run_until(|_| project.path("../begun").exists());
    let temporary = project.sandbox.root().join("tmp");
    wait_until(|| walk(&temporary).len() == 1);
    assert_eq!(project.state(), before);
}

#[test]
fn the_originals_outlast_the_supervisor() {
    let project = Project::new();
    let outcome = project.minimize(&UNFINISHED).run_until(|_| {
        if project.path("../begun").exists() {
            kill_supervisor(&project);
        }
        false
    });
    assert_says(&outcome, 2, &["has gone"]);
    let backup = project.backups().remove(0);
    let texts: Vec<_> = walk(&backup).iter().flat_map(fs::read_to_string).collect();
    assert_eq!(texts[..2], ["this is a", "this is b"]);
    assert!(texts[2].contains(&format!("2 {}\n", project.path("b").display())));

    let next = project.minimize(&["touch a"]).run();
    assert_says(&next, 0, &["did not get to put", backup.to_str().unwrap()]);
}

fn kill_supervisor(project: &Project) {
    let words = format!("supervise\0{}/", project.sandbox.root().display());
    for process in fs::read_dir("/proc").unwrap().flatten() {
        let line = fs::read_to_string(process.path().join("cmdline"));
        if line.is_ok_and(|line| line.contains(&words)) {
            let pid = process.file_name().to_str().unwrap().parse().unwrap();
            nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), nix::sys::signal::SIGKILL)
                .unwrap();
        }
    }
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "it never happened"
        );
        thread::sleep(Duration::from_millis(5));
    }
}
