//! The table of commands, which also drives `help` and completion.

use anyhow::{Result, bail, ensure};
use reprise_debugger::Direction::{Backward, Forward};
use reprise_debugger::Motion;

use super::Repl;

pub const MOVE: &str = "Move";
const JUMP: &str = "Jump";
const STOP: &str = "Stop";
const LOOK: &str = "Look";
const ASK: &str = "Ask of the whole run";
const WHAT_IF: &str = "What if";
const OTHER: &str = "Other";

pub struct Command {
    pub group: &'static str,
    /// The name, then the short forms.
    pub names: &'static [&'static str],
    /// How its arguments are written.
    pub arguments: &'static str,
    /// One line, then perhaps more for `help COMMAND`.
    pub help: &'static str,
    action: fn(&mut Repl, &str) -> Result<()>,
}

impl Command {
    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    pub fn run(&self, repl: &mut Repl, arguments: &str) -> Result<()> {
        let name = self.name();
        let is_required = !self.arguments.is_empty() && !self.arguments.ends_with(']')
            || self.arguments.starts_with(char::is_uppercase);
        ensure!(
            !self.arguments.is_empty() || arguments.is_empty(),
            "`{name}` takes no arguments"
        );
        ensure!(
            !is_required || !arguments.is_empty(),
            "`{name}` needs more: {name} {}\nhelp: `help {name}` has examples",
            self.arguments
        );
        (self.action)(repl, arguments)
    }
}

/// The command that a word names, by a short form or by any start of its name that is unique.
pub fn find(word: &str) -> Result<&'static Command> {
    if let Some(exact) = ALL.iter().find(|command| command.names.contains(&word)) {
        return Ok(exact);
    }
    let begun: Vec<_> = (ALL
        .iter()
        .filter(|command| command.name().starts_with(word)))
    .collect();
    match begun[..] {
        [only] => Ok(only),
        [] => {
            let distance = |command: &&Command| strsim::osa_distance(word, command.name());
            match ALL
                .iter()
                .filter(|it| distance(it) <= word.len() / 3)
                .min_by_key(distance)
            {
                Some(near) => bail!("no command `{word}`\nhelp: did you mean `{}`?", near.name()),
                None => bail!("no command `{word}`\nhelp: `help` lists them"),
            }
        }
        _ => {
            let names: Vec<_> = begun.iter().map(|command| command.name()).collect();
            bail!(
                "`{word}` is ambiguous\nhelp: write `{}`",
                names.join("` or `")
            )
        }
    }
}

macro_rules! commands {
    ($($group:ident { $($names:tt $arguments:literal $help:literal => $action:expr;)* })*) => {
        pub const ALL: &[Command] = &[$($(Command {
            group: $group,
            names: &$names,
            arguments: $arguments,
            help: $help,
            action: $action,
        },)*)*];
    };
}

commands! {
    MOVE {
        ["continue", "c"] "[COUNT]" "Run to the next breakpoint, or to the end"
            => |repl, count| repl.travel(Motion::Continue, Forward, count);
        ["next", "n"] "[COUNT]" "Go to the next line, over calls\n\
            It follows the selected thread and frame, and passes breakpoints on the way."
            => |repl, count| repl.travel(Motion::Next, Forward, count);
        ["step", "s"] "[COUNT]" "Go to the next line of your own code, into calls\n\
            It passes through libraries, and so enters your closure in an iterator chain."
            => |repl, count| repl.travel(Motion::Step, Forward, count);
        ["finish", "fin"] "[COUNT]" "Run until the selected frame returns"
            => |repl, count| repl.travel(Motion::Finish, Forward, count);
        ["until", "u"] "[COUNT|LOCATION]" "Go to a later line, and so out of a loop; or to a location\n\
            Examples:\n  until\n  until bank.rs:42"
            => |repl, target| repl.until(Forward, target);
        ["stepi", "si"] "[COUNT]" "Run one instruction, of whichever thread runs"
            => |repl, count| repl.travel(Motion::Instruction, Forward, count);
        ["reverse-continue", "rc"] "[COUNT]" "Run back to the previous breakpoint, or to the start"
            => |repl, count| repl.travel(Motion::Continue, Backward, count);
        ["reverse-next", "rn"] "[COUNT]" "Go back a line, over calls\n\
            From the middle of a line, it goes to the start of that line."
            => |repl, count| repl.travel(Motion::Next, Backward, count);
        ["reverse-step", "rs"] "[COUNT]" "Go back a line of your own code, into calls"
            => |repl, count| repl.travel(Motion::Step, Backward, count);
        ["reverse-finish", "rf"] "[COUNT]" "Run back to the call of the selected frame"
            => |repl, count| repl.travel(Motion::Finish, Backward, count);
        ["reverse-until", "ru"] "[COUNT|LOCATION]" "Go back to an earlier line, or to a location"
            => |repl, target| repl.until(Backward, target);
        ["reverse-stepi", "rsi"] "[COUNT]" "Go back one instruction"
            => |repl, count| repl.travel(Motion::Instruction, Backward, count);
    }
    JUMP {
        ["panic"] "[TEST]" "Go to what made the run fail\n\
            That is the panic that nothing caught, and not a join's echo of it; or else the fatal\n\
            signal, the deadlock or the exit. If several tests failed, it lists them.\n\
            Examples:\n  panic\n  panic transfers_keep_the_total\n  panic 2\t(the second of the list)"
            => Repl::panic;
        ["goto"] "MOMENT|MARK" "Go to a moment, or to a mark\n\
            Examples:\n  goto 1.52833.55d0c3a41f20\n  goto before-the-bug"
            => Repl::goto;
        ["start"] "" "Go to the start of the process, before `main`" => Repl::start;
        ["end"] "" "Go to its end" => Repl::end;
        ["hit"] "N" "Go to line N of the last list, such as that of `log`\n\
            Examples:\n  hit 3\n  hit -1\t(the last)"
            => Repl::hit;
        ["mark"] "[NAME]" "Name this moment for `goto`, or list the marks" => Repl::mark;
        ["undo"] "" "Go back to where the last move began" => Repl::undo;
        ["when"] "" "Show this moment" => Repl::when;
    }
    STOP {
        ["break", "b"] "[LOCATION] [if EXPR]" "Make `continue` and `reverse-continue` stop somewhere\n\
            Examples:\n  break src/bank.rs:17\n  break Bank::transfer if amount > 100\n  \
            break 17\t(in the selected frame's file)"
            => Repl::add_breakpoint;
        ["watch"] "EXPR" "Make them stop just before each write that changes a value\n\
            It watches the memory that EXPR names now; on the stack, while the frame lives.\n\
            Example:\n  watch account.balance"
            => Repl::add_watch;
        ["delete", "d"] "[N…]" "Remove these breakpoints, or all" => Repl::delete;
        ["info", "i"] "TOPIC" "List the breakpoints, locals, threads or registers\n\
            Example:\n  info breakpoints"
            => Repl::info;
    }
    LOOK {
        ["print", "p"] "EXPR" "Show a value, as `{:?}` would\n\
            Examples:\n  print order.lines[2].price\n  print names.len() > 3\n  \
            print/x flags\t(in hexadecimal)\n  print/# order\t(as `{:#?}` would)\n  \
            print/s error\t(as `{}` would)"
            => Repl::print;
        ["locals"] "" "Show the variables of the selected frame" => Repl::locals;
        ["backtrace", "bt", "where"] "[all|COUNT]" "Show the stack\n\
            Frames that are not your own are folded, unless you say `all`."
            => Repl::backtrace;
        ["frame", "f"] "[N]" "Select a frame of the backtrace" => Repl::frame;
        ["up"] "[COUNT]" "Select your next frame toward `main`" => Repl::up;
        ["down"] "[COUNT]" "Select your next frame away from it" => Repl::down;
        ["list", "l"] "[LOCATION]" "Show source, as it was when it was recorded\n\
            Again, it goes on; `list -` goes back."
            => Repl::list;
        ["threads"] "" "List the threads that are alive" => Repl::threads;
        ["thread", "t"] "[N]" "Select a thread" => Repl::thread;
        ["locks"] "" "Show who waits for which lock, who has it, and since when"
            => Repl::locks;
        ["tasks"] "[COUNT]" "List tokio's unfinished tasks, with their stacks"
            => Repl::tasks;
        ["processes"] "" "List the processes" => Repl::processes;
        ["process"] "N" "Go to the start of a process, by its number or its id" => Repl::process;
        ["disassemble", "disas"] "[all]" "Show the machine code here, or of the whole function"
            => Repl::disassemble;
        ["registers"] "" "Show the registers of the selected frame" => Repl::registers;
        ["x"] "ADDRESS" "Show memory\n\
            After a slash come a count, a size (b, h, w, g) and a format (x, d, u, c, s, i).\n\
            Examples:\n  x 0x7ffc1000\n  x/4g $rsp\n  x/32b &header\n  x/s $rdi"
            => Repl::examine;
    }
    ASK {
        ["log"] "LOCATION FORMAT [if EXPR]" "Print what a `println!` there would have printed\n\
            Any expression may stand in the braces. `hit N` goes to one of the lines.\n\
            Examples:\n  log src/bank.rs:17 \"{from:?} -> {to:?}: {amount}\"\n  \
            log Bank::transfer \"{self.accounts[0].name}\" if amount > 100\n  \
            log --backtrace Bank::open \"{name}\""
            => Repl::log;
        ["origin"] "EXPR" "Go back to the write that made a value\n\
            Examples:\n  origin account.balance\n  \
            origin --follow total\t(through moves, to where it was computed or read in)"
            => Repl::origin;
        ["history"] "EXPR" "List every value that it has held, and will\n\
            Example:\n  history self.accounts[0].balance"
            => Repl::history;
        ["hits"] "[FILE]" "Show how often each line of a file ran" => Repl::line_counts;
        ["output"] "[TEXT]" "List what the program wrote, or the lines that hold TEXT" => Repl::output;
        ["events"] "[all|TEXT]" "List the system calls, switches and signals near this moment\n\
            Examples:\n  events\n  events openat\t(all that hold this text)"
            => Repl::events;
    }
    WHAT_IF {
        ["set"] "PLACE = EXPR" "Change a value, in a copy that you can run on from here\n\
            The copy never touches the world, and the recording stays as it is.\n\
            Example:\n  set account.balance = 0"
            => Repl::set;
        ["rejoin"] "" "Drop that copy, and return to where it left the recording" => Repl::rejoin;
        ["call"] "EXPR" "Run a function of the program, and undo all that it does\n\
            Examples:\n  call checksum(&block)\n  call order.total()\n  \
            call order\t(its own `Debug`)"
            => Repl::call;
    }
    OTHER {
        ["help", "h", "?"] "[COMMAND]" "List the commands, or explain one" => Repl::help;
        ["quit", "q", "exit"] "" "Leave" => Repl::quit;
    }
}
