//! What the slicer needs to know of a function: whose it is, and its control flow.

use std::cell::OnceCell;
use std::rc::Rc;

use reprise_abi::{Address, AddressRange};
use reprise_runtimes::{glibc, stdlib};
use reprise_symbols::Program;
use reprise_symbols::elf::Slot;
use reprise_symbols::points::Listing;
use reprise_symbols::program::Image;
use rustc_hash::FxHashMap;

use super::control::ControlFlow;
use super::skipped::{self, Skipped};

/// How a function's instructions are treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ordinary,
    /// It hands out memory. How it chose the address has no bearing on the program's values.
    Allocator,
    /// It schedules threads or tasks. Values pass through it, but its own decisions are not followed.
    Scheduler,
    /// It is a method of `Option` or `Result`, which passes a variant on by making it anew.
    Adapter,
    /// It is the half of `?` that converts and returns the error.
    Residual,
}

/// The part of a function that is known only if it has code of the user's.
pub struct UserCode {
    pub prologue_end: Address,
    pub is_optimised: bool,
}

pub struct Function {
    pub range: AddressRange,
    pub role: Role,
    pub user: Option<UserCode>,
    /// `None` for code that no file holds.
    image: Option<Image>,
    flow: OnceCell<ControlFlow>,
    skipped: OnceCell<FxHashMap<Address, Rc<Skipped>>>,
    comparisons: OnceCell<Vec<Address>>,
}

impl Function {
    /// The one that holds `pc`. All code of unknown extent counts as one function.
    pub fn at(program: &Program, pc: Address, allocator: &[Address]) -> Self {
        let range = program.function_range(pc).unwrap_or_default();
        let image = program.image_at(pc).filter(|_| !range.is_empty());
        let name = image.and_then(|it| it.module.symbol_at(it.linked(pc)));
        let name = name.unwrap_or_default();
        let role = match () {
            _ if allocator.contains(&range.start) || stdlib::is_allocator(&name) => Role::Allocator,
            _ if reprise_runtimes::is_scheduler(&name) => Role::Scheduler,
            _ if stdlib::is_from_residual(&name) => Role::Residual,
            _ if stdlib::is_option_or_result(name.trim_start_matches('<')) => Role::Adapter,
            _ => Role::Ordinary,
        };
        let user = image.and_then(|image| {
            let dwarf = image.module.dwarf();
            let unit = dwarf.unit_at(image.linked(pc))?;
            let function =
                (unit.has_user_files()).then(|| unit.function_at(image.linked(pc)))??;
            function.has_user_code(unit).then(|| UserCode {
                prologue_end: image.loaded(function.prologue_end(unit)),
                is_optimised: unit.is_optimised(),
            })
        });
        Self {
            range,
            // The optimiser may have put the user's code into a library's function.
            role: if user.is_some() && role != Role::Allocator {
                Role::Ordinary
            } else {
                role
            },
            user,
            image: image.cloned(),
            flow: OnceCell::new(),
            skipped: OnceCell::new(),
            comparisons: OnceCell::new(),
        }
    }

    fn listed<T: Default>(&self, read: impl FnOnce(&Image, &Listing<'_>) -> T) -> T {
        self.image.as_ref().map_or_else(T::default, |image| {
            let range = image.linked(self.range.start)..image.linked(self.range.end);
            read(image, &Listing::new(&image.module, &[range]))
        })
    }

    pub fn flow(&self) -> &ControlFlow {
        let find = |image: &Image, listing: &Listing<'_>| ControlFlow::new(listing, image.bias);
        self.flow.get_or_init(|| self.listed(find))
    }

    /// What each of its branches may skip. That is only known of the user's unoptimised code.
    pub fn skipped(&self) -> &FxHashMap<Address, Rc<Skipped>> {
        self.skipped.get_or_init(|| {
            let Some(user) = self.user.as_ref().filter(|it| !it.is_optimised) else {
                return FxHashMap::default();
            };
            let all = self.listed(|image, listing| skipped::find(image, listing, self.flow()));
            // Until then, the slots may not even be mapped.
            let all = all.into_iter().filter(|(pc, _)| *pc >= user.prologue_end);
            all.map(|(pc, skipped)| (pc, Rc::new(skipped))).collect()
        })
    }

    /// Whether the call that returns here is one of `memcmp`.
    pub fn compares_before(&self, return_address: Address) -> bool {
        let find = |image: &Image, listing: &Listing<'_>| {
            let calls = listing.instructions.iter().enumerate().filter(|(at, call)| {
                (call.is_call_near() || call.is_call_near_indirect())
                    && matches!(listing.callee(*at), Some(Slot::Imported(name)) if glibc::COMPARISONS.contains(&&*name))
            });
            calls.map(|(_, it)| image.loaded(it.next_ip())).collect()
        };
        (self.comparisons.get_or_init(|| self.listed(find))).contains(&return_address)
    }

    /// Whether it is code of another file than `other`.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let bias = |it: &Self| it.image.as_ref().map(|image| image.bias);
        bias(self) != bias(other)
    }
}
