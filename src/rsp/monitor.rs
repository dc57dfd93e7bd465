//! `monitor` commands: gdbserver's, and those for the GPU.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::snapshots::Order;
use super::text::{hex, number, unhex};
use super::{Ending, Failure, Reply, Required, Session, ok, refusal, say};
use crate::client::{GpuCommand, Hint};
use crate::debugger;
use crate::isa::Dim3;
use crate::logging::{self, Topic, printable};

/// Scripts know a gdbserver by the last line.
const HELP: &str = "\
The following monitor commands are supported:
  waves
    Count the waves on the GPU, by kernel and line
  show block X,Y,Z
    Put a block's waves in the thread list
  lanes
    List the lanes of the selected wave
  lane-threads [on|off]
    List the lanes of the selected wave, and then of each that stops, as threads
  kernels
    List the running launches and the known kernels
  code-objects
    List the GPU code, with how much debug information it has
  disassemble [ADDRESS [COUNT]]
    Show GPU instructions, from the selected wave's PC by default
  break-on-launch [on|off]
    Stop at the start of every launch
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

impl Session {
    pub(super) fn monitor(&mut self, digits: &str) -> Reply {
        let bytes = unhex(digits.as_bytes()).required()?;
        let (bytes, line) = (bytes.trim_ascii(), String::from_utf8_lossy(bytes.trim_ascii()));
        // A file's name is the rest of the line, and need not be text.
        let file = |rest: &str| {
            Path::new(OsStr::from_bytes(bytes.get(line.len() - rest.len()..).unwrap_or_default()))
        };
        let result = match line.split_once(' ').unwrap_or((&line, "")) {
            ("snapshot", arguments) => match Order::parse(arguments.trim_start(), file) {
                Ok(order) => {
                    self.connection.snapshot = Some(order);
                    return Ok(None);
                }
                Err(failure) => Err(failure),
            },
            ("set", rest) if rest.split_whitespace().next() == Some("debug-file") => {
                let name = rest.trim_start().trim_start_matches("debug-file").trim_start();
                logging::set_file(file(name)).map(|()| String::new()).map_err(refusal)
            }
            _ => self.run_monitor_command(&line),
        };
        self.monitor_reply(result)
    }

    pub(super) fn monitor_reply(&mut self, result: Result<String, Failure>) -> Reply {
        let (text, reply) = match result {
            Ok(text) => (text, ok()),
            Err(Failure::Debugger(error)) if !self.connection.error_text => {
                (format!("{error}\n"), say("E01"))
            }
            Err(Failure::Debugger(error)) => return Err(error.into()),
            Err(_) => (format!("Unknown monitor command.\n\n{HELP}"), say("E01")),
        };
        self.send_console(&printable(&text));
        reply
    }

    fn run_monitor_command(&mut self, line: &str) -> Result<String, Failure> {
        let words: Vec<_> = line.split_whitespace().collect();
        let command = match words[..] {
            ["help"] => return Ok(HELP.into()),
            ["exit"] => {
                self.ending = Some(Ending::Exit);
                return Ok(String::new());
            }
            ["doctor"] => return Ok(self.doctor()),
            ["set", name, ..] => {
                return set(name, line.split_once(name).map_or("", |(_, value)| value.trim()));
            }
            ["waves"] => GpuCommand::Waves,
            ["lanes"] => GpuCommand::Lanes,
            ["kernels"] => GpuCommand::Kernels,
            ["code-objects"] => GpuCommand::CodeObjects,
            ["show", "block", ref coordinates @ ..] => {
                GpuCommand::ShowBlock(block(&coordinates.join(" "))?)
            }
            ["break-on-launch"] => return Ok(self.break_on_launch(true)),
            ["break-on-launch", value] => return Ok(self.break_on_launch(switch(value)?)),
            ["lane-threads"] => return self.switch_lanes(true),
            ["lane-threads", value] => return self.switch_lanes(switch(value)?),
            ["disassemble", ref arguments @ ..] => disassembly(arguments)?,
            _ => return Err(Failure::Unknown),
        };
        Ok(self.target.client.gpu_command(&mut self.target.debugger, &command)?)
    }

    fn break_on_launch(&mut self, enabled: bool) -> String {
        self.debugger().break_on_launch(enabled);
        format!("Break on launch is {}.\n", if enabled { "on" } else { "off" })
    }

    fn switch_lanes(&mut self, enabled: bool) -> Result<String, Failure> {
        self.list_lanes(enabled);
        match self.target.client.refusal_of_lanes(&self.target.debugger) {
            Some(reason) => Err(refusal(reason)),
            None => Ok(format!("Lanes as threads are {}.\n", if enabled { "on" } else { "off" })),
        }
    }

    fn doctor(&mut self) -> String {
        let parts = [GpuCommand::Device, GpuCommand::CodeObjects]
            .map(|c| self.target.client.gpu_command(&mut self.target.debugger, &c));
        let report =
            parts.into_iter().collect::<debugger::Result<Vec<_>>>().map(|parts| parts.join("\n"));
        let findings: String =
            self.debugger().findings().iter().map(|f| format!("{f}\n")).collect();
        format!(
            "wavestub {}\nGPU: {}\n{findings}",
            env!("CARGO_PKG_VERSION"),
            report.unwrap_or_else(|e| e.to_string()).trim_end()
        )
    }

    /// What the optional script says of the user's doings.
    pub(super) fn take_hint(&mut self, text: &str) -> Reply {
        let hint = match text.split_once(':').unwrap_or((text, "")) {
            ("loaded", "") => Hint::Loaded,
            ("shown", rest) => {
                let (thread, census) = rest.split_once(',').required()?;
                let [count, filters] = super::text::numbers(census).required()?;
                let census =
                    crate::client::Census { count: count as usize, has_filter: filters > 0 };
                Hint::Shown(self.parse_thread(thread)?, census)
            }
            ("watch", "") => Hint::NewWatchpoint,
            _ => return Err(Failure::Malformed),
        };
        self.target.client.note_hint(hint);
        ok()
    }

    /// For the optional script, which cannot run a command while gdb disassembles.
    pub(super) fn disassemble(&mut self, address: &str) -> Reply {
        let command =
            GpuCommand::Disassemble { address: Some(number(address).required()?), count: 1 };
        let text = self.target.client.gpu_command(&mut self.target.debugger, &command);
        say(text.map_or("E01".into(), |text| hex(printable(&text).as_bytes())))
    }
}

fn switch(value: &str) -> Result<bool, Failure> {
    match value {
        "1" | "on" | "yes" | "enable" => Ok(true),
        "0" | "off" | "no" | "disable" => Ok(false),
        _ => Err(refusal(format!("expected on or off, not \"{value}\""))),
    }
}

/// Missing coordinates are zero.
fn block(text: &str) -> Result<Dim3, Failure> {
    let parts = text.trim_matches(['(', ')']).split([',', ' ']).filter(|part| !part.is_empty());
    match parts.map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
        Ok(&[x]) => Ok(Dim3::new(x, 0, 0)),
        Ok(&[x, y]) => Ok(Dim3::new(x, y, 0)),
        Ok(&[x, y, z]) => Ok(Dim3::new(x, y, z)),
        _ => Err(refusal("usage: monitor show block X,Y,Z")),
    }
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
