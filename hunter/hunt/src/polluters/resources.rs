//! The files, variables and statics that each test of a recording used, and which of them tests share.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

use reprise_debugger::{Caller, Input, InputKind, Result, Session, StaticUse, inputs_by_thread};
use reprise_symbols::Place;
use reprise_trace::Trace;
use serde::Serialize;

use super::threads;

/// What tests can share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    /// A file or a folder.
    File,
    /// An environment variable.
    Environment,
    /// A static.
    Static,
    /// The process's working folder.
    Folder,
    /// The address of a socket.
    Socket,
}

impl std::fmt::Display for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One use of a resource by one test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ResourceUse {
    /// The test.
    pub test: String,
    /// The kind of resource.
    #[serde(skip)]
    pub kind: Resource,
    /// The path, name or address.
    #[serde(skip)]
    pub subject: String,
    /// One word for what it did, as `reprise inputs` has it. A static it can `use` or `write`.
    pub action: &'static str,
    /// The `errno` that this failed with.
    #[serde(skip)]
    pub error: Option<i32>,
    /// The line that did it, as far as that is known.
    #[serde(flatten)]
    pub place: Place,
}

impl ResourceUse {
    fn is_change(&self) -> bool {
        const LOOKS: [&str; 7] = ["read", "use", "inspect", "list", "watch", "connect", "send"];
        self.error.is_none() && !LOOKS.contains(&self.action)
    }

    /// Whether its outcome depends on what was there. To overwrite does not, unless it fails.
    fn is_dependent(&self) -> bool {
        let overwrites = match self.kind {
            Resource::Environment => self.action != "read",
            _ => self.action == "write",
        };
        !overwrites || self.error.is_some()
    }

    fn sees(&self, change: &Self) -> bool {
        let (ours, theirs) = (Path::new(&self.subject), Path::new(&change.subject));
        match (change.kind, self.kind) {
            (Resource::Folder, Resource::File) => ours.starts_with(theirs),
            (Resource::File, Resource::File) => {
                let is_listed = self.action == "list" && theirs.parent() == Some(ours);
                let is_below = change.action != "create" && ours.starts_with(theirs);
                ours == theirs || is_listed || is_below
            }
            (Resource::Environment, Resource::Environment) => ours == theirs || self.subject == "*",
            (Resource::Socket, _) if change.subject.ends_with(":0") => false,
            (theirs, ours) => ours == theirs && self.subject == change.subject,
        }
    }
}

/// A resource that another test changes and the victim depends on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Shared {
    /// Its kind.
    pub kind: Resource,
    /// Its path, name or address.
    pub subject: String,
    /// The other test's change.
    #[serde(rename = "culprit")]
    pub change: ResourceUse,
    /// The victim's use.
    #[serde(rename = "victim")]
    pub dependence: ResourceUse,
}

/// All the resources that some tests used, in one or more recordings.
#[derive(Clone, Debug, Default)]
pub struct ResourceLog {
    /// Within one kind and one recording, these are in order of time.
    uses: Vec<ResourceUse>,
}

impl ResourceLog {
    /// Replays a recording of a test binary, which started `tests` in this order.
    ///
    /// # Errors
    ///
    /// If it does not replay.
    pub fn add(&mut self, trace: Rc<Trace>, tests: &[String]) -> Result<()> {
        let (owners, mut session) = (threads::owners(&trace)?, Session::open(trace)?);
        let test = |stream, thread| tests.get(*owners.get(&(stream, thread))?);
        for input in inputs_by_thread(session.binaries())? {
            if let Some(test) = test(input.moment.stream, input.thread) {
                self.uses.extend(uses(input, test));
            }
        }
        let stream = session.position().moment.stream;
        let of_static = |found: StaticUse| {
            Some(ResourceUse {
                test: test(stream, found.thread)?.clone(),
                kind: Resource::Static,
                subject: found.name,
                action: if found.is_write { "write" } else { "use" },
                error: None,
                place: found.place.unwrap_or_default(),
            })
        };
        let statics = session.static_uses()?;
        self.uses.extend(statics.into_iter().filter_map(of_static));
        Ok(())
    }

    /// Forgets what does not outlast a process, for tests that ran in different ones.
    pub fn keep_files(&mut self) {
        self.uses.retain(|usage| usage.kind == Resource::File);
    }

    /// The files that the tests read or looked at, and found.
    pub fn files_found(&self) -> BTreeSet<&Path> {
        let is_found = |it: &&ResourceUse| it.kind == Resource::File && it.error.is_none();
        let found = self.uses.iter().filter(is_found);
        (found.filter(|it| it.is_dependent()))
            .map(|it| Path::new(&it.subject))
            .collect()
    }

    /// What the others change and `victim` depends on, once for each test and subject.
    pub fn shared_with(&self, victim: &str) -> Vec<Shared> {
        let (own, others): (Vec<_>, Vec<_>) = self.uses.iter().partition(|it| it.test == victim);
        let mut shared: Vec<Shared> = Vec::new();
        for change in others.into_iter().filter(|usage| usage.is_change()) {
            let is_known = |Shared { change: known, .. }: &Shared| {
                (&known.test, &known.subject) == (&change.test, &change.subject)
            };
            let dependence = own.iter().find(|it| it.is_dependent() && it.sees(change));
            if let Some(&dependence) = dependence.filter(|_| !shared.iter().any(is_known)) {
                shared.push(Shared {
                    kind: change.kind,
                    subject: change.subject.clone(),
                    change: change.clone(),
                    dependence: dependence.clone(),
                });
            }
        }
        // A folder is only the way to what is in it, and libraries count things in statics. So
        // these are named only if nothing else is.
        let is_routine = |Shared { change, .. }: &Shared| match change.kind {
            Resource::File => change.action == "create",
            Resource::Static => !change.place.is_user,
            _ => false,
        };
        if !shared.iter().all(is_routine) {
            shared.retain(|it| !is_routine(it));
        }
        shared.sort_by_key(|it| it.change.kind);
        shared
    }
}

/// A rename uses two paths.
fn uses(input: Input, test: &str) -> Vec<ResourceUse> {
    let access = input.access;
    const SPECIAL: [&str; 3] = ["/dev/", "/proc/", "/sys/"];
    let is_special = SPECIAL.iter().any(|it| access.subject.starts_with(it));
    let kind = match access.kind {
        _ if input.caller == Caller::Runtime => return Vec::new(),
        InputKind::File if access.action == "enter" => Resource::Folder,
        InputKind::File if !is_special && access.subject.starts_with('/') => Resource::File,
        InputKind::Environment => Resource::Environment,
        InputKind::Socket => Resource::Socket,
        _ => return Vec::new(),
    };
    let usage = |subject| ResourceUse {
        test: test.into(),
        kind,
        subject,
        action: access.action,
        error: access.error,
        place: input.caller.place().cloned().unwrap_or_default(),
    };
    let new_path = access.value.filter(|_| kind == Resource::File);
    let subjects = [access.subject].into_iter().chain(new_path);
    subjects.map(usage).collect()
}
