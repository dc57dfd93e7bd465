//! `wavestub man`: one page for all commands.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::{Result, definition, print};

const ENVIRONMENT: [(&str, &str); 3] = [
    ("WAVESTUB_LOG", "What to log on standard error, as in `debug` or `packets=trace`."),
    ("WAVESTUB_RECORDS", "Where ranks leave their records, in place of ~/.local/state/wavestub."),
    ("WAVESTUB_SSH", "The command that reaches other nodes, in place of `ssh`."),
];

const IN_GDB: &str = "A wave is a thread named KERNEL block (X,Y,Z) wave N. Variables are those \
    of one of its lanes, which `set $lane = N` picks, and a breakpoint's condition is tested in \
    every lane. `threadIdx`, `blockIdx`, `blockDim` and `gridDim` print as in the source. \
    `monitor help` lists the server's own commands.";

const EXIT_STATUS: &str = "A server exits with 0 after a normal session, whatever the program \
    returned, and with 1 after a bad argument or a failed launch or attach. `wavestub run` has \
    the program's status, or 66 in place of 0 if `--check` has found a bug, or `--snapshot` a \
    fault that the program has missed.";

const SEE_ALSO: &str = "`gdb`(1), `gdbserver`(1). The manual, with a tutorial, is in the source's \
    docs directory, which the Debian package installs in /usr/share/doc/wavestub.";

pub fn run() -> Result<ExitCode> {
    if io::stdout().is_terminal() {
        return Err("wavestub: this prints the page's source; read it with\n  \
            wavestub man | man -l -"
            .into());
    }
    print(&page())
}

fn page() -> String {
    let mut command = definition().disable_help_subcommand(true);
    command.build();
    let version = env!("CARGO_PKG_VERSION");
    let mut page = format!(".TH WAVESTUB 1 \"\" \"wavestub {version}\" \"User Commands\"\n");
    page += ".nh\n.ad l\n";
    page += &render(&command, Man::render_name_section);
    page += &render(&command, Man::render_synopsis_section);
    page += &render(&command, Man::render_description_section);
    page += &examples(&command);
    page += &section("IN GDB", IN_GDB);
    page += ".SH OPTIONS\n";
    page += &demoted(&render(&command, Man::render_options_section));
    for subcommand in command.get_subcommands() {
        page += &about_subcommand(subcommand.clone());
    }
    page += &section("EXIT STATUS", EXIT_STATUS);
    page += ".SH ENVIRONMENT\n";
    for (name, meaning) in ENVIRONMENT {
        page += &Roff::new().control("TP", []).text([bold(name)]).text([roman(meaning)]).to_roff();
    }
    page += &section("SEE ALSO", SEE_ALSO);
    // The texts have backquotes around what is typed, and apostrophes that must stay straight.
    let styled = page.split('`').zip([r"\fR", r"\fB"].into_iter().cycle());
    let styled: String = styled.flat_map(|(text, font)| [font, text]).skip(1).collect();
    styled.replace(r"\*(Aq", "'").replace('\'', r"\(aq")
}

fn about_subcommand(mut command: Command) -> String {
    let usage = command.render_usage().to_string().replace("Usage: ", "");
    let heading = format!("WAVESTUB {}", command.get_name().to_uppercase());
    let command = command.mut_args(|argument| match argument.get_long() {
        Some("help") => argument.hide(true),
        // The first section has listed them.
        Some("gpu" | "check") => argument.hide_possible_values(true),
        _ => argument,
    });
    section(&heading, &format!("`{usage}`"))
        + &render(&command, Man::render_description_section).replace(".SH DESCRIPTION", ".PP")
        + &demoted(&render(&command, Man::render_options_section))
        + &examples(&command).replace(".SH EXAMPLES", ".SS Examples")
}

/// Without the definitions that clap_mangen puts before each part.
fn render(command: &Command, part: fn(&Man, &mut dyn Write) -> io::Result<()>) -> String {
    let mut bytes = Vec::new();
    part(&Man::new(command.clone()), &mut bytes).expect("a vector takes all bytes");
    let text = String::from_utf8_lossy(&bytes);
    text.find(".SH").map_or("", |start| &text[start..]).into()
}

fn demoted(options: &str) -> String {
    options.replace(".SH OPTIONS\n", "").replace(".SH ", ".SS ")
}

fn section(heading: &str, text: &str) -> String {
    Roff::new().control("SH", [heading]).text([roman(text)]).to_roff()
}

/// Each is a line of the help, with a comment after it or none.
fn examples(command: &Command) -> String {
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]);
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    for line in text.lines().skip(1) {
        let (typed, comment) = line.split_once(" # ").unwrap_or((line, ""));
        roff.control("TP", []).text([bold(typed.trim())]).text([roman(comment)]);
    }
    roff.to_roff()
}
