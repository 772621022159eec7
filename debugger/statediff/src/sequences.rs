//! Differences between lists and between texts: what was changed, added or removed.

use std::ops::Range;

use reprise_values::value::{List, Value};

use super::compare::{Comparison, Path, SHOWN};
use super::elements::{Sequence, View};
use super::hunks::{Hunk, MOST_APART, aligned, apart, is_wordy, text_hunks};
use super::node::{MOST_OBJECTS, Step, digest, maybe_uninit, printed};
use super::patch::{Container, Edit, Resizable};

/// What stands for an element or an entry that one run does not have.
pub const ABSENT: &str = "absent";
/// How many bytes of text are shown on either side of a change.
const AROUND: usize = 14;
/// Kinds for [`Comparison::is_new`]. A type's identity is an address, and so is neither.
const BUFFER: usize = 0;
const RANGE: usize = 1;

impl<'a> Comparison<'_, 'a> {
    /// Compares the elements, unless the handles are on parts that do not correspond.
    pub fn sequences(&mut self, path: &Path<'a>, both: [Sequence<'a>; 2]) -> bool {
        let [Some(first), Some(second)] = [both[0].view, both[1].view] else {
            self.in_place(path, &both);
            return true;
        };
        let views = [first, second];
        let starts = views.map(|view| view.range.start);
        if both.iter().all(|it| it.list.len == 0) {
            return true;
        }
        if !first.is_owner && !self.is_same_place(starts) {
            return false;
        }
        let blocks = self.blocks(starts);
        // Outside of a buffer, as in an array, a slice is never all that there is.
        let wholes = [0, 1].map(|side| match blocks[side] {
            Some(block) if !views[side].is_owner => block.views.first().map(|whole| whole.range),
            _ => Some(views[side].range),
        });
        if wholes == views.map(|view| Some(view.range)) {
            let known = blocks[0].map(|block| &block.views[..]);
            let handles =
                known.filter(|it| it.first().is_some_and(|whole| whole.range == first.range));
            let handles = handles.map_or(vec![first], Vec::from);
            // Empty buffers all have one address.
            let place = if first.room == 0 {
                first.pointer
            } else {
                starts[0]
            };
            if self.is_new([place, starts[1]], BUFFER) {
                self.buffers(path, &both, handles);
            }
            return true;
        }
        let at_end =
            [0, 1].map(|side| wholes[side].is_some_and(|it| it.end == views[side].range.end));
        let is_as_long = both[0].list.len == both[1].list.len;
        let corresponds = at_end[0] == at_end[1] && (at_end[0] || is_as_long);
        if corresponds && is_as_long && !both[0].is_text {
            self.in_place(path, &both);
        }
        corresponds
    }

    /// Compares all of two buffers. `views` are the handles on the first.
    fn buffers(&mut self, path: &Path<'a>, both: &[Sequence<'a>; 2], views: Vec<View>) {
        let is_constant = self.in_image(0, views[0].range.start).is_some();
        let bytes = [0, 1].map(|side| both[side].plain_bytes(&self.contexts[side]));
        if bytes[0].is_some() && bytes[0] == bytes[1] {
            return;
        }
        let buffer = self.containers.len();
        self.containers.push(Container::Buffer(Resizable {
            elements: both[0].all_memory(),
            is_constant,
            is_plain: both[0].is_plain(),
            views,
        }));
        let is_prose = |bytes: &[u8]| {
            let is_printable =
                |text: &str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
            both[0].list.element.name == "u8" && str::from_utf8(bytes).is_ok_and(is_printable)
        };
        match &bytes {
            [Some(first), Some(second)]
                if both[0].is_text || is_prose(first) && is_prose(second) =>
            {
                self.texts(path, both, [first, second], buffer);
            }
            _ if both[0].list.len == both[1].list.len && !is_constant => self.in_place(path, both),
            _ => self.lists(path, both, buffer, is_constant),
        }
    }

    fn in_place(&mut self, path: &Path<'a>, both: &[Sequence<'a>; 2]) {
        let len = both[0].list.len.min(both[1].list.len) as usize;
        self.pairwise(path, both, [0..len, 0..len]);
    }

    /// Compares the elements of two ranges of one length.
    fn pairwise(&mut self, path: &Path<'a>, both: &[Sequence<'a>; 2], hunk: Hunk) {
        let (starts, len) = ([hunk[0].start, hunk[1].start], hunk[0].len());
        let parts = |offsets: Range<usize>| {
            slices(both, &starts.map(|at| at + offsets.start..at + offsets.end))
        };
        let mut offsets: Vec<_> = (0..len.min(MOST_OBJECTS + 1)).collect();
        if both[0].is_plain() {
            let whole = parts(0..len);
            let [Some(first), Some(second)] =
                [0, 1].map(|side| whole[side].bytes(&self.contexts[side]))
            else {
                return;
            };
            let size = both[0].element_size() as usize;
            let pairs = first.chunks(size).zip(second.chunks(size)).enumerate();
            offsets = pairs
                .filter(|(_, (a, b))| a != b)
                .map(|(offset, _)| offset)
                .collect();
            if both[0].is_text && !offsets.is_empty() {
                return self.range(path, parts(0..len), path.to_string());
            }
        }
        if both[0].is_plain() && offsets.len() > MOST_APART {
            for chunk in offsets.chunks(offsets.len().div_ceil(MOST_APART)) {
                let (from, to) = (chunk[0], chunk[chunk.len() - 1] + 1);
                let name = format!("{path}[{}..{}]", starts[1] + from, starts[1] + to);
                self.range(path, parts(from..to), name);
            }
            return;
        }
        for offset in offsets {
            let indexes = starts.map(|start| (start + offset) as u64);
            let elements = [0, 1].map(|side| both[side].list.element(indexes[side]));
            self.visit(path.then(Step::Index(indexes[1])), elements);
        }
    }

    /// Notes plain elements of one length as a single difference.
    fn range(&mut self, path: &Path<'a>, both: [Sequence<'a>; 2], name: String) {
        let [first, second] = both.each_ref().map(Sequence::all_memory);
        let ([first], [second]) = (&first[..], &second[..]) else {
            let len = both[0].list.len as usize;
            for half in [0..len / 2, len / 2..len] {
                self.pairwise(path, &both, [half.clone(), half]);
            }
            return;
        };
        if self.is_new([first.start, second.start], RANGE) {
            let values = [0, 1].map(|side| self.shown(side, &both[side]));
            let difference = self.note(path, name, values, Edit::Replace(first.start, *second));
            difference.is_incidental |= maybe_uninit(both[0].list.element).is_some();
        }
    }

    fn shown(&self, side: usize, sequence: &Sequence<'a>) -> String {
        let cx = &self.contexts[side];
        match sequence.list.len {
            _ if sequence.is_text => quoted(&sequence.bytes(cx).unwrap_or_default()),
            0 => ABSENT.into(),
            1 => printed(cx, Value::Object(sequence.list.element(0)), SHOWN),
            _ => printed(cx, Value::List(sequence.list), SHOWN),
        }
    }

    /// Lists whose lengths differ, or that cannot be changed where they are.
    fn lists(
        &mut self,
        path: &Path<'a>,
        both: &[Sequence<'a>; 2],
        buffer: usize,
        is_constant: bool,
    ) {
        let prints = [0, 1].map(|side| {
            let (cx, list) = (&self.contexts[side], both[side].list);
            let size = (list.element.size as usize).max(1);
            match both[side].plain_bytes(cx) {
                Some(bytes) => bytes.chunks(size).map(digest).collect(),
                None if list.len > MOST_OBJECTS as u64 => vec![0; list.len as usize],
                None => (0..list.len)
                    .map(|index| digest(printed(cx, Value::Object(list.element(index)), SHOWN)))
                    .collect::<Vec<_>>(),
            }
        });
        let lens = prints.each_ref().map(Vec::len);
        for (is_equal, [old, new]) in aligned(&prints[0], &prints[1]) {
            let paired = old.len().min(new.len());
            let pairs = [old.start..old.start + paired, new.start..new.start + paired];
            let rest = [old.start + paired..old.end, new.start + paired..new.end];
            let mut hunks = Vec::new();
            match (is_constant, is_equal) {
                (true, false) => hunks.extend(apart(pairs)),
                (false, _) if !(is_equal && both[0].is_plain()) => self.pairwise(path, both, pairs),
                _ => {}
            }
            let is_cut = rest[0].end == lens[0] && !rest[0].is_empty() && lens[1] < lens[0];
            match is_cut {
                true => hunks.push(rest),
                false => hunks.extend(apart(rest)),
            }
            for hunk in hunks {
                let parts = slices(both, &hunk);
                let mut values = [0, 1].map(|side| self.shown(side, &parts[side]));
                let name = match &hunk[usize::from(!hunk[1].is_empty())] {
                    removed if is_cut && hunk[1].is_empty() => {
                        values = [lens[0], lens[0] - removed.len()].map(|len| len.to_string());
                        format!("{path}.len()")
                    }
                    one if one.len() == 1 => format!("{path}[{}]", one.start),
                    many => format!("{path}[{many:?}]"),
                };
                self.note(path, name, values, splice(buffer, both, &hunk));
            }
        }
    }

    fn texts(
        &mut self,
        path: &Path<'a>,
        both: &[Sequence<'a>; 2],
        texts: [&[u8]; 2],
        buffer: usize,
    ) {
        let hunks = text_hunks(texts);
        for (index, hunk) in hunks.iter().enumerate() {
            // The same text lies around it in both, up to the next hunk.
            let last_end = index.checked_sub(1).map_or(0, |last| hunks[last][1].end);
            let next_start = hunks
                .get(index + 1)
                .map_or(texts[1].len(), |next| next[1].start);
            let is_edge = |&at: &usize| {
                at == 0 || at == texts[1].len() || !texts[1][at - 1..=at].iter().all(is_wordy)
            };
            let from =
                (hunk[1].start.saturating_sub(AROUND).max(last_end)..hunk[1].start).find(is_edge);
            let to = (hunk[1].end..=next_start.min(hunk[1].end + AROUND)).rfind(is_edge);
            let before = from.map_or(0, |from| hunk[1].start - from);
            let after = to.map_or(0, |to| to - hunk[1].end);
            let shown = hunk
                .clone()
                .map(|range| range.start - before..range.end + after);
            let name = match shown[1].len() == texts[1].len() {
                true => path.to_string(),
                false => format!("{path}[{:?}]", shown[1]),
            };
            let prefix = if both[0].is_text { "" } else { "b" };
            let values =
                [0, 1].map(|side| format!("{prefix}{}", quoted(&texts[side][shown[side].clone()])));
            let changed =
                [0, 1].map(|side| String::from_utf8_lossy(&texts[side][hunk[side].clone()]));
            self.note(path, name, values, splice(buffer, both, hunk))
                .value_hash = digest(changed);
        }
    }
}

/// The elements that a hunk has of each sequence.
fn slices<'a>(both: &[Sequence<'a>; 2], hunk: &Hunk) -> [Sequence<'a>; 2] {
    [0, 1].map(|side| Sequence {
        list: List::slice(
            both[side].list,
            hunk[side].start as u64,
            hunk[side].end as u64,
        ),
        is_text: both[side].is_text,
        view: None,
    })
}

fn splice(buffer: usize, both: &[Sequence<'_>; 2], [old, new]: &Hunk) -> Edit {
    let size = both[0].element_size() as usize;
    Edit::Splice {
        buffer,
        replaced: old.start * size..old.end * size,
        with: both[1].memory(new.start as u64..new.end as u64),
    }
}

fn quoted(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]);
    format!("{text:?}{}", if bytes.len() > SHOWN { "…" } else { "" })
}
