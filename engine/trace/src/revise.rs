//! Writing a finished trace again, with other environment values and a few events changed.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use reprise_abi::StreamId;
use tempfile::NamedTempFile;

use crate::catalog::Entry;
use crate::chunk::{Head, MAGIC, Topic, VERSION};
use crate::writer::{Pending, encode};
use crate::{Effect, Error, Event, SimpleCall, Trace, Walk, Withholding};

/// What changes in one stream's events. Each is named by its serial number.
#[derive(Clone, Debug, Default)]
pub struct Edits {
    /// The events that lose their digest, in order.
    pub unchecked: Vec<u64>,
    /// Those that get other effects.
    pub effects: HashMap<u64, Vec<Effect>>,
}

/// All that changes in a trace, besides its values.
#[derive(Clone, Debug, Default)]
pub struct Revision {
    /// The new [`Environment::walks`](crate::Environment::walks).
    pub walks: BTreeMap<StreamId, Walk>,
    /// For the streams whose events change.
    pub edits: HashMap<StreamId, Edits>,
}

impl Trace {
    /// Replaces the file by one that has the used values of `withholding`, and no others.
    pub fn revise(&self, withholding: &Withholding, revision: &Revision) -> Result<(), Error> {
        let failed = |error| Error::Write(self.path().to_owned(), error);
        let path = self.path().canonicalize().map_err(failed)?;
        let folder = path.parent().unwrap_or(Path::new("/"));
        let file = NamedTempFile::with_prefix_in(".reprise-", folder).map_err(failed)?;
        let mut out = BufWriter::new(file);
        (out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())).map_err(failed)?;

        let mut counts = HashMap::<_, usize>::new();
        for chunk in self.container.in_order() {
            let head = chunk.0;
            let count = counts.entry(head.topic.list()).or_default();
            let index = std::mem::replace(count, *count + 1);
            let bodies = match head.topic.list() {
                Topic::Catalog => {
                    let mut entries = self.container.entries(chunk)?;
                    entries.retain(|it| !matches!(it, Entry::Values(_) | Entry::Walk(..)));
                    // They go first, so that any part of the trace that is cut off still has them.
                    if index == 0 {
                        entries.push(withholding.values(withholding.used.iter().copied()));
                        let walks = revision.walks.iter();
                        entries.extend(walks.map(|(&stream, &walk)| Entry::Walk(stream, walk)));
                    }
                    let body = |entry| (Topic::Catalog, encode(entry));
                    entries.iter().map(body).collect()
                }
                Topic::Events(stream) if revision.edits.contains_key(&StreamId(stream)) => {
                    let stream = StreamId(stream);
                    let events = self.stored_batch(stream, index, |_| Ok(()))?;
                    edited(stream, events.all(), &revision.edits[&stream])
                }
                _ => {
                    let bytes = [head.encode(), self.container.packed(chunk)?];
                    out.write_all(&bytes.concat()).map_err(failed)?;
                    continue;
                }
            };
            for (topic, body) in bodies {
                write_chunk(&mut out, topic, &body).map_err(failed)?;
            }
        }
        let file = out.into_inner().map_err(|error| failed(error.into()))?;
        file.persist(path).map_err(|error| failed(error.error))?;
        Ok(())
    }
}

/// The chunks that hold `events`, once they are changed.
fn edited(stream: StreamId, events: &[Event], edits: &Edits) -> Vec<(Topic, Vec<u8>)> {
    let (mut chunks, mut pending) = (Vec::new(), Pending::default());
    for mut event in events.iter().cloned() {
        if edits.unchecked.binary_search(&event.serial).is_ok() {
            event.digest = Event::UNCHECKED;
        }
        if let Some(effects) = edits.effects.get(&event.serial) {
            event.effects.clone_from(effects);
        }
        match SimpleCall::of(&event).filter(|_| event.begun) {
            Some(call) => pending.calls.push(&call),
            None => pending.push(&event),
        }
        if pending.is_full() {
            chunks.push(std::mem::take(&mut pending));
        }
    }
    chunks.push(pending);
    let bodies = chunks.into_iter().filter_map(|it| it.into_chunk(stream));
    bodies.collect()
}

fn write_chunk(out: &mut impl Write, topic: Topic, body: &[u8]) -> io::Result<()> {
    let packed = zstd::bulk::compress(body, crate::chunk::COMPRESSION_LEVEL)?;
    out.write_all(&Head::of(topic, body, &packed)?.encode())?;
    out.write_all(&packed)
}
