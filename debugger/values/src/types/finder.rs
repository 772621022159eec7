//! Finds the parts of a type by their names.

use std::collections::VecDeque;

use reprise_runtimes::stdlib;

use super::Type;
use crate::layout::{Kind, Member, TypeId};

#[derive(Clone, Copy)]
pub(super) struct Finder<'a>(pub Type<'a>);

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
                let offset = field.member.offset.checked_add(start)?;
                if field.name == name {
                    return Some(Member {
                        offset,
                        ..field.member
                    });
                }
                // What a container holds may have fields of any name.
                let inner = ty.get(field.member.ty);
                let is_library =
                    stdlib::is_item(&inner.name) || inner.name.starts_with(stdlib::HASH_TABLES);
                if is_library && (name == "value" || !inner.name.starts_with(stdlib::UNSAFE_CELL)) {
                    pending.push_back((offset, inner));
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
            let offset = field
                .member
                .offset
                .checked_add(found.map_or(0, |outer| outer.offset))?;
            found = Some(Member {
                offset,
                ..field.member
            });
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
        let content = choice
            .variants
            .iter()
            .find_map(|(_, variant)| variant.fields.first())?
            .member;
        Some(Member {
            offset: option.offset.checked_add(content.offset)?,
            ..content
        })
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
