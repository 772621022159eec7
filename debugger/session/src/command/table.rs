//! The commands as they are typed: their names, their help, and how their arguments are read.

use reprise_expr::Expression;
use reprise_values::Style;

use super::Command::{self, *};
use super::arguments::{self, given, list, step, unquoted, until};
use super::syntax::{count, number, split_command};
use crate::Direction::{Backward, Forward};
use crate::error::refuse;
use crate::{Motion, Result, Session};

/// How one command is typed.
#[derive(Debug)]
pub struct Spec {
    /// The heading under which `help` lists it.
    pub group: &'static str,
    /// The name, then the short forms.
    pub names: &'static [&'static str],
    /// How its arguments are written.
    pub arguments: &'static str,
    /// One line, then perhaps more for `help COMMAND`. A tab sets a remark apart from its example.
    pub help: &'static str,
    parse: fn(&Session, &str) -> Result<Command>,
}

impl Spec {
    /// Its full name.
    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    /// The command that a word names, by a short form or by any start of its name that is unique.
    pub fn find(word: &str) -> Result<&'static Self> {
        let exact = SPECS.iter().find(|spec| spec.names.contains(&word));
        let begun: Vec<_> = SPECS
            .iter()
            .filter(|it| it.name().starts_with(word))
            .collect();
        // `cal` is `call`, though it also begins `calls`.
        let is_stem = |stem: &&&Self| begun.iter().all(|it| it.name().starts_with(stem.name()));
        let exact = exact.or(begun.iter().find(is_stem).copied());
        let distance = |spec: &&Self| strsim::osa_distance(word, spec.name());
        let near = SPECS.iter().filter(|it| distance(it) <= word.len() / 3);
        match (exact, &begun[..], near.min_by_key(distance)) {
            (Some(found), ..) | (_, &[found], _) => Ok(found),
            (_, [], Some(near)) => {
                refuse!("no command `{word}`\nhelp: did you mean `{}`?", near.name())
            }
            (_, [], None) => refuse!("no command `{word}`\nhelp: `help` lists them"),
            _ => {
                let names: Vec<_> = begun.iter().map(|spec| spec.name()).collect();
                refuse!(
                    "`{word}` is ambiguous\nhelp: write `{}`",
                    names.join("` or `")
                )
            }
        }
    }
}

impl Session {
    /// Reads a line as the prompt does. Some arguments, such as a bare line number, depend on where
    /// the session stands.
    pub fn parse(&self, line: &str) -> Result<Command> {
        let (word, text) = split_command(line);
        let spec = Spec::find(word)?;
        let (name, usage) = (spec.name(), spec.arguments);
        let needs_text =
            !usage.is_empty() && !usage.ends_with(']') || usage.starts_with(char::is_uppercase);
        if usage.is_empty() && !text.is_empty() {
            refuse!("`{name}` takes no arguments");
        }
        if needs_text && text.is_empty() {
            refuse!("`{name}` needs more: {name} {usage}\nhelp: `help {name}` has examples");
        }
        (spec.parse)(self, text)
    }

    /// The command in a line that may also be an expression, as in an editor's console. A variable
    /// such as `n` or `end` hides the command of its name, unless a colon comes first.
    pub fn command_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        if let Some(line) = text.strip_prefix(':').filter(|it| !it.starts_with(':')) {
            return Some(line);
        }
        let (word, _) = split_command(text);
        SPECS.iter().find(|spec| spec.names.contains(&word))?;
        let locals = self.locals(Style::BRIEF).unwrap_or_default();
        let is_hidden =
            locals.iter().any(|local| local.name == word) && text.parse::<Expression>().is_ok();
        (!is_hidden).then_some(text)
    }
}

macro_rules! commands {
    ($($group:literal { $($names:tt $arguments:literal $help:literal => $parse:expr;)* })*) => {
        /// Every command, in the order of `help`.
        pub const SPECS: &[Spec] = &[$($(Spec {
            group: $group,
            names: &$names,
            arguments: $arguments,
            help: $help,
            parse: $parse,
        },)*)*];
    };
}

commands! {
    "Move" {
        ["continue", "c"] "[COUNT]" "Run to the next breakpoint, or to the end"
            => |_, text| Ok(Travel(Motion::Continue, Forward, count(text)?));
        ["next", "n"] "[COUNT]" "Go to the next line, over calls\n\
            It follows the selected thread and frame, and passes breakpoints on the way."
            => |_, text| Ok(Travel(Motion::Next, Forward, count(text)?));
        ["step", "s"] "[--deps] [COUNT]" "Go to the next line of your own code, into calls\n\
            It passes through libraries, and so enters your closure in an iterator chain.\n\
            Examples:\n  step 3\n  step --deps\t(into the crates that you depend on, too)"
            => |_, text| step(Forward, text);
        ["finish", "fin"] "[COUNT]" "Run until the selected frame returns, and show its result"
            => |_, text| Ok(Travel(Motion::Finish, Forward, count(text)?));
        ["until", "u"] "[COUNT|LOCATION]" "Go to a later line, and so out of a loop; or to a location\n\
            Examples:\n  until\n  until bank.rs:42"
            => |_, text| until(Forward, text);
        ["stepi", "si"] "[COUNT]" "Run one instruction, of whichever thread runs"
            => |_, text| Ok(Travel(Motion::Instruction, Forward, count(text)?));
        ["reverse-continue", "rc"] "[COUNT]" "Run back to the previous breakpoint, or to the start"
            => |_, text| Ok(Travel(Motion::Continue, Backward, count(text)?));
        ["reverse-next", "rn"] "[COUNT]" "Go back a line, over calls\n\
            From the middle of a line, it goes to the start of that line."
            => |_, text| Ok(Travel(Motion::Next, Backward, count(text)?));
        ["reverse-step", "rs"] "[--deps] [COUNT]" "Go back a line of your own code, into calls"
            => |_, text| step(Backward, text);
        ["reverse-finish", "rf"] "[COUNT]" "Run back to the call of the selected frame"
            => |_, text| Ok(Travel(Motion::Finish, Backward, count(text)?));
        ["reverse-until", "ru"] "[COUNT|LOCATION]" "Go back to an earlier line, or to a location"
            => |_, text| until(Backward, text);
        ["reverse-stepi", "rsi"] "[COUNT]" "Go back one instruction"
            => |_, text| Ok(Travel(Motion::Instruction, Backward, count(text)?));
    }
    "Jump" {
        ["panic"] "[TEST]" "Go to what made the run fail\n\
            That is the panic that nothing caught, and not a join's echo of it; or else the fatal\n\
            signal, the deadlock or the exit. If several tests failed, it lists them.\n\
            Examples:\n  panic\n  panic transfers_keep_the_total\n  panic 2\t(the second of the list)"
            => |_, test| Ok(Panic(given(test)));
        ["goto"] "MOMENT|MARK" "Go to a moment, or to a mark\n\
            Examples:\n  goto 1.52833.55d0c3a41f20\n  goto before-the-bug"
            => arguments::goto;
        ["woken"] "" "Go back to what woke the task that is being polled" => |_, _| Ok(Woken);
        ["start"] "" "Go to the start of the process, before `main`" => |_, _| Ok(Start);
        ["end"] "" "Go to its end" => |_, _| Ok(End);
        ["hit"] "N" "Go to line N of the last list, such as that of `log`\n\
            Examples:\n  hit 3\n  hit -1\t(the last)"
            => |_, text| Ok(Hit(number(text, "the number of a hit")?));
        ["mark"] "[NAME]" "Name this moment for `goto`, or list the marks" => |_, name| Ok(given(name).map_or(Marks, Mark));
        ["undo"] "" "Go back to where the last move began" => |_, _| Ok(Undo);
        ["when", "wh"] "" "Show this moment" => |_, _| Ok(When);
    }
    "Stop" {
        ["break", "b"] "[LOCATION] [if EXPR]" "Make `continue` and `reverse-continue` stop somewhere\n\
            Examples:\n  break src/bank.rs:17\n  break Bank::transfer if amount > 100\n  \
            break 17\t(in the selected frame's file)"
            => |session, text| arguments::breakpoint(session, text, Break);
        ["tbreak"] "[LOCATION] [if EXPR]" "Likewise, for one stop only"
            => |session, text| arguments::breakpoint(session, text, BreakOnce);
        ["watch"] "EXPR" "Make them stop just before each write that changes a value\n\
            It watches the memory that EXPR names now; on the stack, while the frame lives.\n\
            Example:\n  watch account.balance"
            => |_, expression| Ok(Watch(expression.into(), None));
        ["delete", "d"] "[N…]" "Remove these breakpoints, or all" => arguments::delete;
        ["info", "i"] "TOPIC" "List the breakpoints, locals, threads or registers\n\
            Example:\n  info breakpoints"
            => arguments::info;
    }
    "Look" {
        ["print", "p"] "EXPR" "Show a value, as `{:?}` would\n\
            Examples:\n  print order.lines[2].price\n  print names.len() > 3\n  \
            print/x flags\t(in hexadecimal)\n  print/# order\t(as `{:#?}` would)\n  \
            print/s error\t(as `{}` would)"
            => |_, text| arguments::value(text, Print);
        ["display"] "[EXPR]" "Show a value after each move, wherever it is in scope\n\
            Alone, it lists them.\n\
            Examples:\n  display account.balance\n  display/x flags"
            => arguments::display;
        ["undisplay"] "[N…]" "Stop showing these, or all" => arguments::undisplay;
        ["ptype", "whatis"] "EXPR|TYPE" "Show a type, and how it is declared\n\
            Examples:\n  ptype order.lines\n  ptype bank::Account"
            => |_, text| Ok(Type(text.into()));
        ["locals"] "" "Show the variables of the selected frame" => |_, _| Ok(Locals);
        ["backtrace", "bt", "where"] "[all|COUNT]" "Show the stack\n\
            Frames that are not your own are folded, unless you say `all`."
            => arguments::backtrace;
        ["frame", "f"] "[N]" "Select a frame of the backtrace" => arguments::frame;
        ["up"] "[COUNT]" "Select your next frame toward `main`" => |_, text| Ok(Up(count(text)?));
        ["down"] "[COUNT]" "Select your next frame away from it" => |_, text| Ok(Down(count(text)?));
        ["list", "l"] "[LOCATION]" "Show source, as it was when it was recorded\n\
            Again, it goes on; `list -` goes back."
            => |_, target| Ok(List(target.into()));
        ["threads"] "[NAME]" "List the threads that are alive, or those of this name or test"
            => |_, name| Ok(Threads(unquoted(name)));
        ["thread", "t"] "[N|NAME]" "Select a thread"
            => |_, text| Ok(given(text).map_or(Stay, |it| Thread(unquoted(it))));
        ["locks"] "" "Show who waits for which lock, who has it, and since when"
            => |_, _| Ok(Locks);
        ["tasks"] "[COUNT]" "List the unfinished async tasks, with their stacks and what they wait for"
            => arguments::tasks;
        ["task"] "[N]" "Select a task, so that steps stay with it\n\
            If it is not running, this goes back to the last line that it ran."
            => arguments::task;
        ["processes"] "" "List the processes" => |_, _| Ok(Processes);
        ["process"] "N" "Go to the start of a process, by its number or its id" => arguments::process;
        ["disassemble", "disas"] "[all]" "Show the machine code here, or of the whole function"
            => arguments::disassemble;
        ["registers"] "" "Show the registers of the selected frame" => |_, _| Ok(Registers);
        ["x"] "ADDRESS" "Show memory\n\
            After a slash come a count, a size (b, h, w, g) and a format (x, d, u, c, s, i).\n\
            Examples:\n  x 0x7ffc1000\n  x/4g $rsp\n  x/32b &header\n  x/s $rdi"
            => |session, text| Ok(Examine(session.parse_examine(text)?));
    }
    "Ask of the whole run" {
        ["log"] "LOCATION FORMAT [if EXPR]" "Print what a `println!` there would have printed\n\
            Any expression may stand in the braces. `hit N` goes to one of the lines.\n\
            Examples:\n  log src/bank.rs:17 \"{from:?} -> {to:?}: {amount}\"\n  \
            log Bank::transfer \"{self.accounts[0].name}\" if amount > 100\n  \
            log --backtrace Bank::open \"{name}\"\n  \
            log Bank::open {name} --limit 10 --thread transfers_keep_the_total"
            => |session, text| list(session, text, arguments::log);
        ["calls"] "FUNCTION [if EXPR]" "List every call, with its arguments and what it returned\n\
            `hit N` goes to the start of one.\n\
            Examples:\n  calls Bank::transfer\n  calls parse if text.is_empty()"
            => |session, text| list(session, text, arguments::calls);
        ["why"] "[EXPR]" "List the lines that the failure, or a value, depends on\n\
            The most telling come first. `hit N` goes to one, and `why N` follows it further.\n\
            Examples:\n  why\n  why account.balance\n  why 4\n  \
            why --here\t(why this line runs, and what it reads)\n  \
            why --limit 50\n  why --test transfers_keep_the_total"
            => arguments::why;
        ["origin"] "EXPR" "Go back to the write that made a value\n\
            Examples:\n  origin account.balance\n  \
            origin --follow total\t(through moves, to where it was computed or read in)"
            => arguments::origin;
        ["history"] "EXPR" "List every value that it has held, and will\n\
            Example:\n  history self.accounts[0].balance"
            => |session, text| list(session, text, arguments::history);
        ["cancellations"] "[OPTIONS]" "List the futures that were dropped halfway, and what dropped each\n\
            The options are `--limit N`, `--thread NAME` and `--task N`."
            => |session, text| list(session, text, arguments::cancellations);
        ["hits"] "[FILE]" "Show how often each line of a file ran" => |_, file| Ok(LineCounts(given(file)));
        ["output"] "[TEXT]" "List what the program wrote, or the lines that hold TEXT"
            => |session, text| list(session, text, |_, it| Ok(Output(unquoted(it))));
        ["events"] "[all|TEXT]" "List the system calls, switches and signals near this moment\n\
            Examples:\n  events\n  events openat\t(all of these calls)\n  \
            events prices.toml\t(all with this in a path, a descriptor's name or their bytes)"
            => |session, text| list(session, text, |_, it| Ok(Events(unquoted(it))));
    }
    "What if" {
        ["set"] "PLACE = EXPR" "Change a value, in a copy that you can run on from here\n\
            The copy never touches the world, and the recording stays as it is.\n\
            Example:\n  set account.balance = 0"
            => arguments::set;
        ["rejoin"] "" "Drop that copy, and return to where it left the recording" => |_, _| Ok(Rejoin);
        ["call"] "EXPR" "Run a function of the program, and undo all that it does\n\
            Examples:\n  call checksum(&block)\n  call order.total()\n  \
            call order\t(its own `Debug`)"
            => |_, text| Ok(Call(text.into()));
    }
    "Other" {
        ["help", "h", "?"] "[COMMAND]" "List the commands, or explain one" => arguments::help;
        ["quit", "q", "exit"] "" "Leave" => |_, _| Ok(Quit);
    }
}
