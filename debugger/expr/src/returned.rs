//! What a call has returned, read from the state at its return.
//!
//! The type says where rustc puts a result, but for `repr(C)` and for what the optimiser does to a
//! function whose callers it knows. There the machine code must confirm the place, or there is no value.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use reprise_abi::{Address, Gpr, Memory, Registers, VectorState};
use reprise_symbols::points::{Exits, ResultRegisters};
use reprise_symbols::program::Image;
use reprise_symbols::registers::Known;
use reprise_symbols::{Program, Unavailable};
use reprise_values::Style;
use reprise_values::layout::{Kind, TypeId, TypeTable};
use reprise_values::types::Type;
use reprise_values::value::{At, Context, Object, Value};
use reprise_values::variables::future_type;

use crate::Printed;
use crate::call::abi::{Leaf, Passing, c_result, rust_results};
use crate::signature::Signature;

const NO_PLACE: Unavailable = Unavailable::Unknown("place of the result");

/// A function's result, with all its debug info looked up beforehand.
pub struct PreparedResult {
    program: Program,
    image: Image,
    /// `None` if it returns `()`.
    ty: Option<TypeId>,
    /// The places that the type allows. There are none if it is not understood.
    candidates: Vec<Passing>,
    /// Whether the optimiser has changed the signature, and so perhaps dropped some of the result.
    is_changed: bool,
    is_optimised: bool,
    is_async: bool,
    /// The future, if the function is the body of `async` code.
    future: Option<TypeId>,
    exits: Exits,
    /// The place that is confirmed for each return address.
    places: RefCell<BTreeMap<Address, Result<usize, Unavailable>>>,
}

/// What must be kept of the start of a call, to read its result.
#[derive(Clone, Copy, Debug)]
pub struct CallStart {
    /// Where it returns to.
    pub return_address: Address,
    /// `rdi` and `rsi`, if the start was seen.
    pub arguments: Option<[u64; 2]>,
}

/// What one return gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The result or, for `async` code, the output of its future.
    Value(Printed),
    /// The future is not done.
    Pending,
    /// It cannot be told, for this reason.
    Unknown(Unavailable),
}

impl PreparedResult {
    /// For the function that starts at `entry`, if it has debug info. `source` gives a file's text.
    pub fn of(
        program: &Program,
        entry: Address,
        source: impl FnOnce(&Path) -> Option<String>,
    ) -> Option<Self> {
        let image = program.image_at(entry)?;
        let (unit, function) = image.module.dwarf().function_at(image.linked(entry))?;
        let declaration = unit.entry(function.root().offset)?;
        let types = TypeTable::of_module(&image.module);
        let ty = (declaration.ty()).map(|it| Type::new(image, types.of(Some(it.id()))));
        let is_async = function.root().is_coroutine(unit);
        let signature = Signature::read(&declaration, source);
        let is_extern = signature.as_ref().map_or_else(
            // Without the source, a symbol that is not mangled is the only sign.
            || (declaration.inherited(|it| it.text(gimli::DW_AT_linkage_name))).is_none(),
            |signature| signature.is_extern,
        );
        let candidates = match ty {
            _ if !unit.index().has_types && unit.is_rust() => None,
            // Debug info leaves out a result of no size, whatever its type.
            None if signature.is_some_and(|it| it.has_result) => None,
            None => Some(vec![Passing::Scalars(Vec::new())]),
            Some(ty) if !is_async && is_extern => c_result(ty).map(|only| vec![only]),
            Some(ty) => rust_results(ty),
        };
        let future = (is_async.then(|| future_type(image, &declaration)).flatten()).map(|it| it.id);
        let convention = declaration.inherited(|it| it.value(gimli::DW_AT_calling_convention));
        let no_call = gimli::AttributeValue::CallingConvention(gimli::DW_CC_nocall);
        // GCC marks a changed copy only in its symbol, as in `f.isra.0`.
        let symbol = || image.module.symbol_at(function.entry).unwrap_or_default();
        Some(Self {
            program: program.clone(),
            image: image.clone(),
            ty: ty.map(|ty| ty.id),
            candidates: candidates.unwrap_or_default(),
            is_changed: convention == Some(no_call) || !unit.is_rust() && symbol().contains('.'),
            is_optimised: unit.is_optimised(),
            is_async,
            future,
            exits: program.exits(entry)?,
            places: RefCell::default(),
        })
    }

    /// The ways out of the function.
    pub fn exits(&self) -> &Exits {
        &self.exits
    }

    /// Whether it is the body of `async` code, and so returns once for each poll.
    pub fn is_async(&self) -> bool {
        self.is_async
    }

    /// Whether the result is read from vector registers.
    pub fn needs_vectors(&self, start: &CallStart) -> bool {
        matches!(self.place(start), Ok(Passing::Scalars(all)) if all.iter().any(|it| it.is_float))
    }

    /// Whether it may take the arguments of the call to find the result.
    pub fn needs_arguments(&self) -> bool {
        self.is_async() || self.candidates.contains(&Passing::Indirect)
    }

    /// The address of the future that a call polls. The pointer to a large result comes before it.
    pub fn future(&self, start: &CallStart) -> Option<Address> {
        let place = match &self.candidates[..] {
            [only] => only,
            _ => self.place(start).ok()?,
        };
        let index = usize::from(*place == Passing::Indirect);
        start
            .arguments
            .filter(|_| self.is_async)
            .map(|it| Address(it[index]))
    }

    /// Whether a call that is about to begin polls a future which has been polled before.
    pub fn is_resumed(&self, start: &CallStart, memory: &dyn Memory) -> bool {
        let is_resumed = || {
            let future = Object::new(self.get(self.future?), At::Memory(self.future(start)?));
            let Kind::Enum(states) = future.ty.kind() else {
                return None;
            };
            let cx = Context::new(&self.program, Known::NONE, memory);
            Some(future.variant(&cx, states).ok()?.name != "Unresumed")
        };
        is_resumed().unwrap_or(false)
    }

    /// The result, given the state at the function's `ret` or just after it.
    pub fn read(&self, start: &CallStart, cx: &Context<'_>, style: Style) -> Outcome {
        let Known {
            values: registers,
            vectors,
            ..
        } = cx.machine.registers;
        let mut bytes = [0; 32];
        let mut read = || {
            let at = match self.place(start)? {
                Passing::Scalars(leaves) => {
                    gather(leaves, registers, vectors, &mut bytes).ok_or(NO_PLACE)?;
                    At::Bytes(&bytes)
                }
                Passing::Indirect => At::Memory(self.pointer(start, registers)?),
            };
            let Some(ty) = self.ty else {
                let (type_name, text) = ("()".into(), "()".into());
                return Ok(Outcome::Value(Printed { type_name, text }));
            };
            let mut object = Object::new(self.get(ty), at);
            if let (true, Kind::Enum(poll)) = (self.is_async(), object.ty.kind()) {
                match &object.variant(cx, poll)?.fields[..] {
                    [output] => object = object.member(output.member),
                    _ => return Ok(Outcome::Pending),
                }
            }
            Ok(Outcome::Value(Printed::new(
                cx,
                Value::Object(object),
                style,
                false,
            )))
        };
        read().unwrap_or_else(Outcome::Unknown)
    }

    fn get(&self, ty: TypeId) -> Type<'_> {
        Type::new(&self.image, ty)
    }

    /// Where a large result is: at the first argument. Only unoptimised code gives that back in `rax`.
    fn pointer(&self, start: &CallStart, registers: &Registers) -> Result<Address, Unavailable> {
        const LARGEST_STACK: u64 = 1 << 30;
        let pointer = match start.arguments {
            Some([first, _]) => Address(first),
            None if !self.is_optimised => Address(registers[Gpr::Rax]),
            None => return Err(NO_PLACE),
        };
        // The optimiser drops an argument that is always the same static.
        let is_in_caller = pointer.0.wrapping_sub(registers.sp().0) < LARGEST_STACK;
        (!self.is_changed || is_in_caller)
            .then_some(pointer)
            .ok_or(NO_PLACE)
    }

    fn place(&self, start: &CallStart) -> Result<&Passing, Unavailable> {
        let mut places = self.places.borrow_mut();
        let choose = || self.choose(self.program.read_after_call(start.return_address));
        let index = *places.entry(start.return_address).or_insert_with(choose);
        Ok(&self.candidates[index?])
    }

    /// Which candidate the code bears out, given the registers that the caller reads.
    fn choose(&self, read: ResultRegisters) -> Result<usize, Unavailable> {
        let all: Vec<_> = self.candidates.iter().map(registers_of).collect();
        let index = match all[..] {
            [] => return Err(Unavailable::Unknown("type of the result")),
            [only] if only.is_empty() => return Ok(0),
            [first, second] => {
                // A result in memory may have its address in `rax`.
                let left = match second.is_empty() {
                    true => self.exits.left - ResultRegisters::holding(1, 0),
                    false => self.exits.left,
                };
                let shows = |own: ResultRegisters| !((read | left) & own).is_empty();
                match (shows(first - second), shows(second - first)) {
                    (true, false) => 0,
                    (false, true) => 1,
                    _ if self.is_changed => return Err(Unavailable::OptimizedOut),
                    _ => return Err(NO_PLACE),
                }
            }
            _ => 0,
        };
        // A part that no caller reads may be gone, and then the others move up.
        if self.is_changed && !(all[index] - read).is_empty() {
            return Err(Unavailable::OptimizedOut);
        }
        Ok(index)
    }
}

fn registers_of(passing: &Passing) -> ResultRegisters {
    let Passing::Scalars(leaves) = passing else {
        return ResultRegisters::NONE;
    };
    let floats = leaves.iter().filter(|leaf| leaf.is_float).count();
    ResultRegisters::holding(leaves.len() - floats, floats)
}

/// Puts a value together from the registers that it was returned in.
pub(crate) fn gather(
    leaves: &[Leaf],
    registers: &Registers,
    vectors: Option<&VectorState>,
    bytes: &mut [u8],
) -> Option<()> {
    let integers = ResultRegisters::INTEGERS.into_iter();
    let mut words = integers.map(|register| u128::from(registers[register]).to_le_bytes());
    let mut floats = (0..2).filter_map(|index| vectors?.xmm(index));
    for leaf in leaves {
        let mut source = if leaf.is_float {
            floats.next()
        } else {
            words.next()
        }?;
        source[0] &= if leaf.is_bit { 1 } else { u8::MAX };
        let size = leaf.size as usize;
        (bytes.get_mut(leaf.offset as usize..)?.get_mut(..size)?)
            .copy_from_slice(source.get(..size)?);
    }
    Some(())
}
