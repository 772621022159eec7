//! Telling the editor of work that is taking a while.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use super::protocol::Event;
use super::wire;

/// How long work goes on before the editor hears of it, and between two reports.
const INTERVAL: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Progress {
    /// Whether the editor can show it.
    pub is_wanted: Cell<bool>,
    task: RefCell<Option<Task>>,
}

struct Task {
    request: i64,
    silent_since: Instant,
    is_shown: bool,
}

impl Progress {
    pub fn begin(&self, request: i64) {
        self.task.replace(self.is_wanted.get().then(|| Task {
            request,
            silent_since: Instant::now(),
            is_shown: false,
        }));
    }

    /// Says that the work goes on, and perhaps where in the recording, from 0 to 1.
    pub fn report(&self, title: &str, share: Option<f64>) {
        let mut task = self.task.borrow_mut();
        let Some(task) = (task.as_mut()).filter(|it| it.silent_since.elapsed() >= INTERVAL) else {
            return;
        };
        task.silent_since = Instant::now();
        let percentage = share.map(|share| (100.0 * share).clamp(0.0, 100.0) as u8);
        let progress_id = task.request.to_string();
        if !std::mem::replace(&mut task.is_shown, true) {
            wire::event(Event::ProgressStart {
                progress_id,
                percentage,
                title,
                cancellable: true,
            });
        } else if share.is_some() {
            wire::event(Event::ProgressUpdate {
                progress_id,
                percentage,
            });
        }
    }

    pub fn end(&self) {
        if let Some(task) = self.task.take().filter(|task| task.is_shown) {
            let progress_id = task.request.to_string();
            wire::event(Event::ProgressEnd { progress_id });
        }
    }
}
