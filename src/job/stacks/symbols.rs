//! Names the host frames of a node's ranks.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use gimli::{EndianSlice, LittleEndian};
use object::{Object, ObjectSymbol, SymbolKind};

use super::{Frame, Sample, Stacks, Thread};
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::host::{Pid, maps};
use crate::isa::image::demangle;
use crate::isa::lines::{Lines, Place};
use crate::job::Rank;

/// What a file says of its code. The process is about to end, so the file stays mapped.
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
            Some(Frame { function: function.or(symbol.clone())?, file, line })
        };
        let frames: Vec<_> =
            self.lines.iter().flat_map(|it| it.at(address)).filter_map(frame).collect();
        if frames.is_empty() { symbol.into_iter().map(Frame::named).collect() } else { frames }
    }
}

/// Symbol tables by each file's device and inode, which are the same in every container.
#[derive(Default)]
pub struct Symbols(HashMap<(u64, u64), Option<Table>>);

impl Symbols {
    pub fn name(&mut self, sample: Sample, rank: &Rank) -> Stacks {
        let root = Root::of(Path::new(&format!("/proc/{}", rank.pid)));
        let mut identities = HashMap::new();
        let mut name = |(depth, (file, address)): (usize, (Vec<u8>, u64))| {
            let path = Path::new(OsStr::from_bytes(&file));
            let identity = *identities
                .entry(file.clone())
                .or_insert_with(|| self.read(Pid::from_raw(rank.pid), &root, path));
            let table = identity.and_then(|identity| self.0.get(&identity)?.as_ref());
            let frames = table.map(|table| table.frames(address)).unwrap_or_default();
            // A call's address is the same in ranks that are in one place, and the PC is not.
            let unknown = || {
                Frame::named(match path.file_name().map(OsStr::to_string_lossy) {
                    Some(name) if depth > 0 => format!("?? in {name}+{address:#x}"),
                    Some(name) => format!("?? in {name}"),
                    None => "?? in no file".into(),
                })
            };
            if frames.is_empty() { vec![unknown()] } else { frames }
        };
        let thread = |Thread { is_main, frames, remark }: Thread<_>| Thread {
            is_main,
            frames: frames.into_iter().enumerate().flat_map(&mut name).collect(),
            remark,
        };
        Stacks {
            threads: sample.threads.into_iter().map(thread).collect(),
            kernels: sample.kernels,
        }
    }

    /// Returns the file's key.
    fn read(&mut self, pid: Pid, root: &Root, name: &Path) -> Option<(u64, u64)> {
        let file = maps::open(pid, root, name)?;
        let identity = file.metadata().ok().map(|file| (file.dev(), file.ino()))?;
        self.0.entry(identity).or_insert_with(|| Table::new(Elf::map(&file)?));
        Some(identity)
    }
}
