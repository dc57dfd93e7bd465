//! The source lines of addresses in GPU code, through inlined calls, with no shadow.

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
        match &self.spot {
            Spot::Line(file, _) | Spot::Near(file, _) => {
                !SYSTEM.iter().any(|part| file.contains(part))
            }
            Spot::Offset(_) => false,
        }
    }
}

/// Whether the source has an atomic operation at the place with these frames: one of a system
/// header's functions for that, or else one of the compiler's built-ins, if the file can be read.
pub fn is_atomic(frames: &[Frame]) -> bool {
    let mut in_headers =
        frames.iter().take_while(|it| matches!(it.spot, Spot::Line(..)) && !it.is_users());
    let is_built_in = |frame: &Frame| {
        let Spot::Line(file, line) = &frame.spot else { return None };
        let text = read_source(file)?;
        let line = text.split(|byte| *byte == b'\n').nth(*line as usize - 1)?;
        let rest = line.get(frame.column?.checked_sub(1)? as usize..)?;
        Some(BUILT_INS.iter().any(|name| rest.starts_with(name.as_bytes())))
    };
    in_headers.any(|frame| frame.function.to_lowercase().contains("atomic"))
        || frames.first().and_then(is_built_in) == Some(true)
}

/// Whether the place with these frames is in a function of the maths library that can make a NaN or
/// an infinity. The library has no lines, but the header that calls it has.
pub fn is_in_maths_library(frames: &[Frame]) -> bool {
    const CHOOSERS: [&str; 7] = ["min", "max", "abs", "copysign", "nan", "nextafter", "isinf"];
    let mut inner =
        frames.iter().take_while(|it| !it.is_users() || matches!(it.spot, Spot::Offset(_)));
    let is_maths = |it: &&Frame| match &it.spot {
        Spot::Line(file, _) | Spot::Near(file, _) => file.ends_with("hip_math.h"),
        Spot::Offset(_) => it.function.starts_with("__ocml_"),
    };
    inner.find(is_maths).is_some_and(|it| !CHOOSERS.iter().any(|name| it.function.contains(name)))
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

fn read_source(file: &str) -> Option<Vec<u8>> {
    Path::new(file).is_file().then(|| std::fs::read(file).ok())?
}

/// Reads each image's debug information when it is first asked about.
#[derive(Default)]
pub struct Sources(Vec<(Arc<[u8]>, Option<Lines>)>);

impl Sources {
    /// The frames at an address, innermost first. There is more than one where functions are inlined.
    pub fn frames(&mut self, code: &[LoadedCode], address: u64) -> Vec<Frame> {
        let below = code.iter().filter(|code| code.bias <= address);
        let Some(code) = below.max_by_key(|code| code.bias) else { return Vec::new() };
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

    fn lines(&mut self, image: &Arc<[u8]>) -> Option<&Lines> {
        let known = self.0.iter().position(|(other, _)| Arc::ptr_eq(other, image));
        let index = known.unwrap_or_else(|| {
            self.0.push((Arc::clone(image), read_lines(image)));
            self.0.len() - 1
        });
        self.0[index].1.as_ref()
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
