//! The whole command line as one definition, from which the help, the man page, the shells'
//! completions and `docs/options.md` are made.

use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, CommandFactory, Parser, Subcommand as _};

use super::gdbserver::{self, Form};
use super::{Result, completions, connect, doctor, gdb, help, ranks, run, snapshots};

/// A gdbserver that also shows GPU waves, to the gdb that you already have
///
/// Each wave of a CUDA, HIP or Level Zero kernel appears in gdb as a thread, where `break`, `step`
/// and `print` work as on a CPU. On a machine with no AMD GPU, HIP programs run on a built-in
/// software GPU. With no command, wavestub takes gdbserver's arguments.
#[derive(Debug, Parser)]
#[command(
    name = "wavestub",
    bin_name = "wavestub",
    version,
    args_override_self = true,
    args_conflicts_with_subcommands = true,
    max_term_width = 100,
    override_usage = help::USAGE,
    help_template = help::EXAMPLES_FIRST,
    after_help = help::EXAMPLES
)]
struct CommandLine {
    #[command(subcommand)]
    subcommand: Option<Subcommand>,
    #[command(flatten)]
    operands: gdbserver::Operands,
    #[command(flatten)]
    server: gdbserver::Options,
}

#[derive(Debug, clap::Subcommand)]
pub enum Subcommand {
    Gdb(gdb::Options),
    Doctor(doctor::Options),
    Run(run::Options),
    Ps(ranks::Ps),
    Connect(connect::Options),
    Stacks(ranks::Stacks),
    Open(snapshots::Options),
    /// Print the optional gdb commands, as a script
    ///
    /// They are `lane`, `lanes` and `focus`, and GPU instructions in `x/i` and `disassemble`. They
    /// need a gdb with Python, and `wavestub gdb` loads them by itself.
    #[command(after_help = "Examples:
  wavestub gdbinit > ~/.wavestub.gdb    # then `source ~/.wavestub.gdb` in gdb")]
    Gdbinit,
    /// Print the man page
    #[command(after_help = "Examples:
  wavestub man | man -l -                              # read it
  wavestub man > ~/.local/share/man/man1/wavestub.1    # install it")]
    Man,
    Completions(completions::Options),
}

/// For tools that read gdbserver's version from the end of the first line.
const ALIAS_VERSION: &str = concat!(
    "GNU gdbserver (replaced by wavestub ",
    env!("CARGO_PKG_VERSION"),
    ") 18.1\nThis gdbserver was configured as \"x86_64-linux-gnu\"\n"
);

pub fn definition() -> clap::Command {
    CommandLine::command()
}

/// The definition for completions. Their generators would take gdbserver's operands to come before
/// every subcommand.
pub fn definition_without_operands() -> clap::Command {
    let command = clap::Command::new("wavestub").version(env!("CARGO_PKG_VERSION"));
    Subcommand::augment_subcommands(gdbserver::Options::augment_args(command))
}

/// What a command line asks for.
#[derive(Debug)]
pub enum Invocation {
    /// Help, or the version.
    Print(String),
    Server(gdbserver::Options, Form),
    Selftest(gdbserver::Options),
    Subcommand(Subcommand),
}

impl Invocation {
    /// The first argument is the name that wavestub was started under.
    pub fn parse(arguments: &[OsString]) -> Result<Self> {
        let (ours, for_gdb) = match arguments {
            [] | [_] => return Err(help::introduction(definition())),
            [_, name, rest @ ..] if name == "gdb" => {
                let (ours, for_gdb) = gdb::separate(rest)?;
                ([&arguments[..2], &ours].concat(), for_gdb)
            }
            _ => (arguments.to_vec(), Vec::new()),
        };
        let CommandLine { subcommand, operands, server } = match CommandLine::try_parse_from(ours) {
            Ok(line) => line,
            Err(error) => return Self::interrupted(&error, arguments),
        };
        match subcommand {
            Some(Subcommand::Gdb(options)) => {
                Ok(Self::Subcommand(Subcommand::Gdb(options.passing_on(for_gdb))))
            }
            Some(subcommand) => Ok(Self::Subcommand(subcommand)),
            None if server.is_selftest() => Ok(Self::Selftest(server)),
            None => {
                match operands.comm().and_then(|comm| help::mistake(comm, arguments, definition)) {
                    Some(advice) => Err(advice),
                    None => operands.form(&server).map(|form| Self::Server(server, form)),
                }
            }
        }
    }

    /// clap also ends with an error when it has met `--help` or `--version`.
    fn interrupted(error: &clap::Error, arguments: &[OsString]) -> Result<Self> {
        let is_alias = Path::new(&arguments[0])
            .file_name()
            .is_some_and(|name| name.to_string_lossy().contains("gdbserver"));
        let is_server = definition().find_subcommand(&arguments[1]).is_none();
        match (error.kind(), error.get(ContextKind::InvalidArg)) {
            (ErrorKind::DisplayVersion, _) if is_alias => Ok(Self::Print(ALIAS_VERSION.into())),
            _ if !error.use_stderr() => Ok(Self::Print(error.to_string())),
            // Scripts know gdbserver's first line.
            (ErrorKind::UnknownArgument, Some(argument)) if is_server => {
                let guess = error.get(ContextKind::SuggestedArg);
                let guess = guess.map(|it| format!("Did you mean {it}? ")).unwrap_or_default();
                Err(format!("Unknown argument: {argument}\n{guess}`wavestub --help` lists them."))
            }
            _ => Err(error.to_string()),
        }
    }
}
