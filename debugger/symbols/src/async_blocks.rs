//! Finds the `async` blocks that are written in a function. Their code is in functions of their own.

use rustc_hash::FxHashSet;

use crate::dwarf::{Entry, Point};
use crate::module::AsyncBlock;
use crate::names::without_generics;
use crate::points::Lines;
use crate::{Frame, LinePoint, Module, Program};

impl Program {
    /// The user's points in all copies of the `async` blocks that are directly in `frame`'s function.
    pub fn async_block_points(&self, frame: &Frame) -> Vec<LinePoint> {
        let find = || {
            let (image, unit, function) = self.function_holding(frame.lookup_pc)?;
            let (module, dwarf) = (&*image.module, image.module.dwarf());
            let entry = unit.entry(function[frame.scope.index].offset)?;
            let mut path = entry.namespace();
            path.push(without_generics(&entry.name()?).to_owned());

            let mut points = Vec::new();
            let blocks = module.async_blocks.get_or_init(|| list(module));
            for block in blocks.iter().filter(|block| block.parent == path) {
                let unit = dwarf.unit(block.unit)?;
                let host = unit.index().function(unit, block.host)?;
                let is_body = |entry: Entry<'_>| {
                    entry.id() == block.body
                        || entry.reference(gimli::DW_AT_abstract_origin) == Some(block.body)
                };
                let is_inside = |it: &Point| unit.entry(host[it.frame].offset).is_some_and(is_body);
                points.extend(image.points_where(unit, host, Lines::User, is_inside));
            }
            Some(points)
        };
        find().unwrap_or_default()
    }
}

fn list(module: &Module) -> Vec<AsyncBlock> {
    let is_block = |entry: &Entry<'_>| entry.name_starts_with("{async_block#");
    let mut blocks = Vec::new();
    for unit in module.dwarf().units().filter(|unit| unit.has_user_files()) {
        let copies: FxHashSet<_> = unit.index().copies(unit).collect();
        let bodies: FxHashSet<_> = copies.iter().map(|&(_, body)| body).collect();
        let bodies = bodies.into_iter().filter_map(|body| unit.dwarf.entry(body));
        for body in bodies.filter(is_block) {
            let hosts = copies.iter().filter(|(_, other)| *other == body.id());
            blocks.extend(hosts.map(|&(host, id)| AsyncBlock {
                parent: body.namespace(),
                unit: unit.id,
                host,
                body: id,
            }));
        }
    }
    blocks
}
