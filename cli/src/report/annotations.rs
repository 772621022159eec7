//! Findings as GitHub's workflow commands, which put messages beside the lines of a change.

use std::path::Path;

use reprise_symbols::Place;
use reprise_words as words;

use super::finding::Finding;

/// GitHub shows only ten warnings of a step.
const MOST_SUSPECTS: usize = 3;

/// An error where it failed, and a warning on each line that led there. Each is a whole line.
pub fn of(finding: &Finding) -> Vec<String> {
    let (subject, message) = (&finding.subject, finding.lines.join("\n"));
    let title = format!("{subject} {}", finding.outcome);
    let failure = finding.failure.as_ref().and_then(location);
    let mut commands = vec![command("error", failure, &title, &message)];
    let title = format!("This line leads to the failure of {subject}");
    let suspects = finding.suspects.iter().filter_map(location);
    let warning = |at| command("warning", Some(at), &title, &message);
    commands.extend(suspects.take(MOST_SUSPECTS).map(warning));
    commands
}

/// The file and line, if those lie in the current folder, which GitHub takes to be the repository.
fn location(place: &Place) -> Option<String> {
    let (file, line) = (words::path(place.file.as_ref()?), place.line?);
    let is_ours = Path::new(&file).is_relative() && Path::new(&file).is_file();
    is_ours.then(|| format!("file={},line={line},", property(&file)))
}

fn command(level: &str, location: Option<String>, title: &str, message: &str) -> String {
    let (location, title) = (location.unwrap_or_default(), property(title));
    format!("::{level} {location}title={title}::{}\n", data(message))
}

fn data(text: &str) -> String {
    (text.replace('%', "%25").replace('\r', "%0D")).replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_ends_its_command_or_its_property() {
        assert_eq!(
            command("error", None, "a::b,file=c", "50%0A\r\n::error::x"),
            "::error title=a%3A%3Ab%2Cfile=c::50%250A%0D%0A::error::x\n"
        );
    }
}
