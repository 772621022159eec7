//! Installs the Node packages that the tests of the page and of the editors need.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::{Watched, tool};

/// Installs what the lock file in `package` names, unless that is done. Returns the path of npm,
/// or skips the test if there is none.
#[track_caller]
pub fn install(package: &Path) -> Option<PathBuf> {
    let npm = tool("npm")?;
    // Tests that run side by side share the folder.
    let turn = File::open(package.join("package.json")).expect("opens package.json");
    turn.lock().expect("locks package.json");
    let wanted = fs::read(package.join("package-lock.json")).expect("reads the lock file");
    let stamp = package.join("node_modules/.installed");
    if fs::read(&stamp).ok().as_ref() != Some(&wanted) {
        let mut install = Watched::new(&npm);
        install.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]);
        install.current_dir(package).run().assert_success();
        fs::write(stamp, wanted).expect("notes what is installed");
    }
    Some(npm)
}
