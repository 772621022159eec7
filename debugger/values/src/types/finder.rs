//! Finds the parts of a type by their names.

use std::collections::VecDeque;

use reprise_runtimes::stdlib;

use super::Type;
use crate::layout::{Kind, Member, TypeId};

#[derive(Clone, Copy)]
pub(super) struct Finder<'a>(pub Type<'a>);

/// A member of something that itself lies at `start`.
fn nested(member: Member, start: u64) -> Option<Member> {
    let offset = member.offset.checked_add(start)?;
    Some(Member { offset, ..member })
}

impl<'a> Finder<'a> {
    pub fn within(self, member: Member) -> Self {
        Self(self.0.get(member.ty))
    }

    /// The shallowest field of this name.
    pub fn part(self, name: &str) -> Option<Member> {
        const MOST_VISITED: usize = 64;
        let mut pending = VecDeque::from([(0, self.0)]);
        for _ in 0..MOST_VISITED {
            let (start, ty) = pending.pop_front()?;
            for field in ty.fields() {
                let member = nested(field.member, start)?;
                if field.name == name {
                    return Some(member);
                }
                // What a container holds may have fields of any name.
                let inner = ty.get(field.member.ty);
                let is_library =
                    stdlib::is_item(&inner.name) || inner.name.starts_with(stdlib::HASH_TABLES);
                if is_library && (name == "value" || !inner.name.starts_with(stdlib::UNSAFE_CELL)) {
                    pending.push_back((member.offset, inner));
                }
            }
        }
        None
    }

    /// The field that these names lead to, each directly inside the last.
    pub fn path(self, names: &[&str]) -> Option<Member> {
        let (mut ty, mut found) = (self.0, None::<Member>);
        for name in names {
            let field = ty.fields().iter().find(|field| field.name == *name)?;
            let start = found.map_or(0, |outer| outer.offset);
            found = Some(nested(field.member, start)?);
            ty = ty.get(field.member.ty);
        }
        found
    }

    /// What is left of `member` without the structs of one field around it.
    pub fn inner(self, mut member: Member) -> Member {
        const MOST_WRAPPERS: usize = 4;
        for _ in 0..MOST_WRAPPERS {
            if let [only] = self.0.get(member.ty).fields() {
                member.ty = only.member.ty;
            }
        }
        member
    }

    /// The content of an `Option`.
    pub fn some(self, option: Member) -> Option<Member> {
        let Kind::Enum(choice) = self.0.get(option.ty).kind() else {
            return None;
        };
        let mut variants = choice.variants.iter();
        let content = variants.find_map(|(_, variant)| variant.fields.first())?;
        nested(content.member, option.offset)
    }

    pub fn target(self, pointer: Member) -> Option<TypeId> {
        match self.0.get(self.inner(pointer).ty).kind() {
            Kind::Pointer(pointer) => Some(pointer.target),
            _ => None,
        }
    }

    pub fn pointee(self, pointer: Member) -> Option<Finder<'a>> {
        Some(Self(self.0.get(self.target(pointer)?)))
    }
}
