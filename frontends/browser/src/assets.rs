//! The page's files, which are part of the binary.

use crate::http::{Response, Status};

macro_rules! files {
    ($($name:literal)*) => {
        &[$(($name, include_bytes!(concat!("../page/", $name)))),*]
    };
}

const FILES: &[(&str, &[u8])] = files! {
    "index.html" "icon.svg"
    "theme.css" "layout.css" "timeline.css" "source.css" "panels.css" "compare.css" "cause.css"
    "api.js" "app.js" "axis.js" "cause.js" "caveats.js" "chart.js" "compare.js" "console.js" "dom.js"
    "finding.js" "highlight.js" "keys.js" "lanes.js" "link.js" "listing.js" "main.js" "notice.js" "paint.js"
    "pins.js" "pointer.js" "print-editor.js" "prints.js" "reader.js" "rows.js" "run.js" "source.js"
    "splitter.js" "stack.js" "timeline.js" "toolbar.js" "variables.js" "why.js" "words.js"
};

pub fn find(name: &str) -> Result<Response, Response> {
    let name = if name.is_empty() { "index.html" } else { name };
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    match FILES.iter().find(|(other, _)| *other == name) {
        Some(&(_, bytes)) => Ok(Response::new(media_type, bytes)),
        None => Err(Response::refusal(Status::NotFound, "no such file")),
    }
}
