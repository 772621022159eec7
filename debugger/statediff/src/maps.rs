//! Differences between maps and between sets, and making a map that has only some of them.

use reprise_abi::{Address, AddressRange};
use reprise_values::layout::{HashTable, Shape, Tree};
use reprise_values::value::{Collection, Value};
use rustc_hash::FxHashMap;

use super::compare::{Comparison, Path, SHOWN};
use super::draft::Draft;
use super::node::{Entry, Step, address, printed};
use super::patch::{Container, Edit};
use super::sequences::ABSENT;

/// How many control bytes a hash table looks at in one go.
pub(super) const GROUP: u64 = 16;
/// The control byte of a bucket whose entry has been removed.
const DELETED: u8 = 0x80;

/// Two maps whose keys differ, or come in another order.
pub(super) struct Maps {
    /// The maps themselves.
    handles: [AddressRange; 2],
    form: Form,
    /// The sizes of a key and of a value.
    sizes: [u64; 2],
    /// For every key of either map, where each has the key and the value. A tree's are in order.
    entries: Vec<[Option<[Address; 2]>; 2]>,
}

enum Form {
    Table(HashTable),
    Tree(Tree),
}

impl<'a> Comparison<'_, 'a> {
    pub fn maps(
        &mut self,
        path: &Path<'a>,
        maps: [Collection<'a>; 2],
        entries: [Vec<Entry<'a>>; 2],
    ) {
        let ty = maps[0].object.ty;
        let (form, key, value) = match *ty.shape() {
            Shape::HashTable(table) => (Form::Table(table), table.key, table.value),
            Shape::Tree(tree) => (Form::Tree(tree), tree.keys, tree.values),
            _ => return,
        };
        let (map, merged) = (self.containers.len(), merge(&entries));
        let orders = entries
            .each_ref()
            .map(|all| all.iter().map(|it| it.name.as_str()).collect::<Vec<_>>());
        let hasher = ty.part("hash_builder").filter(|it| ty.get(it.ty).size >= 8);
        let seed = |side: usize| {
            self.contexts[side]
                .word(maps[side].object.at, hasher?.offset)
                .ok()
        };
        let seeds = [0, 1].map(seed);
        let has_same_keys = merged.iter().flatten().all(Option::is_some);
        if has_same_keys && orders[0] != orders[1] {
            let values = orders.each_ref().map(|keys| in_order(keys));
            self.note(path, path.to_string(), values, Edit::Order { map })
                .is_incidental = true;
        } else if seeds[0] != seeds[1] {
            let values = seeds.map(|seed| format!("hashed with the seed {:#x}", seed.unwrap_or(0)));
            self.note(path, path.to_string(), values, Edit::Order { map })
                .is_incidental = true;
        }
        for (entry, both) in merged.iter().enumerate() {
            let Some(any) = both[0].or(both[1]) else {
                continue;
            };
            let inner = path.then(Step::Key(any.name.clone().into()));
            match both.map(|it| it.map(|it| it.value)) {
                [Some(Some(first)), Some(Some(second))] => self.visit(inner, [first, second]),
                [Some(_), Some(_)] => {}
                values => {
                    let shown = [0, 1].map(|side| match values[side] {
                        Some(Some(value)) => {
                            printed(&self.contexts[side], Value::Object(value), SHOWN)
                        }
                        None if value.is_some() => ABSENT.into(),
                        present => present.is_some().to_string(),
                    });
                    let name = match value {
                        Some(_) => inner.to_string(),
                        None => format!("{path}.contains({})", any.name),
                    };
                    self.note(path, name, shown, Edit::Entry { map, entry });
                }
            }
        }
        let places = |entry: &Entry<'_>| {
            [
                address(entry.key),
                entry.value.map(address).unwrap_or_default(),
            ]
        };
        self.containers.push(Container::Maps(Maps {
            handles: maps.map(|it| AddressRange::sized(address(it.object), ty.size)),
            form,
            sizes: [Some(key), value].map(|it| it.map_or(0, |it| ty.get(it.ty).size)),
            entries: merged
                .iter()
                .map(|both| both.map(|it| it.map(places)))
                .collect(),
        }));
    }
}

fn in_order(keys: &[&str]) -> String {
    const MOST: usize = 12;
    let rest = if keys.len() > MOST { ", …" } else { "" };
    format!(
        "in the order [{}{rest}]",
        keys[..keys.len().min(MOST)].join(", ")
    )
}

/// Pairs the entries by their keys. If both lists are sorted, so is the result, provided that the
/// keys which only one has sort as numbers or as text do.
fn merge<'e, 'a>(entries: &'e [Vec<Entry<'a>>; 2]) -> Vec<[Option<&'e Entry<'a>>; 2]> {
    let [first, second] = entries
        .each_ref()
        .map(|all| FxHashMap::from_iter(all.iter().map(|it| (&it.name, it))));
    let rank = |entry: &'e Entry<'a>| (entry.name.parse::<i128>().ok(), &entry.name);
    let (mut merged, mut others) = (Vec::new(), entries[1].iter().peekable());
    for entry in &entries[0] {
        let partner = second.get(&entry.name).copied();
        while let Some(other) = others.next_if(|it| {
            let is_added = !first.contains_key(&it.name);
            is_added && (partner.is_some() || rank(it) < rank(entry))
        }) {
            merged.push([None, Some(other)]);
        }
        merged.push([Some(entry), partner]);
        if partner.is_some() {
            others.next();
        }
    }
    let added = others.filter(|it| !first.contains_key(&it.name));
    merged.extend(added.map(|it| [None, Some(it)]));
    merged
}

impl Maps {
    /// Adds or removes the `chosen` entries of the first map.
    pub fn rebuild(
        &self,
        draft: &mut Draft<'_>,
        chosen: &[usize],
        is_reordered: bool,
    ) -> Option<()> {
        // Each entry, and whether the result has it.
        let entries = self.entries.iter().enumerate();
        let entries: Vec<_> = entries
            .map(|(index, it)| (it, it[0].is_some() != chosen.contains(&index)))
            .collect();
        let table = match &self.form {
            Form::Table(table) => table,
            Form::Tree(tree) => {
                let kept = entries.into_iter().filter(|(_, is_kept)| *is_kept);
                let items: Option<Vec<_>> = kept.map(|(both, _)| self.item(draft, both)).collect();
                return build_tree(draft, tree, self.handles[0].start, &items?);
            }
        };
        // Where a key belongs only the program's hasher knows. So for a key to be added, the
        // second table is taken, and rid of those that are not wanted.
        let is_taken = is_reordered
            || entries
                .iter()
                .any(|(both, is_kept)| *is_kept && both[0].is_none());
        let (side, handle) = (usize::from(is_taken), self.handles[0].start);
        let old_control = draft.original(side, self.handles[side].start + table.control)?;
        if is_taken {
            let bytes = draft.deep_copy(self.handles[1])?;
            draft.write(handle, bytes);
        }
        let control = Address(draft.word(handle + table.control)?);
        let mask = draft.word(handle + table.bucket_mask)?;
        let mut len = 0;
        for (both, is_kept) in entries {
            len += u64::from(is_kept);
            let Some([key, _]) = both[side] else {
                // The second table has no place for a key that only the first has.
                (!is_kept).then_some(())?;
                continue;
            };
            let depth = old_control - (key - table.key.offset);
            if !is_kept {
                let index = depth.checked_div(table.bucket_size)? - 1;
                for byte in [index, (index.wrapping_sub(GROUP) & mask) + GROUP] {
                    draft.write(control + byte, vec![DELETED]);
                }
            } else if let (true, Some([own, _])) = (is_taken, both[0]) {
                let bucket = AddressRange::sized(own - table.key.offset, table.bucket_size);
                draft.write(control - depth, draft.read(bucket)?);
            }
        }
        draft.write_word(handle + table.len, len);
        Some(())
    }

    /// The bytes of a key and its value: the first map's own, or else a copy of the second's.
    fn item(
        &self,
        draft: &mut Draft<'_>,
        both: &[Option<[Address; 2]>; 2],
    ) -> Option<[Vec<u8>; 2]> {
        let [key, value] = [0, 1].map(|part| {
            let range = AddressRange::sized(both[0].or(both[1])?[part], self.sizes[part]);
            if both[0].is_some() {
                draft.read(range)
            } else {
                draft.deep_copy(range)
            }
        });
        Some([key?, value?])
    }
}

/// Makes the B-tree at `handle` anew, from its items in order.
fn build_tree(
    draft: &mut Draft<'_>,
    tree: &Tree,
    handle: Address,
    items: &[[Vec<u8>; 2]],
) -> Option<()> {
    let height = (0..).find(|&height| items.len() <= capacity(tree, height))?;
    let root = match items {
        [] => Address::NULL,
        _ => build_node(draft, tree, items, height)?,
    };
    draft.write_word(handle + tree.root, root.0);
    draft.write_word(handle + tree.height, height.into());
    draft.write_word(handle + tree.len, items.len() as u64);
    Some(())
}

/// How many items a tree of this height can hold.
fn capacity(tree: &Tree, height: u32) -> usize {
    (tree.node_capacity as usize + 1).saturating_pow(height + 1) - 1
}

fn build_node(
    draft: &mut Draft<'_>,
    tree: &Tree,
    items: &[[Vec<u8>; 2]],
    height: u32,
) -> Option<Address> {
    let here = draft.allocate(tree.edges + 8 * (tree.node_capacity + 1))?;
    let mut own: Vec<_> = items.iter().collect();
    if height > 0 {
        // Each child's share is followed by one item that stays here, but for the last.
        let count = (items.len() + 1)
            .div_ceil(capacity(tree, height - 1) + 1)
            .max(2);
        let edge = |child: usize| child * (items.len() + 1) / count;
        own = (1..count).map(|child| &items[edge(child) - 1]).collect();
        for index in 0..count {
            let share = &items[edge(index)..edge(index + 1) - 1];
            let child = build_node(draft, tree, share, height - 1)?;
            draft.write_word(here + tree.edges + 8 * index as u64, child.0);
            draft.write_word(child + tree.parent, here.0);
            draft.write_u16(child + tree.parent_index, index);
        }
    }
    draft.write_u16(here + tree.node_len, own.len());
    for (part, array) in std::iter::once(tree.keys).chain(tree.values).enumerate() {
        let bytes = own.iter().flat_map(|item| &item[part]);
        draft.write(here + array.offset, bytes.copied().collect());
    }
    Some(here)
}
