//! The commands that ask about many work-items or an array, from `monitor` and from the script.

use std::path::Path;
use std::time::{Duration, Instant};

use super::programs::expand_home;
use crate::client::survey::{Format, Progress, Purpose, Request, Scope};
use crate::logging::printable;
use crate::rsp::codec::reply::{Failure, Reply, Required, refusal, say};
use crate::rsp::codec::text::{hex, number, unhex};
use crate::rsp::stub::Target;

/// For how long the server works before the script may show progress, or hear of Ctrl-C.
const SLICE: Duration = Duration::from_millis(100);
const COLUMN_MAJOR: &str = "-column-major";
const SCOPES: [(&str, Scope); 3] =
    [("-wave", Scope::Wave), ("-block", Scope::Block), ("-grid", Scope::Grid)];

/// `None` if the line is another command.
pub fn parse(line: &str) -> Option<Result<Request, Failure>> {
    let (command, rest) = first_word(line);
    let (name, letter) =
        command.split_once('/').map_or((command, None), |(name, letter)| (name, Some(letter)));
    let parsed = match (name, letter) {
        ("stats", None) => Ok((Purpose::Statistics, rest)),
        ("find", None) => Ok((Purpose::Find, rest)),
        ("heatmap", None) => Ok((Purpose::HeatMap, rest)),
        ("save", None) => parse_file(rest),
        ("lanes", _) if letter.is_some() || !rest.is_empty() => parse_table(letter, rest),
        _ => return None,
    };
    Some(parsed.and_then(|(purpose, rest)| {
        let (option, after) = first_word(rest);
        let is_column_major = option == COLUMN_MAJOR;
        match if is_column_major { after } else { rest } {
            "" => Err(refusal(format!("{name} needs an expression; see `monitor help`"))),
            expression => {
                Ok(Request { purpose, expression: expression.into(), is_column_major, frame: None })
            }
        }
    }))
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn parse_table<'a>(letter: Option<&str>, text: &'a str) -> Result<(Purpose, &'a str), Failure> {
    let format = letter.map_or(Some(Format::default()), Format::named);
    let format = format
        .ok_or_else(|| refusal(format!("a format is one of the letters {}f", Format::LETTERS)))?;
    let (word, rest) = first_word(text);
    Ok(match SCOPES.into_iter().find(|(name, _)| *name == word) {
        Some((_, scope)) => (Purpose::Table(scope, format), rest),
        None => (Purpose::Table(Scope::Wave, format), text),
    })
}

/// The file's name ends with its extension, so it may have blanks.
fn parse_file(text: &str) -> Result<(Purpose, &str), Failure> {
    let ends = [".npy", ".png"]
        .into_iter()
        .flat_map(|it| text.match_indices(it))
        .map(|(at, it)| at + it.len());
    let is_end =
        |end: &usize| text[*end..].trim_start_matches(['"', '\'']).starts_with(char::is_whitespace);
    let end = ends
        .filter(is_end)
        .min()
        .ok_or_else(|| refusal("usage: save FILE.npy ARRAY, or save FILE.png ARRAY"))?;
    let path = expand_home(Path::new(text[..end].trim_start_matches(['"', '\''])));
    let rest = text[end..].trim_start_matches(['"', '\'']).trim_start();
    Ok((Purpose::Save(std::path::absolute(&path).unwrap_or(path)), rest))
}

/// A `monitor` command's whole answer is one packet. After Ctrl-C, gdb would take any later one for
/// the reply to its next request.
pub fn run(target: &mut Target, request: Request) -> Result<String, Failure> {
    target.client.begin_survey(&mut target.debugger, request)?;
    loop {
        if let Progress::Done(text) = target.client.advance_survey(&mut target.debugger, None)? {
            return Ok(hex(printable(&text).as_bytes()));
        }
    }
}

/// `qwavestub.survey`: begins `FRAME,COMMAND`, goes on if there is nothing, or ends at `stop`. The reply
/// is `P` with the parts that are done and all parts, `D` with the result or `F` with a failure. Text is in hex.
pub fn take_slice(target: &mut Target, arguments: &str) -> Reply {
    let Target { client, debugger, .. } = target;
    let mut slice = || {
        if arguments == "stop" {
            client.end_survey();
            return Ok(Progress::Done(String::new()));
        } else if let Some((frame, command)) = arguments.split_once(',') {
            let line = String::from_utf8(unhex(command.as_bytes()).required()?).ok().required()?;
            let frame = Some(number(frame).required()? as usize);
            client.begin_survey(debugger, Request { frame, ..parse(line.trim()).required()?? })?;
        }
        Ok(client.advance_survey(debugger, Some(Instant::now() + SLICE))?)
    };
    let with_text =
        |letter, text: &str| say(format!("{letter}{}", hex(printable(text).as_bytes())));
    match slice() {
        Ok(Progress::Partly(done, all)) => say(format!("P{done:x},{all:x}")),
        Ok(Progress::Done(text)) => with_text('D', &text),
        Err(Failure::Debugger(error)) => with_text('F', &error.to_string()),
        Err(failure) => Err(failure),
    }
}
