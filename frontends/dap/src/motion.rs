//! Moving, and telling the editor where that has led.
//!
//! The program never exits as far as the editor knows, since then it could not go back.

use anyhow::{Context, Result};
use reprise_debugger::Direction::{self, Forward};
use reprise_debugger::command::{Command, Reply};
use reprise_debugger::types::{Ending, Outline, ThreadId};
use reprise_debugger::{BreakpointId, Error, Motion, StopReason};
use serde::Deserialize;

use super::debuggee::{Debuggee, FollowUp};
use super::protocol::{Body, Event};
use super::wire;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    thread_id: Option<ThreadId>,
    granularity: Option<String>,
}

/// What a `stopped` event says: its reason, its description, and the breakpoint that was hit.
type Stop = (&'static str, Option<String>, Option<BreakpointId>);

impl Debuggee {
    pub fn accept_motion(
        &mut self,
        motion: Motion,
        direction: Direction,
        arguments: &Move,
    ) -> Result<Body> {
        if motion != Motion::Continue {
            // That also drops whichever frame the editor has last looked into.
            let thread = arguments.thread_id.unwrap_or(self.session.thread());
            self.session.select_thread(thread)?;
        } else if direction == Forward {
            self.begin_motion(FollowUp::Travel(self.continue_command()));
            return Ok(Body::Continue {
                all_threads_continued: true,
            });
        }
        let motion = match (motion, arguments.granularity.as_deref()) {
            (Motion::Next | Motion::Step, Some("instruction")) => Motion::Instruction,
            (motion, _) => motion,
        };
        self.begin_motion(FollowUp::Travel(Command::Travel(motion, direction, 1)));
        Ok(Body::Absent)
    }

    fn continue_command(&self) -> Command {
        match self.breakpoints.passes_failure {
            true => Command::Travel(Motion::Continue, Forward, 1),
            false => Command::ContinueToFailure,
        }
    }

    pub fn accept_configuration(&mut self) -> Body {
        if !std::mem::replace(&mut self.has_started, true) {
            self.begin_motion(FollowUp::Start);
        }
        Body::Absent
    }

    fn begin_motion(&mut self, pending: FollowUp) {
        (self.editor.job_queue).post_threads(Some(self.thread_numbers()));
        self.pending = Some(pending);
    }

    pub fn follow_up(&mut self) {
        self.print_new_logpoints();
        let Some(pending) = self.pending.take() else {
            return;
        };
        let is_first = matches!(pending, FollowUp::Start);
        (self.failure, self.returned) = (None, None);
        let stop = match pending {
            FollowUp::Greet => return self.greet(),
            FollowUp::Quit => return wire::event(Event::Terminated {}),
            FollowUp::Start if self.only_runs => return self.exit(),
            FollowUp::Moved(left) => {
                wire::event(Event::Continued {
                    thread_id: left,
                    all_threads_continued: true,
                });
                ("goto", None, None)
            }
            FollowUp::Start if self.stops_on_entry => {
                // A program without lines has its entry at its first instruction.
                self.travel(Command::Travel(Motion::Step, Forward, 1));
                ("entry", None, None)
            }
            FollowUp::Start => self.travel(self.continue_command()),
            FollowUp::Travel(command) => self.travel(command),
        };
        // The steps would take the numbers for `hit N` from a logpoint's hits.
        if is_first && self.failure.is_some() && self.breakpoints.logpoints.is_empty() {
            self.print_cause();
        }
        self.editor.job_queue.post_threads(None);
        if is_first {
            // Helix takes no thread from its first stop.
            wire::event(Event::Thread {
                reason: "started",
                thread_id: self.session.thread(),
            });
        }
        self.send_stopped(stop);
    }

    /// Ends the session as the program ended.
    fn exit(&self) {
        self.editor.job_queue.post_threads(None);
        let exit_code = match self.session.run_ending() {
            Some(Ending::Exited(status)) => status,
            Some(Ending::Killed(signal) | Ending::Interrupted(signal)) => 128 + signal,
            _ => 1,
        };
        wire::event(Event::Exited { exit_code });
        wire::event(Event::Terminated {});
    }

    fn greet(&self) {
        let headline = self.editor.store.headline(&self.session);
        wire::say(match self.only_runs {
            true => headline,
            false => format!("{headline}. `help` lists the commands of this console."),
        });
        wire::event(Event::Initialized {});
    }

    /// Carries out a motion, with its notes and caveats in the debug console.
    fn travel(&mut self, command: Command) -> Stop {
        let answer = match self.session.answer(command) {
            Ok(answer) => answer,
            Err(Error::Interrupted) => return ("pause", None, None),
            Err(error) => return ("step", Some(format!("error: {error}")), None),
        };
        answer.notes.iter().for_each(wire::note);
        let Reply::Arrived(arrived) = answer.value else {
            unreachable!("a motion arrives");
        };
        let edge = arrived.edge.map(|edge| edge.to_string());
        self.failure = arrived.failure;
        let returned = arrived.returned.and_then(|it| it.value.zip(it.type_name));
        self.returned = returned.map(|(value, type_name)| {
            let row = Outline::leaf("(returned)", value, type_name);
            (self.session.selection(), row)
        });
        match (arrived.stop, &self.failure) {
            (_, Some(failure)) => ("exception", Some(failure.to_string()), None),
            (Some(StopReason::Start), _) => ("entry", edge, None),
            (Some(StopReason::End), _) => ("end", edge, None),
            (Some(StopReason::Watch { breakpoint, change }), _) => {
                let text = format!("About to change from {} to {}", change.old, change.new);
                ("data breakpoint", Some(text), Some(breakpoint))
            }
            (Some(StopReason::Breakpoint { breakpoint, .. }), _) => {
                match self.breakpoints.on_functions.contains(&breakpoint) {
                    true => ("function breakpoint", None, Some(breakpoint)),
                    false => ("breakpoint", None, Some(breakpoint)),
                }
            }
            (Some(StopReason::Interrupted), _) => ("pause", None, None),
            (Some(StopReason::Done) | None, _) => ("step", None, None),
        }
    }

    fn send_stopped(&mut self, (reason, description, breakpoint): Stop) {
        self.frames.expire();
        self.containers.expire();
        self.editor.progress.end();
        let description = description.as_deref().inspect(|text| wire::say(text));
        wire::event(Event::Stopped {
            reason,
            description,
            text: description.filter(|_| reason == "exception"),
            hit_breakpoint_ids: breakpoint.map(|id| [id]),
            thread_id: self.session.thread(),
            all_threads_stopped: true,
        });
    }

    pub fn exception_info(&self) -> Result<Body> {
        let failure = (self.failure.as_ref()).context("nothing has failed at this moment")?;
        Ok(Body::ExceptionInfo {
            exception_id: failure.kind(),
            description: failure.to_string(),
            break_mode: "unhandled",
        })
    }
}
