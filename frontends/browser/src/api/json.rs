//! The objects that several answers share.

use reprise_debugger::Position;
use reprise_debugger::timeline::Timeline;
use reprise_debugger::types::{Place, ThreadId};
use serde::Serialize;

/// A [`Place`], with whether it is in the user's own code.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlaceJson {
    #[serde(flatten)]
    place: Place,
    is_user: bool,
}

impl From<&Place> for PlaceJson {
    fn from(place: &Place) -> Self {
        Self {
            place: place.clone(),
            is_user: place.is_user,
        }
    }
}

/// A point on a thread's lane of the timeline, which the page can draw and go to.
#[derive(Serialize)]
pub struct LanePoint {
    moment: Position,
    time: u64,
    thread: ThreadId,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<PlaceJson>,
}

impl LanePoint {
    pub fn new(timeline: &Timeline, position: impl Into<Position>, thread: ThreadId) -> Self {
        let position = position.into();
        Self {
            moment: position,
            time: timeline.time(position.moment).unwrap_or_default().0,
            thread,
            place: None,
        }
    }

    pub fn at(self, place: &Place) -> Self {
        Self {
            place: Some(place.into()),
            ..self
        }
    }
}

/// A signal, a panic or the end of a process, on the timeline.
#[derive(Serialize)]
pub struct Marker {
    pub kind: &'static str,
    pub text: String,
    #[serde(flatten)]
    pub point: LanePoint,
}
