//! Finds the functions of std, tokio and other libraries in a program, and notices when one is gone.

use reprise_abi::Address;
use reprise_runtimes::Function;
use reprise_symbols::Program;

use crate::Caveat;

/// The entries of a function, sorted. If there are none though the program's other symbols say that
/// there must be, this comes with a caveat.
pub fn entries(program: &Program, function: &Function) -> (Vec<Address>, Option<Caveat>) {
    let entries = program.symbols(function.matches);
    let is_missing = entries.is_empty() && !program.symbols(function.is_implied_by).is_empty();
    let caveat = is_missing.then(|| Caveat::missing(function.runtime, function.name));
    (entries, caveat)
}
