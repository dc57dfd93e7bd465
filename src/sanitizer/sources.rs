//! The source lines of addresses in GPU code, through inlined calls, with no shadow.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use gimli::{EndianArcSlice, LittleEndian};
use object::SymbolKind;

use super::exits;
use crate::gpu::LoadedCode;
use crate::isa::image::{self, demangle};
use crate::isa::lines::{self, Place};

/// Parts of the paths at which compilers and runtimes keep their headers.
const SYSTEM: [&str; 6] =
    ["/usr/include/", "/usr/lib/", "/opt/rocm", "/include/hip/", "/include/c++/", "/lib/clang/"];
/// How the names of the compiler's atomic operations begin.
const BUILT_INS: [&str; 5] =
    ["__atomic_", "__hip_atomic_", "__scoped_atomic_", "__c11_atomic_", "__sync_"];
/// How the names of the maths functions begin that have special results.
const MAKERS: [&str; 16] = [
    "log",
    "exp",
    "pow",
    "sqrt",
    "rsqrt",
    "acos",
    "asin",
    "atanh",
    "sinh",
    "cosh",
    "tgamma",
    "lgamma",
    "fmod",
    "remainder",
    "erfinv",
    "erfcinv",
];
/// How many bytes back to look for a line, from an instruction that has none.
const MAX_LOOKBACK: u64 = 256;

type Lines = lines::Lines<EndianArcSlice<LittleEndian>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spot {
    Line(String, u32),
    /// The compiler has merged several lines here. This one comes just before.
    Near(String, u32),
    /// From the start of its function, which has no lines.
    Offset(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame {
    pub function: String,
    pub spot: Spot,
    pub column: Option<u32>,
}

impl Frame {
    /// Whether the frame has a line that is not in a header of the compiler's or the runtime's.
    pub fn is_users(&self) -> bool {
        !matches!(self.spot, Spot::Offset(_)) && !self.is_in(&SYSTEM)
    }

    /// Whether its file's path has any of these parts.
    pub fn is_in(&self, parts: &[&str]) -> bool {
        matches!(&self.spot, Spot::Line(file, _) | Spot::Near(file, _) if parts.iter().any(|it| file.contains(it)))
    }
}

/// Whether the source shows that a thread cannot have returned before the place with these frames.
pub fn has_no_return(frames: &[Frame]) -> bool {
    let runs_to_its_end = |frame: &Frame, is_kernel| {
        let (Spot::Line(file, line) | Spot::Near(file, line)) = &frame.spot else { return false };
        let text = read_source(file).unwrap_or_default();
        exits::runs_to_its_end(&String::from_utf8_lossy(&text), *line, is_kernel)
    };
    let Some((kernel, inner)) = frames.split_last() else { return false };
    runs_to_its_end(kernel, true)
        && inner.iter().filter(|it| it.is_users()).all(|it| runs_to_its_end(it, false))
}

/// The code object that an address is in, if it is in any.
pub fn code_at(code: &[LoadedCode], address: u64) -> Option<&LoadedCode> {
    code.iter().filter(|code| code.bias <= address).max_by_key(|code| code.bias)
}

fn read_source(file: &str) -> Option<Vec<u8>> {
    Path::new(file).is_file().then(|| std::fs::read(file).ok())?
}

/// Reads each image's debug information when it is first asked about.
#[derive(Default)]
pub struct Sources {
    images: Vec<(Arc<[u8]>, Option<Lines>)>,
    /// The lines of each source file that has been asked for.
    texts: HashMap<String, Vec<Vec<u8>>>,
}

impl Sources {
    /// The frames at an address, innermost first. There is more than one where functions are inlined.
    pub fn frames(&mut self, code: &[LoadedCode], address: u64) -> Vec<Frame> {
        let Some(code) = code_at(code, address) else { return Vec::new() };
        let address = address - code.bias;
        let (function, start) = function_at(&code.image, address).unwrap_or(("??".into(), 0));
        let frames = self.lines(&code.image).and_then(|lines| {
            let earlier =
                (address.saturating_sub(MAX_LOOKBACK).max(start)..address).rev().step_by(4);
            let near = earlier.map(|address| inlined(lines, address, &function, Spot::Near));
            let exact = inlined(lines, address, &function, Spot::Line);
            [exact].into_iter().chain(near).find(|frames| !frames.is_empty())
        });
        frames.unwrap_or_else(|| {
            vec![Frame { function, spot: Spot::Offset(address - start), column: None }]
        })
    }

    /// Whether the source has an atomic operation at the place with these frames: one of a system
    /// header's functions for that, or else one of the compiler's built-ins, if the file can be read.
    pub fn is_atomic(&mut self, frames: &[Frame]) -> bool {
        let mut in_headers =
            frames.iter().take_while(|it| matches!(it.spot, Spot::Line(..)) && !it.is_users());
        let is_built_in = |(line, column): (String, usize)| {
            BUILT_INS.iter().any(|it| line[column..].starts_with(it))
        };
        in_headers.any(|frame| frame.function.to_lowercase().contains("atomic"))
            || frames.first().and_then(|frame| self.text_of(frame)).is_some_and(is_built_in)
    }

    /// Whether the place with these frames is in a function of the maths library that can make a NaN or
    /// an infinity. The library has no lines, so its code has those of the header or of the caller.
    pub fn is_in_maths_library(&mut self, frames: &[Frame]) -> bool {
        let can_make_one = |name: &str| {
            let name = name.trim_start_matches("__ocml_").trim_start_matches('_');
            MAKERS.iter().any(|start| name.starts_with(start))
        };
        let is_inner = |it: &&Frame| !it.is_users();
        let calls_one = |(line, _): (String, usize)| {
            let mut words = line.split_inclusive(|it: char| !it.is_alphanumeric());
            let names_one =
                ["inf", "nan", "huge_val"].iter().any(|it| line.to_lowercase().contains(it));
            !names_one && words.any(|word| word.ends_with('(') && can_make_one(word))
        };
        frames.iter().take_while(is_inner).any(|it| can_make_one(&it.function))
            || frames
                .first()
                .filter(|it| it.is_users())
                .and_then(|it| self.text_of(it))
                .is_some_and(calls_one)
    }

    /// A frame's line of source, and its column in bytes from 0.
    pub fn text_of(&mut self, frame: &Frame) -> Option<(String, usize)> {
        let Spot::Line(file, line) = &frame.spot else { return None };
        let lines = self.texts.entry(file.clone()).or_insert_with(|| {
            read_source(file)
                .unwrap_or_default()
                .split(|byte| *byte == b'\n')
                .map(Vec::from)
                .collect()
        });
        let (before, after) = lines
            .get(*line as usize - 1)?
            .split_at_checked(frame.column?.checked_sub(1)? as usize)?;
        let before = String::from_utf8_lossy(before);
        Some((format!("{before}{}", String::from_utf8_lossy(after)), before.len()))
    }

    fn lines(&mut self, image: &Arc<[u8]>) -> Option<&Lines> {
        let known = self.images.iter().position(|(other, _)| Arc::ptr_eq(other, image));
        let index = known.unwrap_or_else(|| {
            self.images.push((Arc::clone(image), read_lines(image)));
            self.images.len() - 1
        });
        self.images[index].1.as_ref()
    }
}

fn read_lines(image: &[u8]) -> Option<Lines> {
    let file = image::parse(image).ok()?;
    Lines::read(&file, |bytes| EndianArcSlice::new(bytes.into(), LittleEndian))
}

/// The name and start of the function that holds an address.
fn function_at(image: &[u8], address: u64) -> Option<(String, u64)> {
    let file = image::parse(image).ok()?;
    let mut functions = image::symbols(&file, SymbolKind::Text);
    let (name, start, _) =
        functions.find(|(_, start, size)| address.wrapping_sub(*start) < *size)?;
    Some((demangle(&name), start))
}

/// The frames at an address that have lines. `symbol` names the function that holds it.
fn inlined(lines: &Lines, address: u64, symbol: &str, spot: fn(String, u32) -> Spot) -> Vec<Frame> {
    let frame = |Place { function, file, line, column }| {
        let spot = spot(file?, line.filter(|line| *line > 0)?);
        Some(Frame { function: function.unwrap_or_else(|| symbol.into()), spot, column })
    };
    lines.at(address).filter_map(frame).collect()
}
