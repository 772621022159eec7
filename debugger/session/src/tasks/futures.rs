//! Reads a future between its polls: its suspended `async` frames, what they wait for, what they own.
//!
//! A future that is awaited is *polled* along with its task. One that is only kept in a variable is
//! not, however far it has got.

use std::ops::ControlFlow;
use std::rc::Rc;

use reprise_abi::Address;
use reprise_expr::{Local, Printed};
use reprise_runtimes::futures::{self as facts, Permits, Role};
use reprise_runtimes::{stdlib, tokio};
use reprise_symbols::names::{AWAITEE, without_generics};
use reprise_values::Style;
use reprise_values::layout::{Kind, Shape, Variant};
use reprise_values::types::Type;
use reprise_values::value::{Context, Object, Value};
use reprise_values::variables::{AwaitPoint, is_future};
use rustc_hash::{FxHashMap, FxHashSet};

use super::functions::OwnedType;
use super::parts::{address_behind, behind, number, part, target, variant};
use super::permits::AcquireLayout;
use super::spans::SpanKey;
use crate::limits;

/// All that was found in the future of one task.
#[derive(Default)]
pub struct Futures {
    /// Callers come before their callees.
    pub frames: Vec<AsyncFrame>,
    /// What the polled futures wait for.
    pub leaves: Vec<(Within, Awaited)>,
    pub resources: Vec<(Within, Resource)>,
    /// Outermost first.
    pub spans: Vec<SpanKey>,
    /// Why some of it could not be read.
    pub gap: Option<&'static str>,
}

/// Where something was found.
#[derive(Clone, Copy)]
pub struct Within {
    /// The innermost frame around it.
    pub frame: Option<usize>,
    pub is_polled: bool,
}

/// A call of `async` code that has begun and not ended.
pub struct AsyncFrame {
    pub within: Within,
    pub point: Rc<AwaitPoint>,
    pub ty: OwnedType,
    pub address: Address,
}

/// What a future without any other inside it waits for.
#[derive(Clone)]
pub enum Awaited {
    Permits {
        of: Permits,
        semaphore: Address,
        wanted: u64,
        layout: AcquireLayout,
    },
    /// The end of the task with this header.
    Task(Address),
    /// A channel is known by the address of its semaphore.
    Message {
        channel: Address,
        senders: u64,
    },
    Reply {
        channel: Address,
    },
    Notice {
        notify: Address,
    },
    Plain(&'static str),
    /// A future of this type.
    Unknown(String),
}

/// What it waited for has come, and it has yet to be polled.
const NEXT_TURN: Awaited = Awaited::Plain("its next turn");

/// Something that others may wait for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Resource {
    /// Of this semaphore.
    Guard(Address),
    /// The `Acquire` at this address, which may have been handed its permits.
    Claim(Address),
    Receiver(Address),
    Sender(Address),
    OneshotSender(Address),
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Async,
    Known(Role),
    /// It may hold one of those.
    Container,
    Irrelevant,
}

/// What is remembered of types from one task to the next.
#[derive(Default)]
pub struct Reader {
    classes: FxHashMap<usize, Class>,
    points: FxHashMap<*const Variant, Option<Rc<AwaitPoint>>>,
    found: Futures,
    /// Each object that has been walked, by its address and its type.
    seen: FxHashSet<(Address, usize)>,
    /// The futures whose code is running, by address and name. Their state is out of date.
    running: Vec<(Address, String)>,
    depth: usize,
}

impl AsyncFrame {
    /// The variables that it has kept.
    pub fn locals(&self, cx: &Context<'_>, style: Style) -> Vec<Local> {
        let (future, mut locals) = (self.ty.at(self.address), Vec::<Local>::new());
        let Some(state) = state_of(cx, future) else {
            return locals;
        };
        self.point.fields(cx, future, state, |cx, _, saved| {
            if saved.is_visible && !saved.is_gone() {
                let mut text = style.text(cx, Value::Object(saved.object));
                text.extend(saved.is_unverified.then_some(" <unverified>"));
                let type_name = saved.object.ty.short_name();
                locals.push(Local {
                    name: saved.name.into(),
                    value: Printed { type_name, text },
                });
            }
        });
        locals
    }
}

impl Futures {
    /// A frame and its callers, innermost first.
    pub fn stack(&self, frame: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(frame, |&it| self.frames[it].within.frame)
    }

    /// Those of them that are the user's.
    pub fn users_stack(&self, frame: Option<usize>) -> impl Iterator<Item = usize> {
        (self.stack(frame)).filter(|&it| self.frames[it].point.place.is_user)
    }
}

pub fn state_of<'a>(cx: &Context<'_>, object: Object<'a>) -> Option<&'a Variant> {
    match object.ty.kind() {
        Kind::Enum(choice) => object.variant(cx, choice).ok(),
        _ => None,
    }
}

impl Reader {
    /// Reads what a task polls, apart from the futures that are `running`.
    pub fn read<'a>(
        &mut self,
        cx: &Context<'a>,
        roots: impl IntoIterator<Item = Object<'a>>,
        running: Vec<(Address, String)>,
    ) -> Futures {
        let within = Within {
            frame: None,
            is_polled: true,
        };
        self.running = running;
        for root in roots {
            self.walk(cx, root, within);
        }
        self.seen.clear();
        std::mem::take(&mut self.found)
    }

    /// Where a future of `async` code waits, if it does.
    pub fn point(&mut self, cx: &Context<'_>, future: Object<'_>) -> Option<Rc<AwaitPoint>> {
        let state = state_of(cx, future)?;
        let find = || AwaitPoint::new(cx.program, future.ty, state).map(Rc::new);
        self.points.entry(state).or_insert_with(find).clone()
    }

    fn class(&mut self, ty: Type<'_>) -> Class {
        if let Some(&class) = self.classes.get(&ty.identity()) {
            return class;
        }
        // A type that holds itself has to be looked into.
        self.classes.insert(ty.identity(), Class::Container);
        let mut matters = |id| self.class(ty.get(id)) != Class::Irrelevant;
        let class = match facts::role(without_generics(&ty.name)) {
            Some(Role::Opaque) => Class::Irrelevant,
            Some(role) => Class::Known(role),
            None if is_future(ty) => Class::Async,
            None => {
                let is_container = match (ty.kind(), ty.shape()) {
                    (Kind::Dyn, _) => facts::is_polled_object(&ty.name),
                    (Kind::Pointer(pointer), _) => {
                        let is_object = matches!(ty.get(pointer.target).kind(), Kind::Dyn);
                        (is_object || is_box(ty) || is_borrow(ty)) && matters(pointer.target)
                    }
                    (&Kind::Array { element, .. } | &Kind::Slice(element), _) => matters(element),
                    // What is shared belongs to no one task.
                    (_, Shape::Owner { .. } | Shape::Weak(_)) => false,
                    (_, Shape::Vec(buffer) | Shape::VecDeque { buffer, .. }) => {
                        matters(buffer.element)
                    }
                    (_, Shape::HashTable(table)) => table.value.is_some_and(|it| matters(it.ty)),
                    (Kind::Struct(only), _) => only.fields.iter().any(|it| matters(it.member.ty)),
                    (Kind::Enum(choice), _) => (choice.variants.iter())
                        .flat_map(|(_, it)| &it.fields)
                        .any(|it| matters(it.member.ty)),
                    _ => false,
                };
                match is_container {
                    true => Class::Container,
                    false => Class::Irrelevant,
                }
            }
        };
        self.classes.insert(ty.identity(), class);
        class
    }

    /// Returns whether it is accounted for: it is known what it waits for, or that it does not wait.
    fn walk<'a>(&mut self, cx: &Context<'a>, object: Object<'a>, within: Within) -> bool {
        let class = self.class(object.ty);
        let Some(address) = object.at.address().filter(|_| class != Class::Irrelevant) else {
            return false;
        };
        if !self.seen.insert((address, object.ty.identity())) {
            return true;
        }
        if self.seen.len() > limits::FUTURE_PARTS || self.depth > limits::FUTURE_DEPTH {
            self.found.gap = Some("it is too large");
            return false;
        }
        self.depth += 1;
        let is_accounted = match class {
            Class::Async => self.walk_async(cx, object, address, within),
            Class::Known(role) => self.walk_known(cx, object, role, within).is_some(),
            _ => self.walk_container(cx, object, within),
        };
        self.depth -= 1;
        is_accounted
    }

    /// Walks something that is surely a future.
    fn walk_awaited<'a>(&mut self, cx: &Context<'a>, object: Object<'a>, within: Within) {
        if !self.walk(cx, object, within) && within.is_polled {
            let name = without_generics(&object.ty.short_name()).to_owned();
            self.found.leaves.push((within, Awaited::Unknown(name)));
        }
    }

    fn walk_async<'a>(
        &mut self,
        cx: &Context<'a>,
        future: Object<'a>,
        address: Address,
        within: Within,
    ) -> bool {
        let is_it = |(at, name): &(Address, String)| *at == address && *name == future.ty.name;
        let Some(state) = state_of(cx, future).filter(|_| !self.running.iter().any(is_it)) else {
            return true;
        };
        let held = |within| Within {
            is_polled: false,
            ..within
        };
        let Some(point) = self.point(cx, future) else {
            // One that has not begun has all that it captured, and one that is over has nothing.
            for field in &state.fields {
                self.walk(cx, future.field(cx, field), held(within));
            }
            return true;
        };
        let inner = Within {
            frame: Some(self.found.frames.len()),
            ..within
        };
        self.found.frames.push(AsyncFrame {
            within,
            point: point.clone(),
            ty: OwnedType::new(future.ty),
            address,
        });
        match (facts::awaited_by(&future.ty.name), state.field(AWAITEE)) {
            _ if !within.is_polled => {}
            (Some(awaited), _) => self.found.leaves.push((inner, Awaited::Plain(awaited))),
            (_, Some(awaitee)) => self.walk_awaited(cx, future.field(cx, awaitee), inner),
            _ => self.found.leaves.push((inner, Awaited::Plain("a future"))),
        }
        let mut owned = Vec::new();
        point.fields(cx, future, state, |_, field, saved| {
            owned.extend((!saved.is_gone()).then_some(field));
        });
        for field in owned {
            self.walk(cx, future.field(cx, field), held(inner));
        }
        true
    }

    fn walk_container<'a>(&mut self, cx: &Context<'a>, object: Object<'a>, within: Within) -> bool {
        let fields = match (object.ty.kind(), object.ty.shape()) {
            (Kind::Pointer(_), _) => {
                let target = object.pointee(cx);
                let target = target.filter(|_| within.is_polled || is_box(object.ty));
                return target.is_some_and(|it| self.walk(cx, it, within));
            }
            (Kind::Dyn, _) => {
                let concrete = object.concrete(cx);
                if concrete.is_err() && within.is_polled {
                    self.found.gap = Some("the type behind a `dyn Future` is not known");
                }
                return concrete.is_ok_and(|it| self.walk(cx, it, within));
            }
            (Kind::Array { .. } | Kind::Slice(_), _)
            | (_, Shape::Vec(_) | Shape::VecDeque { .. } | Shape::HashTable(_)) => {
                return self.walk_elements(cx, object, within);
            }
            (Kind::Enum(_), _) => match state_of(cx, object) {
                Some(state) if facts::FINISHED.contains(&&*state.name) => return true,
                state => state.map_or(&[][..], |it| &it.fields),
            },
            _ => object.ty.fields(),
        };
        let [branches, mask] = facts::SELECT_FIELDS.map(|it| object.named(cx, it));
        if let Some((branches, mask)) = branches.zip(mask)
            && let Some((branches, mask)) = target(cx, branches).zip(target(cx, mask))
        {
            let mask = cx.number(mask.at, mask.ty.size.min(8) as u8).unwrap_or(0);
            for (index, field) in branches.ty.fields().iter().enumerate() {
                let is_polled = within.is_polled && mask >> index.min(64) & 1 == 0;
                let within = Within {
                    is_polled,
                    ..within
                };
                self.walk_awaited(cx, branches.field(cx, field), within);
            }
            return true;
        }
        // The combinators keep their futures in tuples.
        let are_futures = object.ty.name.starts_with('(');
        let mut is_accounted = are_futures;
        for inner in fields.iter().map(|it| object.field(cx, it)) {
            match are_futures {
                true => self.walk_awaited(cx, inner, within),
                false => is_accounted |= self.walk(cx, inner, within),
            }
        }
        is_accounted
    }

    fn walk_elements<'a>(&mut self, cx: &Context<'a>, object: Object<'a>, within: Within) -> bool {
        let mut visit = |element| {
            self.walk_awaited(cx, element, within);
            match self.seen.len() > limits::FUTURE_PARTS {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        };
        match object.decode(cx) {
            Ok(Value::List(list)) if list.element.size > 0 && list.check(cx).is_ok() => {
                let _ = (0..list.len).try_for_each(|index| visit(list.element(index)));
                list.len > 0
            }
            Ok(Value::Collection(map)) => {
                let walked = map.walk_stored(cx, &mut |(key, value)| visit(value.unwrap_or(key)));
                walked.is_ok() && map.len > 0
            }
            _ => false,
        }
    }

    /// Walks the futures of a linked list, given the fields of a node for its own and for the next.
    fn walk_list<'a>(
        &mut self,
        cx: &Context<'a>,
        first: Object<'a>,
        [own, next]: [&str; 2],
        within: Within,
    ) -> Option<()> {
        let nodes = std::iter::successors(Some(first), |&node| behind(cx, node, next));
        for node in nodes.take(limits::FUTURE_PARTS) {
            self.walk_awaited(cx, node.named(cx, own)?, within);
        }
        Some(())
    }

    /// `None` unless it is polled and has left a waker, or holds futures.
    fn walk_known<'a>(
        &mut self,
        cx: &Context<'a>,
        object: Object<'a>,
        role: Role,
        within: Within,
    ) -> Option<()> {
        let mut own = |resource| self.found.resources.push((within, resource));
        let awaited = match role {
            Role::Acquire => {
                own(Resource::Claim(object.at.address()?));
                number(cx, object, "queued").filter(|&it| it == 1)?;
                let asker = within.frame.map(|it| self.found.frames[it].ty.get());
                match number(cx, object, "state")? {
                    0 => NEXT_TURN,
                    _ => Awaited::Permits {
                        of: Permits::of(asker.as_ref().map_or("", |it| &it.name)),
                        semaphore: address_behind(cx, object, "semaphore")?,
                        wanted: number(cx, object, "num_permits")?,
                        layout: AcquireLayout::of(cx, object)?,
                    },
                }
            }
            Role::Guard => {
                own(Resource::Guard(guarded_semaphore(cx, object)?));
                return None;
            }
            Role::Sender => {
                own(Resource::Sender(channel_of(cx, object)?.1));
                return None;
            }
            Role::OneshotSender => {
                own(Resource::OneshotSender(address_behind(
                    cx, object, "inner",
                )?));
                return None;
            }
            Role::Receiver => {
                let (shared, channel) = channel_of(cx, object)?;
                own(Resource::Receiver(channel));
                let waker = part(cx, part(cx, shared, "rx_waker")?, "waker")?;
                variant(cx, waker).filter(|&it| it == "Some")?;
                let senders = number(cx, shared, "tx_count")?;
                Awaited::Message { channel, senders }
            }
            Role::OneshotReceiver => {
                let shared = behind(cx, object, "inner")?;
                number(cx, shared, "state").filter(|&it| tokio::is_oneshot_awaited(it))?;
                let channel = shared.at.address()?;
                Awaited::Reply { channel }
            }
            Role::Join => {
                let header = behind(cx, object, "raw")?;
                let state = number(cx, header, "state").filter(|it| it & tokio::JOIN_WAKER != 0)?;
                match state & tokio::EXECUTOR.over {
                    0 => Awaited::Task(header.at.address()?),
                    _ => NEXT_TURN,
                }
            }
            Role::JoinSet => {
                let first = behind(cx, part(cx, behind(cx, object, "lists")?, "idle")?, "head");
                return self.walk_list(cx, first?, ["value", "next"], within);
            }
            Role::Shared => {
                let future = part(cx, behind(cx, object, "inner")?, "future_or_output")?;
                return (within.is_polled && self.walk(cx, future, within)).then_some(());
            }
            Role::Notified => {
                variant(cx, object.named(cx, "state")?).filter(|&it| it == "Waiting")?;
                number(cx, object, "notification").filter(|&it| it == 0)?;
                let notify = behind(cx, object, "notify")?;
                let notify = notify.named(cx, "data").unwrap_or(notify).at.address()?;
                Awaited::Notice { notify }
            }
            Role::Unordered => {
                let first = behind(cx, object, "head_all")?;
                return self.walk_list(cx, first, ["future", "next_all"], within);
            }
            Role::Instrumented => {
                let span = SpanKey::of(cx, object).filter(|_| within.is_polled);
                self.found.spans.extend(span);
                return self
                    .walk(cx, object.named(cx, "inner")?, within)
                    .then_some(());
            }
            Role::Plain(awaited) => Awaited::Plain(awaited),
            Role::Opaque => return None,
        };
        within
            .is_polled
            .then(|| self.found.leaves.push((within, awaited)))
    }
}

fn is_box(pointer: Type<'_>) -> bool {
    pointer.name.starts_with(stdlib::BOX)
}

fn is_borrow(pointer: Type<'_>) -> bool {
    pointer.name.starts_with("&mut ")
}

fn guarded_semaphore(cx: &Context<'_>, guard: Object<'_>) -> Option<Address> {
    let mut pointers = facts::GUARD_FIELDS.into_iter();
    let lock = target(cx, pointers.find_map(|it| guard.named(cx, it))?)?;
    let parts = facts::SEMAPHORE_FIELDS.map(|it| part(cx, lock, it));
    let mut candidates = [lock].into_iter().chain(parts.into_iter().flatten());
    candidates
        .find(|it| it.ty.name == facts::SEMAPHORE)?
        .at
        .address()
}

/// What the ends of an mpsc channel share, and the address of its semaphore.
fn channel_of<'a>(cx: &Context<'_>, end: Object<'a>) -> Option<(Object<'a>, Address)> {
    let shared = behind(cx, end, "inner")?;
    let outer = part(cx, shared, "semaphore")?;
    let semaphore = outer.named(cx, "semaphore").unwrap_or(outer);
    Some((shared, semaphore.at.address()?))
}
