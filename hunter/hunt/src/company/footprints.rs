//! What each test of a recording touched, and which of that one leaves for another.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

use reprise_debugger::{Asker, Binaries, Input, InputKind, Result, inputs_by_thread};
use reprise_symbols::Place;
use reprise_trace::Trace;

use super::statics;
use super::threads::Owners;

/// What tests can share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Medium {
    /// A file or a folder.
    File,
    /// An environment variable.
    Variable,
    /// A static.
    Static,
    /// The process's working folder.
    WorkingFolder,
    /// The address of a socket.
    Socket,
}

/// One thing that one test did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Touch {
    /// The test.
    pub test: String,
    /// What kind of thing it touched.
    pub medium: Medium,
    /// The path, name or address.
    pub subject: String,
    /// One word for what it did, as `reprise inputs` has it. A static it can `use` or `write`.
    pub action: &'static str,
    /// The `errno` that this failed with.
    pub error: Option<i32>,
    /// The line that did it.
    pub place: Option<Place>,
}

impl Touch {
    fn is_change(&self) -> bool {
        const LOOKS: [&str; 7] = ["read", "use", "inspect", "list", "watch", "connect", "send"];
        self.error.is_none() && !LOOKS.contains(&self.action)
    }

    /// Whether its outcome depends on what was there. To overwrite does not, unless it fails.
    fn is_dependent(&self) -> bool {
        let is_blind = match self.medium {
            Medium::Variable => self.action != "read",
            _ => self.action == "write",
        };
        !is_blind || self.error.is_some()
    }

    fn sees(&self, change: &Self) -> bool {
        let (ours, theirs) = (Path::new(&self.subject), Path::new(&change.subject));
        match (change.medium, self.medium) {
            (Medium::WorkingFolder, Medium::File) => ours.starts_with(theirs),
            (Medium::File, Medium::File) => {
                let is_listed = self.action == "list" && theirs.parent() == Some(ours);
                let is_below = change.action != "create" && ours.starts_with(theirs);
                ours == theirs || is_listed || is_below
            }
            (Medium::Variable, Medium::Variable) => ours == theirs || self.subject == "*",
            (Medium::Socket, _) if change.subject.ends_with(":0") => false,
            (theirs, ours) => ours == theirs && self.subject == change.subject,
        }
    }
}

/// Something that another test changes and the victim depends on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shared {
    /// The other test's change.
    pub change: Touch,
    /// The victim's use.
    pub dependence: Touch,
}

/// All that some tests touched, in one or more recordings.
#[derive(Clone, Debug, Default)]
pub struct Footprints {
    /// Within one medium and one recording, these are in order of time.
    pub(super) touches: Vec<Touch>,
}

impl Footprints {
    /// Replays a recording of a test binary, which started `tests` in this order.
    ///
    /// # Errors
    ///
    /// If it does not replay.
    pub fn add(&mut self, trace: Rc<Trace>, tests: &[String]) -> Result<()> {
        let (owners, binaries) = (Owners::of(&trace)?, Binaries::new(trace.clone()));
        let test = |stream, thread| tests.get(owners.get(stream, thread)?);
        for input in inputs_by_thread(&binaries)? {
            if let Some(test) = test(input.moment.stream, input.thread) {
                self.touches.extend(touches(input, test));
            }
        }
        let Some(first) = trace.streams().first() else {
            return Ok(());
        };
        let of_static = |found: statics::Use| {
            Some(Touch {
                test: test(first.id, found.thread)?.clone(),
                medium: Medium::Static,
                subject: found.name,
                action: if found.is_write { "write" } else { "use" },
                error: None,
                place: found.place,
            })
        };
        let uses = statics::uses(&binaries)?;
        self.touches.extend(uses.into_iter().filter_map(of_static));
        Ok(())
    }

    /// Forgets what does not outlast a process, for tests that ran in different ones.
    pub fn keep_files(&mut self) {
        self.touches.retain(|touch| touch.medium == Medium::File);
    }

    /// The files that the tests read or looked at, and found.
    pub fn files_found(&self) -> BTreeSet<&Path> {
        let is_found = |it: &&Touch| it.medium == Medium::File && it.error.is_none();
        let found = self.touches.iter().filter(is_found);
        (found.filter(|it| it.is_dependent()))
            .map(|it| Path::new(&it.subject))
            .collect()
    }

    /// What the others change and `victim` depends on, once for each test and subject.
    pub fn shared_with(&self, victim: &str) -> Vec<Shared> {
        let (own, others): (Vec<_>, Vec<_>) = self.touches.iter().partition(|it| it.test == victim);
        let mut shared: Vec<Shared> = Vec::new();
        for change in others.into_iter().filter(|touch| touch.is_change()) {
            let is_known = |Shared { change: known, .. }: &Shared| {
                (&known.test, &known.subject) == (&change.test, &change.subject)
            };
            let dependence = own.iter().find(|it| it.is_dependent() && it.sees(change));
            if let Some(&dependence) = dependence.filter(|_| !shared.iter().any(is_known)) {
                shared.push(Shared {
                    change: change.clone(),
                    dependence: dependence.clone(),
                });
            }
        }
        // A folder is only the way to what is in it, and libraries count things in statics. So
        // these are named only if nothing else is.
        let is_routine = |Shared { change, .. }: &Shared| match change.medium {
            Medium::File => change.action == "create",
            Medium::Static => !change.place.as_ref().is_some_and(|place| place.is_user),
            _ => false,
        };
        if !shared.iter().all(is_routine) {
            shared.retain(|it| !is_routine(it));
        }
        shared.sort_by_key(|it| it.change.medium);
        shared
    }
}

/// A rename touches two paths.
fn touches(input: Input, test: &str) -> Vec<Touch> {
    let access = input.access;
    let is_special = ["/dev/", "/proc/", "/sys/"]
        .iter()
        .any(|it| access.subject.starts_with(it));
    let medium = match access.kind {
        _ if input.asker == Asker::Runtime => return Vec::new(),
        InputKind::File if access.action == "enter" => Medium::WorkingFolder,
        InputKind::File if !is_special && access.subject.starts_with('/') => Medium::File,
        InputKind::Environment => Medium::Variable,
        InputKind::Socket => Medium::Socket,
        _ => return Vec::new(),
    };
    let touch = |subject| Touch {
        test: test.into(),
        medium,
        subject,
        action: access.action,
        error: access.error,
        place: match &input.asker {
            Asker::User(place) => Some(place.clone()),
            _ => None,
        },
    };
    let new_path = access.value.filter(|_| medium == Medium::File);
    [access.subject]
        .into_iter()
        .chain(new_path)
        .map(touch)
        .collect()
}
