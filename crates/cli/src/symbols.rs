//! The debug info of a trace's binaries.

use std::rc::Rc;

use anyhow::Result;
use reprise_debuginfo::{Module, Program};
use reprise_trace::{FileKind, Mapped, Trace};

/// The program that these mappings make up.
pub fn program(trace: &Trace, mappings: &[Mapped]) -> Result<Program> {
    let mut modules = Vec::new();
    for mapped in mappings {
        let path = &trace.file(mapped.file)?.path;
        let Ok(mut module) = Module::parse(path, trace.contents(mapped.file)?) else {
            continue;
        };
        module.load_debug_files(|path| trace.contents(trace.find(FileKind::DebugInfo, path)?).ok());
        let bias = module.code_bias(mapped.range.start, mapped.offset);
        modules.extend(bias.map(|bias| (Rc::new(module), bias)));
    }
    Ok(Program::new(modules))
}
