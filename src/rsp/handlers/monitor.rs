//! `monitor` commands: gdbserver's, and those for the GPU.
//!
//! To add a command, give it an arm in `run_command` and an entry in `HELP`. One that is about a
//! GPU is also a [`GpuCommand`].

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::context::Context;
use super::{snapshots, surveys};
use crate::client::{GpuCommand, Location};
use crate::debugger;
use crate::isa::Dim3;
use crate::logging::{self, Topic, printable};
use crate::rsp::codec::reply::{Failure, Reply, Required, ok, refusal, say};
use crate::rsp::codec::text::{number, unhex};
use crate::rsp::connection::{Connection, Ending};
use crate::rsp::stub::Target;
use crate::snapshot::parse_size;

/// The output of `monitor help`. Scripts know a gdbserver by its last line.
const HELP: &str = "\
The following monitor commands are supported:
  waves
    Count the waves on the GPU, by kernel and line
  show block X,Y,Z
    Put a block's waves in the thread list
  lanes
    List the lanes of the selected wave
  lanes[/FORMAT] [-wave|-block|-grid] EXPRESSION
    Print a table of a number in each work-item
  stats EXPRESSION
    Give the least, greatest and mean value and the NaNs, over the work-items or an array
  find CONDITION
    Find the first work-item in which a condition holds
  heatmap ARRAY
    Draw an array, such as *POINTER@COLUMNS@ROWS
  save FILE.npy|FILE.png ARRAY
    Write an array for NumPy, or its heat map
  lane-threads [on|off]
    List the lanes of the selected wave, and then of each that stops, as threads
  kernels
    List the running launches and the known kernels
  launch
    Show the host's stack at the launch of the selected wave
  stacks
    Show the host threads' stacks, with Python's frames
  code-objects
    List the GPU code, with how much debug information it has
  disassemble [ADDRESS [COUNT]]
    Show GPU instructions, from the selected wave's PC by default
  break-on-launch [on|off]
    Stop at the start of every launch
  break-on-error [on|off]
    Stop when a HIP, CUDA or Level Zero call fails
  watch-kernel KERNEL|off
    Make watchpoints exact to the line and lane in one kernel, on a GPU that has none
  condition [FILE:LINE [EXPRESSION]]
    Test a breakpoint's condition in the server, where gdb does not hand it over
  history [SIZE|off]
    Say how far the GPU can run backwards, or limit the memory for that
  snapshot [--limit SIZE] FILE
    Store the threads, waves, memory and code in a file, for `wavestub open`
  doctor
    Say which GPU is being debugged, or why none can be
  set debug [all|threads|remote|event-loop] <on|off>
    Log what the server does
  set remote-debug <0|1>
    Log packets
  set debug-format <all|none|timestamp>[,...]
    Choose what each line of the log begins with
  set debug-file [FILE]
    Log to a file, or to standard error
  exit
    Quit GDBserver
";

const INSTRUCTIONS_SHOWN: usize = 8;
const MAX_INSTRUCTIONS: usize = 100_000;

/// `qRcmd`. The commands that take a file's name are dealt with here, where its bytes are known.
pub fn monitor(context: &mut Context, digits: &str) -> Reply {
    let bytes = unhex(digits.as_bytes()).required()?;
    let bytes = bytes.trim_ascii();
    let line = String::from_utf8_lossy(bytes);
    // A file's name is the rest of the line, and need not be text.
    let file = |rest: &str| {
        Path::new(OsStr::from_bytes(bytes.get(line.len() - rest.len()..).unwrap_or_default()))
    };
    let result = match line.split_once(' ').unwrap_or((&line, "")) {
        ("snapshot", arguments) => match snapshots::parse(arguments.trim_start(), file) {
            Ok(request) => {
                context.connection.pending_snapshot = Some(request);
                return Ok(None);
            }
            Err(failure) => Err(failure),
        },
        ("set", rest) if rest.split_whitespace().next() == Some("debug-file") => {
            let name = rest.trim_start().trim_start_matches("debug-file").trim_start();
            logging::set_file(file(name)).map(|()| String::new()).map_err(refusal)
        }
        _ => match surveys::parse(&line).map(|request| surveys::run(&mut context.target, request?))
        {
            Some(Ok(answer)) => return say(answer),
            Some(failure) => failure,
            None => run_command(context, &line),
        },
    };
    reply(&mut context.connection, result)
}

/// Puts a command's output or error on gdb's console, and returns the reply that ends the command.
pub fn reply(connection: &mut Connection, result: Result<String, Failure>) -> Reply {
    let (text, reply) = match result {
        Ok(text) => (text, ok()),
        Err(Failure::Debugger(error)) if !connection.features.error_text => {
            (format!("{error}\n"), say("E01"))
        }
        Err(Failure::Debugger(error)) => return Err(error.into()),
        Err(_) => (format!("Unknown monitor command.\n\n{HELP}"), say("E01")),
    };
    connection.wire.send_console(&printable(&text));
    reply
}

/// The table of commands. Returns the output of the command on a line.
fn run_command(
    Context { target, connection, .. }: &mut Context,
    line: &str,
) -> Result<String, Failure> {
    let words: Vec<_> = line.split_whitespace().collect();
    let command = match words[..] {
        ["help"] => return Ok(HELP.into()),
        ["exit"] => {
            connection.ending = Some(Ending::Exit);
            return Ok(String::new());
        }
        ["doctor"] => return Ok(doctor(target)),
        ["set", name, ..] => {
            return set(name, line.split_once(name).map_or("", |(_, value)| value.trim()));
        }
        ["condition"] => return Ok(target.client.conditions.list()),
        ["condition", at, ref text @ ..] => {
            let text = text.strip_prefix(&["if"]).unwrap_or(text).join(" ");
            return Ok(target.client.conditions.set(&mut target.debugger, location(at)?, &text)?);
        }
        ["stacks"] => return Ok(target.client.stacks(&mut target.debugger)?),
        ["waves"] => GpuCommand::Waves,
        ["lanes"] => GpuCommand::Lanes,
        ["history"] => GpuCommand::History(None),
        ["history", "off"] => GpuCommand::History(Some(0)),
        ["history", ref size @ ..] => {
            GpuCommand::History(Some(parse_size(&size.concat()).map_err(refusal)?))
        }
        ["watch-kernel"] => return Err(refusal("usage: monitor watch-kernel KERNEL, or off")),
        ["watch-kernel", "off"] => GpuCommand::WatchKernel(None),
        ["watch-kernel", ref name @ ..] => GpuCommand::WatchKernel(Some(name.join(" "))),
        ["kernels"] => GpuCommand::Kernels,
        ["launch"] => GpuCommand::Launch,
        ["code-objects"] => GpuCommand::CodeObjects,
        ["show", "block", ref coordinates @ ..] => {
            GpuCommand::ShowBlock(block(&coordinates.join(" "))?)
        }
        ["break-on-launch"] => return Ok(break_on_launch(target, true)),
        ["break-on-launch", value] => return Ok(break_on_launch(target, switch(value)?)),
        ["break-on-error"] => return Ok(break_on_error(target, true)),
        ["break-on-error", value] => return Ok(break_on_error(target, switch(value)?)),
        ["lane-threads"] => return switch_lanes(target, true),
        ["lane-threads", value] => return switch_lanes(target, switch(value)?),
        ["disassemble", ref arguments @ ..] => disassembly(arguments)?,
        _ => return Err(Failure::Unknown),
    };
    Ok(target.client.gpu_command(&mut target.debugger, &command)?)
}

fn break_on_launch(target: &mut Target, enabled: bool) -> String {
    target.debugger.break_on_launch(enabled);
    format!("Break on launch is {}.\n", if enabled { "on" } else { "off" })
}

fn break_on_error(target: &mut Target, enabled: bool) -> String {
    target.debugger.settings_mut().calls.failures = enabled;
    format!("Break on failed calls is {}.\n", if enabled { "on" } else { "off" })
}

fn switch_lanes(target: &mut Target, enabled: bool) -> Result<String, Failure> {
    target.client.list_lanes(enabled);
    match target.client.refusal_of_lanes(&target.debugger) {
        Some(reason) => Err(refusal(reason)),
        None => Ok(format!("Lanes as threads are {}.\n", if enabled { "on" } else { "off" })),
    }
}

fn doctor(target: &mut Target) -> String {
    let parts = [GpuCommand::Device, GpuCommand::CodeObjects]
        .map(|c| target.client.gpu_command(&mut target.debugger, &c));
    let report =
        parts.into_iter().collect::<debugger::Result<Vec<_>>>().map(|parts| parts.join("\n"));
    let findings: String = target.debugger.findings().iter().map(|f| format!("{f}\n")).collect();
    format!(
        "wavestub {}\nGPU: {}\n{findings}",
        env!("CARGO_PKG_VERSION"),
        report.unwrap_or_else(|e| e.to_string()).trim_end()
    )
}

fn switch(value: &str) -> Result<bool, Failure> {
    match value {
        "1" | "on" | "yes" | "enable" => Ok(true),
        "0" | "off" | "no" | "disable" => Ok(false),
        _ => Err(refusal(format!("expected on or off, not \"{value}\""))),
    }
}

/// Reads a block's coordinates. Missing ones are zero.
fn block(text: &str) -> Result<Dim3, Failure> {
    let parts = text.trim_matches(['(', ')']).split([',', ' ']).filter(|part| !part.is_empty());
    match parts.map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
        Ok(&[x]) => Ok(Dim3::new(x, 0, 0)),
        Ok(&[x, y]) => Ok(Dim3::new(x, y, 0)),
        Ok(&[x, y, z]) => Ok(Dim3::new(x, y, z)),
        _ => Err(refusal("usage: monitor show block X,Y,Z")),
    }
}

fn location(word: &str) -> Result<Location, Failure> {
    let location = match word.rsplit_once(':') {
        Some((file, line)) => line.parse().ok().map(|line| Location::Line(file.into(), line)),
        None => word.strip_prefix("*0x").and_then(number).map(Location::Address),
    };
    location.ok_or_else(|| {
        refusal("usage: monitor condition FILE:LINE EXPRESSION, or with *0xADDRESS for the line")
    })
}

fn disassembly(arguments: &[&str]) -> Result<GpuCommand, Failure> {
    let parse = |word: &&str| word.strip_prefix("0x").map_or_else(|| word.parse().ok(), number);
    let (address, count) = match arguments
        .iter()
        .map(parse)
        .collect::<Option<Vec<u64>>>()
        .as_deref()
    {
        Some(&[]) => (None, INSTRUCTIONS_SHOWN),
        Some(&[address]) => (Some(address), INSTRUCTIONS_SHOWN),
        Some(&[address, count]) => (Some(address), (count as usize).min(MAX_INSTRUCTIONS)),
        _ => {
            return Err(refusal(
                "usage: monitor disassemble [ADDRESS [COUNT]], with plain numbers; gdb's `eval` can fill in an expression",
            ));
        }
    };
    Ok(GpuCommand::Disassemble { address, count })
}

/// The settings of gdbserver 13 and 18, with the replies that scripts expect.
fn set(name: &str, value: &str) -> Result<String, Failure> {
    let toggle = |topic, what: &str, value| {
        let enabled = switch(value)?;
        logging::enable(topic, enabled);
        Ok(format!("{what} output {}.\n", if enabled { "enabled" } else { "disabled" }))
    };
    match (name, value.split_once(' ')) {
        ("debug", None) => toggle(Topic::Threads, "Debug", value),
        ("debug", Some((component, value))) => {
            let enabled = switch(value.trim())?;
            logging::choose(&format!("{}{component}", if enabled { "" } else { "-" }))
                .map_err(refusal)?;
            Ok(format!(
                "Debug output for '{component}' {}.\n",
                if enabled { "enabled" } else { "disabled" }
            ))
        }
        ("remote-debug", _) => toggle(Topic::Packets, "Protocol debug", value),
        ("event-loop-debug", _) => toggle(Topic::Threads, "Event loop debug", value),
        ("debug-hw-points", _) => toggle(Topic::Threads, "H/W point debugging", value),
        ("debug-format", _) => logging::set_format(value).map_err(refusal),
        // Threads and their storage are found without that library.
        ("libthread-db-search-path", _) => {
            Ok(format!("libthread-db-search-path set to `{value}'\n"))
        }
        _ => Err(Failure::Unknown),
    }
}
