//! The commands that show who is waiting: threads for locks, and tasks.

use anyhow::Result;
use reprise_abi::ThreadId;
use reprise_debugger::{Holder, Reason, Task, TaskKind, TaskState, Wait};
use reprise_debuginfo::Place;
use serde_json::{Value, json};

use super::{Repl, show, syntax};
use crate::say::{BAD, DIM};
use crate::words;

impl Repl {
    pub(super) fn locks(&mut self, _: &str) -> Result<()> {
        let waits = self.session.waits()?;
        let holders = waits.iter().flat_map(|wait| match &wait.reason {
            Reason::Lock { holders, .. } => &holders[..],
            Reason::Join(_) => &[],
        });
        self.known.hits = holders.map(|holder| holder.moment.into()).collect();
        let cycle = Wait::cycle(&waits).map(|all| all.iter().map(|it| it.0).collect::<Vec<_>>());
        self.reply.field("cycle", json!(cycle));
        self.reply
            .field("waits", waits.iter().map(wait_json).collect::<Value>());
        self.reply.lines(
            waits
                .is_empty()
                .then_some("No thread waits for a lock or a join"),
        )?;
        Ok(self.reply.lines(describe_waits(&waits))?)
    }

    pub(super) fn tasks(&mut self, most: &str) -> Result<()> {
        let most = match most {
            "" => 50,
            _ => syntax::number(most, "a count")?,
        };
        let (tasks, more) = self.session.tasks(most)?;
        self.known.hits = tasks.iter().map(|task| task.moment.into()).collect();
        self.reply
            .field("tasks", tasks.iter().map(task_json).collect::<Value>());
        for (hit, task) in (1..).zip(&tasks) {
            let Task {
                number,
                thread,
                moment,
                stack,
                ..
            } = task;
            let state = state(task);
            let title = match task.kind {
                TaskKind::Root => format!("block_on, {state}"),
                TaskKind::New => format!("task {number}, not polled since it was spawned"),
                _ => format!("task {number}, {state}"),
            };
            self.reply.line(format_args!(
                "{hit:>4}  {title}  {DIM}{moment}  thread {thread}{DIM:#}"
            ))?;
            self.reply.lines(
                stack
                    .iter()
                    .map(|place| format!("        {}", show::place(place))),
            )?;
        }
        if more > 0 {
            let more = words::count(more, "later task");
            self.reply
                .note(format_args!("{more} left out; `tasks COUNT` shows more"))?;
        }
        self.sum_up("task")
    }
}

fn state(task: &Task) -> &'static str {
    match task.state {
        TaskState::Running => "running",
        TaskState::Ready => "ready",
        TaskState::Waiting => "waiting",
    }
}

fn task_json(task: &Task) -> Value {
    json!({
        "task": task.number,
        "kind": match task.kind {
            TaskKind::Root => "block_on",
            TaskKind::New => "new",
            _ => "spawned",
        },
        "state": state(task),
        "thread": task.thread.0,
        "moment": task.moment.to_string(),
        "frames": task.stack.iter().map(show::place_json).collect::<Vec<_>>(),
    })
}

/// The cycle, if there is one, and then what each thread waits for and who has it.
fn describe_waits(waits: &[Wait]) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(cycle) = Wait::cycle(waits) {
        let round: Vec<_> = (cycle.iter().chain(cycle.first()))
            .map(|it| format!("thread {it}"))
            .collect();
        lines.push(format!("{BAD}cycle{BAD:#}: {}", round.join(" -> ")));
    }
    for Wait {
        thread,
        place,
        reason,
    } in waits
    {
        let (what, holders) = match reason {
            Reason::Join(other) => (format!("the end of thread {other}"), &[][..]),
            Reason::Lock {
                kind,
                address,
                holders,
            } => (format!("the {kind} at {address}"), &holders[..]),
        };
        lines.push(format!(
            "thread {thread} waits for {what}, in {}",
            show::place(place)
        ));
        lines.extend(holders.iter().map(
            |Holder {
                 thread,
                 moment,
                 place,
             }| {
                format!(
                    "  thread {thread} took it in {}  {DIM}[{moment}]{DIM:#}",
                    show::place(place)
                )
            },
        ));
    }
    lines
}

fn wait_json(wait: &Wait) -> Value {
    let at = |place: &Place, thread: ThreadId| {
        let mut object = Value::from(show::place_json(place));
        object["thread"] = thread.0.into();
        object
    };
    let mut object = at(&wait.place, wait.thread);
    match &wait.reason {
        Reason::Join(other) => object["joins"] = other.0.into(),
        Reason::Lock {
            address, holders, ..
        } => {
            let holder = |holder: &Holder| {
                let mut object = at(&holder.place, holder.thread);
                object["moment"] = holder.moment.to_string().into();
                object
            };
            object["lock"] = address.to_string().into();
            object["holders"] = holders.iter().map(holder).collect();
        }
    }
    object
}
