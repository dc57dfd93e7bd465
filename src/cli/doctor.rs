//! `wavestub doctor`: what can be debugged here, and if not, why not and what to do.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::{Args, ValueHint};
use serde_json::{Value, json};

use super::{Result, print};
use crate::diagnosis::{Finding, Status, has_problem};
use crate::gpu::{self, Kind};
use crate::host::{self, Pid, linux, runnable};
use crate::logging::printable;

/// Say what can be debugged here, and if not, why not and what to do
///
/// Run it where the server will run: in the container, or in the job step. It changes nothing, and
/// exits with 1 if what was asked for cannot be debugged.
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  wavestub doctor               # check this machine
  wavestub doctor ./program     # check the program too
  wavestub doctor --pid 4211    # could gdb attach to this process?")]
pub struct Options {
    /// Which GPU to check; `auto` takes the one that PROG uses, or else all that are here
    #[arg(long, value_name = "KIND", default_value = "auto")]
    gpu: Kind,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Check attaching to this process, without stopping it
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// Check that this program suits the GPU, and has debug information for it
    #[arg(value_name = "PROG", value_hint = ValueHint::FilePath)]
    program: Option<OsString>,
}

type Section = (&'static str, Vec<Finding>);

pub fn run(options: &Options) -> Result<ExitCode> {
    let sections = examine(options);
    let can_debug = sections.iter().all(|(_, findings)| !has_problem(findings));
    let text = if options.json { as_json(&sections, can_debug) } else { as_text(&sections) };
    print(&text).map(|success| if can_debug { success } else { ExitCode::FAILURE })
}

fn examine(options: &Options) -> Vec<Section> {
    let pid = options.pid.map(Pid::from_raw);
    let mut sections = vec![("ptrace", linux::check_tracing(pid))];
    let environment: Vec<_> = std::env::vars_os().collect();
    let named = options.program.as_ref().map(|name| {
        host::find_program(name, Path::new(""), &environment).unwrap_or_else(|| name.into())
    });
    let is_supplied = |library: &str| options.gpu.supplies(library);
    let flaw = named.as_deref().and_then(|program| runnable::check(program, is_supplied));
    let program = named.filter(|_| {
        flaw.as_ref().is_none_or(|it| it.status != Status::Problem || it.check != "program.file")
    });
    let program = program.or_else(|| std::fs::read_link(format!("/proc/{}/exe", pid?)).ok());
    sections.extend(flaw.map(|finding| ("program", vec![finding])));
    let needed = || Kind::needed_by(program.as_deref()?, &environment);
    match Some(options.gpu).filter(|kind| *kind != Kind::Auto).or_else(needed) {
        Some(Kind::None) => {}
        Some(kind) => sections.push((kind.title(), gpu::examine(kind, program.as_deref()))),
        // A program that shows no sign of using a GPU can be debugged without.
        None => {
            let all = gpu::examine_all(program.is_some()).into_iter();
            sections.extend(all.map(|(kind, findings)| (kind.title(), findings)));
        }
    }
    sections
}

fn as_text(sections: &[Section]) -> String {
    let mut text = String::new();
    for (title, findings) in sections {
        let _ = writeln!(text, "{title}{}", if findings.is_empty() { ": none here" } else { ":" });
        for finding in findings {
            let _ = writeln!(text, "  {}", finding.to_string().replace('\n', "\n  "));
        }
    }
    let all = sections.iter().flat_map(|(_, findings)| findings);
    text += &match all.filter(|finding| finding.status == Status::Problem).count() {
        0 => "\nReady to debug.\n".into(),
        1 => "\nNot ready: 1 problem.\n".into(),
        count => format!("\nNot ready: {count} problems.\n"),
    };
    printable(&text)
}

fn as_json(sections: &[Section], can_debug: bool) -> String {
    let object = |Finding { check, status, found, needed, remedy }: &Finding| json!({ "check": check, "status": status.name(), "found": found, "needed": needed, "remedy": remedy });
    let findings: Value = sections.iter().flat_map(|(_, findings)| findings).map(object).collect();
    format!(
        "{:#}\n",
        json!({ "version": env!("CARGO_PKG_VERSION"), "ok": can_debug, "findings": findings })
    )
}
