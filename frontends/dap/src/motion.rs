//! Moving, and telling the editor where that has led.
//!
//! The program never exits as far as the editor knows, since then it could not go back.

use anyhow::{Context, Result};
use reprise_debugger::Direction::{self, Forward};
use reprise_debugger::command::{Command, Edge, Reply, StopReason};
use reprise_debugger::types::ThreadId;
use reprise_debugger::{BreakpointId, Change, Error, Motion, Position, is_failure};
use serde::Deserialize;

use super::debuggee::{Debuggee, FollowUp};
use super::protocol::{Body, Event};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    thread_id: Option<ThreadId>,
    granularity: Option<String>,
}

/// What a `stopped` event says.
struct Stop {
    reason: &'static str,
    description: Option<String>,
    breakpoint: Option<BreakpointId>,
}

impl Stop {
    fn new(reason: &'static str) -> Self {
        Self {
            reason,
            description: None,
            breakpoint: None,
        }
    }

    fn saying(self, description: impl ToString) -> Self {
        let description = Some(description.to_string());
        Self {
            description,
            ..self
        }
    }
}

impl Debuggee {
    pub fn accept_motion(
        &mut self,
        motion: Motion,
        direction: Direction,
        arguments: &Move,
    ) -> Result<Body> {
        if motion != Motion::Continue {
            // That also drops whichever frame the editor has last looked into.
            let thread = arguments.thread_id.unwrap_or(self.session().thread());
            self.session_mut().select_thread(thread)?;
        }
        let motion = match (motion, arguments.granularity.as_deref()) {
            (Motion::Next | Motion::Step, Some("instruction")) => Motion::Instruction,
            (motion, _) => motion,
        };
        let body = match (&motion, direction) {
            (Motion::Continue, Forward) => Body::Continue {
                all_threads_continued: true,
            },
            _ => Body::Absent,
        };
        self.begin_motion(FollowUp::Travel(motion, direction));
        Ok(body)
    }

    pub fn accept_configuration(&mut self) -> Body {
        if !std::mem::replace(&mut self.stop_policy.has_started, true) {
            self.begin_motion(FollowUp::Start);
        }
        Body::Absent
    }

    fn begin_motion(&mut self, pending: FollowUp) {
        self.editor
            .job_queue
            .post_threads(Some(self.thread_numbers()));
        self.pending = Some(pending);
    }

    pub fn follow_up(&mut self) {
        let pending = self.pending.take();
        let is_first = matches!(pending, Some(FollowUp::Start));
        self.print_new_logpoints();
        let stop = match pending {
            None => return,
            Some(FollowUp::Greet) => return self.greet(),
            Some(FollowUp::Quit) => return self.editor.outbox.event(Event::Terminated {}),
            Some(FollowUp::Moved(left)) => {
                self.editor.outbox.event(Event::Continued {
                    thread_id: left,
                    all_threads_continued: true,
                });
                Ok(Stop::new("goto"))
            }
            Some(FollowUp::Start) if self.stop_policy.stops_on_entry => {
                // A program without lines has its entry at its first instruction.
                let _ = self.travel(&Motion::Step, Forward);
                Ok(Stop::new("entry"))
            }
            Some(FollowUp::Start) => self.travel(&Motion::Continue, Forward),
            Some(FollowUp::Travel(motion, direction)) => self.travel(&motion, direction),
        };
        self.editor.job_queue.post_threads(None);
        if is_first {
            // Helix takes no thread from its first stop.
            self.editor.outbox.event(Event::Thread {
                reason: "started",
                thread_id: self.session().thread(),
            });
        }
        self.send_stopped(stop.unwrap_or_else(|error| match error {
            Error::Interrupted => Stop::new("pause"),
            error => Stop::new("step").saying(format!("error: {error}")),
        }));
    }

    fn greet(&self) {
        self.editor.outbox.say(format_args!(
            "{}. `help` lists the commands of this console.",
            self.editor.store.headline(self.session().trace())
        ));
        self.editor.outbox.event(Event::Initialized {});
    }

    fn travel(&mut self, motion: &Motion, direction: Direction) -> Result<Stop, Error> {
        let origin = self.session().position();
        self.check_cancellation()?;
        let command = Command::Travel(motion.clone(), direction, 1);
        let Reply::Arrived(arrived) = self.execute(command)? else {
            unreachable!("a motion arrives");
        };
        let mut stop = match (arrived.edge, arrived.breakpoint, arrived.change) {
            (Some(edge), ..) if arrived.stop == Some(StopReason::End) => {
                self.at_end(origin, &edge)?
            }
            (Some(edge), ..) => Stop::new("entry").saying(edge),
            (_, _, Some(Change { old, new })) => {
                Stop::new("data breakpoint").saying(format!("About to change from {old} to {new}"))
            }
            (_, Some(id), _) => Stop::new(self.breakpoints.reason(id)),
            _ if arrived.stop == Some(StopReason::Interrupted) => Stop::new("pause"),
            _ => Stop::new("step"),
        };
        stop.breakpoint = arrived.breakpoint;
        Ok(stop)
    }

    /// Carries out a command, with its notes and caveats in the debug console.
    fn execute(&mut self, command: Command) -> Result<Reply, Error> {
        let answer = self.session_mut().execute(command, &mut |_| Ok(()))?;
        answer
            .notes
            .iter()
            .for_each(|note| self.editor.outbox.say(format_args!("note: {note}")));
        Ok(answer.value)
    }

    /// To be called before each long call of the session.
    pub fn check_cancellation(&self) -> Result<(), Error> {
        let cancellation = &self.editor.job_queue.cancellation;
        cancellation.arm();
        (!cancellation.is_requested())
            .then_some(())
            .ok_or(Error::Interrupted)
    }

    /// A motion that reaches the end of a failed run goes back to the failure, unless it began
    /// there or later.
    fn at_end(&mut self, origin: Position, edge: &Edge) -> Result<Stop, Error> {
        let session = self.session();
        let ending = session.ending(session.position().moment.stream)?;
        let is_ahead =
            (self.stop_policy.failure.as_ref()).is_none_or(|(at, _)| origin.moment < at.moment);
        if self.stop_policy.stops_at_failure && is_ahead && ending.is_some_and(is_failure) {
            self.check_cancellation()?;
            let failure = self.session_mut().goto_failure()?;
            let stop = Stop::new("exception").saying(&failure);
            self.stop_policy.failure = Some((self.session().position(), failure));
            return Ok(stop);
        }
        Ok(Stop::new("end").saying(edge))
    }

    fn send_stopped(&mut self, stop: Stop) {
        self.frames.expire();
        self.containers.expire();
        self.editor.progress.end();
        if let Some(description) = &stop.description {
            self.editor.outbox.say(description);
        }
        let description = stop.description.as_deref();
        self.editor.outbox.event(Event::Stopped {
            reason: stop.reason,
            description,
            text: description.filter(|_| stop.reason == "exception"),
            hit_breakpoint_ids: stop.breakpoint.map(|id| [id]),
            thread_id: self.session().thread(),
            all_threads_stopped: true,
        });
    }

    pub fn exception_info(&self) -> Result<Body> {
        let here = self.session().position();
        let failure = self
            .stop_policy
            .failure
            .as_ref()
            .filter(|(at, _)| *at == here);
        let (_, failure) = failure.context("nothing has failed at this moment")?;
        Ok(Body::ExceptionInfo {
            exception_id: failure.kind(),
            description: failure.to_string(),
            break_mode: "unhandled",
        })
    }
}
