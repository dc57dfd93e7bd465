//! Names the code in a process's files.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use gimli::{EndianSlice, LittleEndian};
use object::{Object, ObjectSymbol, SymbolKind};
use serde::{Deserialize, Serialize};

use super::elf::Elf;
use super::files::Root;
use super::{Pid, maps};
use crate::isa::image::demangle;
use crate::isa::lines::{Lines, Place};
use crate::isa::shortened;

/// An instruction that a thread is at, which in a caller is the call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    /// The file, as the process names it. Code that is in no file has an empty name.
    pub file: PathBuf,
    /// The file's own address, or else the process's.
    pub address: u64,
    /// In place of those two, for code that an interpreter runs or that has been named before.
    pub frame: Option<Arc<Frame>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    #[serde(default, rename = "python", skip_serializing_if = "std::ops::Not::not")]
    pub is_python: bool,
}

impl From<Frame> for Site {
    fn from(frame: Frame) -> Self {
        Self { frame: Some(frame.into()), ..Self::default() }
    }
}

impl Frame {
    pub fn named(function: impl Into<String>) -> Self {
        Self { function: function.into(), ..Self::default() }
    }

    /// Its text, with a long list of template arguments left out.
    pub fn in_short(&self) -> String {
        Self { function: shortened(&self.function), ..self.clone() }.to_string()
    }

    /// Whether this is Python code of an installed package or of the interpreter, and not the user's.
    pub fn is_installed(&self) -> bool {
        let Some(file) = self.file.as_ref().filter(|_| self.is_python) else { return false };
        let is_library = |(parent, name): (&str, &str)| {
            name.ends_with("-packages")
                || (name.starts_with("python3") && matches!(parent, "lib" | "lib64"))
        };
        file.starts_with("<frozen ") || file.split('/').zip(file.split('/').skip(1)).any(is_library)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file.as_deref().and_then(|file| file.rsplit('/').next()).zip(self.line) {
            Some((file, line)) => write!(f, "{} at {file}:{line}", self.function),
            None => f.write_str(&self.function),
        }
    }
}

/// What a file says of its code. The file stays mapped for good.
struct Table {
    /// The functions in address order, with the best name for an address last.
    functions: Vec<(Range<u64>, &'static str)>,
    lines: Option<Lines<EndianSlice<'static, LittleEndian>>>,
}

impl Table {
    fn new(file: Elf) -> Option<Self> {
        let file = object::File::parse(Box::leak(Box::new(file)).bytes()).ok()?;
        let symbols = file.symbols().chain(file.dynamic_symbols());
        let symbols =
            symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
        let mut functions: Vec<_> = symbols
            .filter_map(|s| Some((s.address()..s.address().checked_add(s.size())?, s.name().ok()?)))
            .collect();
        // Of aliases, such as `PMPI_Wait` and `MPI_Wait`, the shortest is the one that users call.
        functions.sort_by_key(|(range, name)| (range.start, std::cmp::Reverse(name.len())));
        let lines = Lines::read(&file, |bytes| match bytes {
            Cow::Borrowed(bytes) => EndianSlice::new(bytes, LittleEndian),
            Cow::Owned(bytes) => EndianSlice::new(bytes.leak(), LittleEndian),
        });
        Some(Self { functions, lines })
    }

    /// The frames at an address, innermost first; more than one where functions are inlined.
    fn frames(&self, address: u64) -> Vec<Frame> {
        let before =
            &self.functions[..self.functions.partition_point(|(range, _)| range.start <= address)];
        let symbol = before
            .last()
            .filter(|(range, _)| range.contains(&address))
            .map(|(_, name)| demangle(name));
        let frame = |Place { function, file, line, .. }| {
            Some(Frame { function: function.or(symbol.clone())?, file, line, is_python: false })
        };
        let frames: Vec<_> =
            self.lines.iter().flat_map(|it| it.at(address)).filter_map(frame).collect();
        if frames.is_empty() { symbol.into_iter().map(Frame::named).collect() } else { frames }
    }
}

/// A file's device and inode, which are the same in every container.
type Identity = (u64, u64);

thread_local! {
    static TABLES: RefCell<HashMap<Identity, Option<Rc<Table>>>> = RefCell::default();
}

pub struct Symbols {
    pid: Pid,
    root: Root,
    tables: HashMap<PathBuf, Option<Rc<Table>>>,
}

impl Symbols {
    pub fn of(pid: Pid) -> Self {
        Self { pid, root: Root::of(Path::new(&format!("/proc/{pid}"))), tables: HashMap::new() }
    }

    /// The frames of a stack of calls, each with the place of its site.
    pub fn of_calls(&mut self, sites: &[Site]) -> Vec<(usize, Frame)> {
        let frames = |(index, site): (usize, &Site)| {
            self.at(site, true).into_iter().map(move |frame| (index, frame))
        };
        sites.iter().enumerate().flat_map(frames).collect()
    }

    /// The frames of a thread's stack.
    pub fn of_stack(&mut self, sites: &[Site]) -> Vec<Frame> {
        // A call's address is the same in ranks that are in one place, and the PC is not.
        sites.iter().enumerate().flat_map(|(depth, site)| self.at(site, depth > 0)).collect()
    }

    fn at(&mut self, site: &Site, is_call: bool) -> Vec<Frame> {
        match site.frame.as_deref() {
            Some(frame) => vec![frame.clone()],
            None => self.frames(&site.file, site.address, is_call),
        }
    }

    /// The frames at one of a file's own addresses, innermost first, and at least one. Where there is
    /// no name, the address stands in for it if it `is_call`.
    pub fn frames(&mut self, file: &Path, address: u64, is_call: bool) -> Vec<Frame> {
        let Self { pid, root, tables } = self;
        let table = tables.entry(file.into()).or_insert_with(|| {
            let file = maps::open(*pid, root, file)?;
            let identity = file.metadata().ok().map(|file| (file.dev(), file.ino()))?;
            let read = || Table::new(Elf::map(&file)?).map(Rc::new);
            TABLES.with_borrow_mut(|all| all.entry(identity).or_insert_with(read).clone())
        });
        let frames = table.as_ref().map(|table| table.frames(address)).unwrap_or_default();
        if !frames.is_empty() {
            return frames;
        }
        vec![Frame::named(match file.file_name().map(OsStr::to_string_lossy) {
            Some(name) if is_call => format!("?? in {name}+{address:#x}"),
            Some(name) => format!("?? in {name}"),
            None => "?? in no file".into(),
        })]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_and_the_standard_library_are_installed() {
        let is = |file: &str| {
            Frame { file: Some(file.into()), is_python: true, ..Frame::default() }.is_installed()
        };
        let own = ["train.py", "/home/ann/python3-jobs/lib/model.py", "<string>"];
        let others =
            ["/v/site-packages/torch/a.py", "/usr/lib64/python3.13/os.py", "<frozen runpy>"];
        assert_eq!((own.map(is), others.map(is)), ([false; 3], [true; 3]));
    }
}
