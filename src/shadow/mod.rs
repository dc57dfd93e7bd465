//! Dresses GPU code and waves as x86-64, which is all that a stock gdb understands.
//!
//! A [`Shadow`] is the static half: an ELF file with a code object's symbols, lines and types. A
//! [`LaneView`] is the live half: the registers and memory to which that file refers.
//! `docs/internals/shadows.md` tells how the two fit together.

pub mod address_map;
mod bytecode;
mod calls;
mod classes;
mod coordinates;
mod delivery;
mod dummy_frame;
mod dwarf;
mod elf;
pub mod expression;
mod filler;
mod inferior_call;
mod map;
mod naming;
mod result;
mod signature;
mod small_floats;
mod view;
pub mod window;
mod x86;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashSet;
use std::fmt;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use object::{Object, ObjectSegment};

use crate::isa::image::{self, Datum, Elf, Layout, Section, demangle};
use crate::isa::{Code, Detail, Function, Isa, Outline, Result, WaveState, Written, shortened};
pub use calls::active_lanes;
pub use coordinates::{Scope, read_builtin};
pub use dummy_frame::DummyFrame;
pub use elf::File;
use expression::Symbols;
pub use inferior_call::InferiorCall;
pub use map::{CodeMap, Placed};
pub use naming::{Naming, content_at};
pub use result::Callees;
pub use view::{LaneView, ended_register};

const TOMBSTONE_SYMBOL: &str = "__wave_ended";
const TOMBSTONE_SIZE: u64 = 16;
/// The second half of a tombstone serves as the call stub.
const CALL_STUB_OFFSET: u64 = TOMBSTONE_SIZE / 2;

/// One code object, parsed once. All addresses are the image's own.
pub struct Shadow {
    image: Arc<[u8]>,
    code: Box<dyn Code>,
    sections: Vec<Section>,
    /// The addresses of the words that the loader fills in, in order.
    relocated: Vec<u64>,
    extent: Range<u64>,
    ranges: Vec<Range<u64>>,
    tombstone: u64,
    /// Tells this code object's windows from those of others.
    stamp: u32,
    file: Arc<File>,
    file_without_bfloat16: OnceCell<Arc<File>>,
    tables: dwarf::Tables,
    symbols: OnceCell<std::result::Result<Symbols, expression::Error>>,
    /// For each function.
    outlines: Vec<OnceCell<Vec<Outline>>>,
    kernels: Vec<Kernel>,
    /// In address order.
    variables: Vec<Variable>,
    debug_level: DebugLevel,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// Demangled, without a parameter list.
    pub function: Option<String>,
    /// The file's name as gdb shows it, and the line.
    pub line: Option<(String, u32)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    pub symbol: String,
    /// As [`Place::function`].
    pub name: String,
    pub entry: u64,
    /// The first instruction after the prologue.
    pub body: u64,
}

impl Kernel {
    /// Whether the user may mean this kernel by a name, which need have no namespace or arguments.
    pub fn is(&self, name: &str) -> bool {
        let plain = self.name.split('<').next().unwrap_or_default();
        let last = plain.rsplit("::").next().unwrap_or_default();
        [&self.symbol, &self.name, &shortened(&self.name), plain, last].contains(&name)
    }
}

/// A `__device__`, `__constant__` or `__managed__` variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub symbol: String,
    /// Demangled, as the source has it.
    pub name: String,
    pub address: u64,
    pub size: u64,
    /// If its address has only the first value, that of the pointer to the variable itself.
    pub pointer: Option<u64>,
}

/// How much debug information a code object has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugLevel {
    pub detail: Detail,
    advice: Option<&'static str>,
}

impl DebugLevel {
    /// Names the compiler flag that would give more.
    pub fn advice(self) -> Option<&'static str> {
        self.advice
    }
}

impl fmt::Display for DebugLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self.detail {
            Detail::None => "no debug information",
            Detail::Lines => "lines only",
            Detail::Optimized => "lines and some variables (optimized)",
            Detail::Full => "lines and variables",
        })
    }
}

impl Shadow {
    /// DWARF that cannot be understood costs only itself: see [`Shadow::problems`].
    pub fn new(isa: &'static dyn Isa, image: Arc<[u8]>) -> Result<Self> {
        let file = image::parse(&image)?;
        image::admit(&file)?;
        let code = isa.open(image.clone())?;
        let layout = match code.layout() {
            Some(layout) => Cow::Borrowed(layout),
            None => Cow::Owned(Layout::standard(&file)?),
        };
        let (sections, stamp) = (layout.sections.clone(), stamp(&image));
        let (extent, ranges, tombstone) = if layout.is_scattered {
            let tombstone = address_map::TOMBSTONES.start + TOMBSTONE_SIZE * u64::from(stamp);
            let ranges = sections.iter().map(|section| section.range.clone());
            let ranges =
                union(ranges.chain(std::iter::once(tombstone..tombstone + TOMBSTONE_SIZE)));
            let code = code.functions().first().zip(code.functions().last());
            let extent = code.map(|(first, last)| first.range.start..last.range.end);
            (extent.unwrap_or(ranges[0].clone()), ranges, tombstone)
        } else {
            let (extent, tombstone) = extent_and_tombstone(&file, &sections);
            (extent.clone(), vec![extent], tombstone)
        };
        let variables = variables(&layout, &*code);
        let (debug_sections, tables) = dwarf::translate(&file, &layout, &*code, stamp);
        let contents = elf::Contents {
            sections: &sections,
            code: &*code,
            variables: &variables,
            tombstone,
            debug_sections,
        };
        let written = elf::write(contents)?;
        let mut relocated = layout.relocated.clone();
        relocated.sort_unstable();
        let kernels = code.functions().iter().filter(|function| function.is_kernel);
        let kernels = kernels
            .map(|function| Kernel {
                symbol: function.symbol.clone(),
                name: source_name(&*code, &function.symbol),
                entry: function.range.start,
                body: tables.body(function.range.start),
            })
            .collect();
        let advice =
            isa.advice(tables.detail).or(tables.lacks_classes.then_some(dwarf::CLASS_ADVICE));
        Ok(Self {
            image: image.clone(),
            outlines: vec![OnceCell::new(); code.functions().len()],
            debug_level: DebugLevel { detail: tables.detail, advice },
            code,
            sections,
            relocated,
            extent,
            ranges,
            tombstone,
            stamp,
            file: Arc::new(written),
            file_without_bfloat16: OnceCell::new(),
            symbols: OnceCell::new(),
            tables,
            kernels,
            variables,
        })
    }

    pub fn is_of(&self, image: &[u8]) -> bool {
        *self.image == *image
    }

    pub fn image(&self) -> Arc<[u8]> {
        Arc::clone(&self.image)
    }

    /// An x86-64 shared library, for gdb to load with the code object's bias.
    pub fn file(&self, client_knows_bfloat16: bool) -> Arc<File> {
        if client_knows_bfloat16 {
            return Arc::clone(&self.file);
        }
        Arc::clone(self.file_without_bfloat16.get_or_init(|| {
            let [bfloat16, refusal] = dwarf::bfloat16_and_refusal();
            let changed = self.file.overwritten(&bfloat16, &refusal);
            changed.map_or_else(|| Arc::clone(&self.file), Arc::new)
        }))
    }

    /// A copy of that file's bytes.
    pub fn elf(&self) -> Vec<u8> {
        self.file.to_vec()
    }

    /// From the first address that the image takes to the last, or if it is scattered, from its
    /// first function to its last.
    pub fn extent(&self) -> Range<u64> {
        self.extent.clone()
    }

    /// All the addresses that the image takes, in order.
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.code_range(address).is_some()
    }

    /// Serves x86 filler in place of GPU instructions, and returns how many leading bytes it did.
    pub fn read_code(&self, address: u64, buffer: &mut [u8]) -> usize {
        let Some(range) = self.code_range(address) else { return 0 };
        let count = buffer.len().min((range.end - address) as usize);
        for (byte, address) in buffer[..count].iter_mut().zip(address..) {
            *byte = filler::byte(self.instruction_at(address), address);
        }
        count
    }

    /// Whether the filler here is a jump.
    pub fn looks_like_jump(&self, address: u64) -> bool {
        self.instruction_at(address).is_some_and(|outline| outline.flow != crate::isa::Flow::Next)
    }

    /// Serves the data that the image starts with, and returns how many leading bytes it did.
    pub fn read_data(&self, address: u64, buffer: &mut [u8]) -> usize {
        let section = image::section_at(&self.sections, address);
        let Some(section) = section.filter(|section| !section.is_code) else { return 0 };
        let next = self.relocated.partition_point(|word| word.saturating_add(8) <= address);
        let end = self.relocated.get(next).map_or(u64::MAX, |word| *word).min(section.range.end);
        let count = buffer.len().min(end.saturating_sub(address) as usize);
        match section.bytes_from(&self.image, address) {
            Some(bytes) => buffer[..count].copy_from_slice(&bytes[..count]),
            None => buffer[..count].fill(0),
        }
        count
    }

    pub fn place(&self, address: u64) -> Place {
        if self.tombstone_range().contains(&address) {
            return Place { function: Some(TOMBSTONE_SYMBOL.into()), line: None };
        }
        Place {
            function: self.code.function_at(address).map(|it| source_name(&*self.code, &it.symbol)),
            line: self.tables.lines.find(address).map(|(file, line)| (file.to_owned(), line)),
        }
    }

    /// The names that gdb has at an address, from the innermost inlined call outwards.
    pub fn scopes(
        &self,
        address: u64,
    ) -> std::result::Result<Vec<expression::Scope<'_>>, expression::Error> {
        self.symbols
            .get_or_init(|| Symbols::of(&self.elf()))
            .as_ref()
            .map_err(Clone::clone)?
            .scopes(address)
    }

    /// Where a step that is to end at this address may as well go on to, since gdb would not stop
    /// in between.
    pub fn end_of_step(&self, address: u64) -> u64 {
        if self.code.is_optimized() { address } else { self.tables.lines.past_sequels(address) }
    }

    /// The stretch around `address` of the outermost inlined call that `from` is not in, or else
    /// that of the innermost.
    pub fn inlined_call(&self, address: u64, from: u64) -> Option<Range<u64>> {
        self.tables.inlined.find(&*self.code, address, from)
    }

    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    pub fn variable(&self, symbol: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.symbol == symbol)
    }

    pub fn variable_at(&self, address: u64) -> Option<&Variable> {
        let after = self.variables.partition_point(|variable| variable.address <= address);
        self.variables[..after].last().filter(|last| address - last.address < last.size)
    }

    /// Where a wave that has ended is shown: in an outermost frame with no line.
    pub fn tombstone(&self) -> u64 {
        self.tombstone
    }

    /// Where a wave is shown that is on its way into a function: in `.plt`, with no line.
    pub fn call_stub(&self) -> u64 {
        self.tombstone + CALL_STUB_OFFSET
    }

    pub fn functions(&self) -> &[Function] {
        self.code.functions()
    }

    pub fn function_at(&self, address: u64) -> Option<&Function> {
        self.code.function_at(address)
    }

    /// The end of the prologue of the function that starts at `entry`.
    pub fn body(&self, entry: u64) -> u64 {
        self.tables.body(entry)
    }

    /// The offset in shared memory at which the part begins that a launch of this kernel sizes.
    pub fn dynamic_shared_start(&self, entry: u64) -> Option<u64> {
        self.tables.shared.get(&(entry, dwarf::DYNAMIC_SLOT)).copied()
    }

    pub fn target(&self) -> &str {
        self.code.target()
    }

    pub fn debug_level(&self) -> DebugLevel {
        self.debug_level
    }

    /// What had to be left out of the shadow, and why.
    pub fn problems(&self) -> &[String] {
        &self.tables.problems
    }

    /// The length and text of an instruction. Addresses in the text have `bias` added.
    pub fn disassemble(&self, address: u64, bias: u64) -> Result<(usize, String)> {
        self.code.disassemble(address, bias)
    }

    pub fn stores(&self, function: &Function) -> Vec<u64> {
        self.code.stores(function)
    }

    pub fn written(&self, address: u64, wave: &mut dyn WaveState) -> Result<Written> {
        self.code.written(address, wave)
    }

    fn tombstone_range(&self) -> Range<u64> {
        self.tombstone..self.tombstone + TOMBSTONE_SIZE
    }

    fn code_range(&self, address: u64) -> Option<Range<u64>> {
        match image::section_at(&self.sections, address) {
            Some(section) => section.is_code.then(|| section.range.clone()),
            None => Some(self.tombstone_range()).filter(|range| range.contains(&address)),
        }
    }

    fn instruction_at(&self, address: u64) -> Option<&Outline> {
        let functions = self.code.functions();
        let index = image::function_at(functions, address)?;
        let outline = self.outlines[index].get_or_init(|| self.code.outline(&functions[index]));
        outline.get(outline.partition_point(|instruction| instruction.end() <= address))
    }

    /// Whether the function at this address has yet to store its arguments.
    fn is_in_prologue(&self, address: u64) -> bool {
        let function = self.code.function_at(address);
        function.is_some_and(|function| address < self.tables.body(function.range.start))
    }
}

/// The tombstone takes the place of loaded ELF headers, where there are some, so that it cannot
/// collide with whatever is loaded next to the image.
fn extent_and_tombstone(file: &Elf<'_>, sections: &[Section]) -> (Range<u64>, u64) {
    let first = sections.first().map_or(0, |section| section.range.start);
    let end = sections.iter().map(|section| section.range.end).max().unwrap_or(0);
    let start = file.segments().map(|segment| segment.address()).fold(first, u64::min);
    if first - start >= 2 * TOMBSTONE_SIZE {
        (start..end, start + TOMBSTONE_SIZE)
    } else {
        let tombstone = end.next_multiple_of(TOMBSTONE_SIZE).max(TOMBSTONE_SIZE);
        (start..tombstone + TOMBSTONE_SIZE, tombstone)
    }
}

fn stamp(image: &[u8]) -> u32 {
    foldhash::quality::FixedState::default().hash_one(image) as u32
}

/// Joins those that touch.
fn union(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    ranges
}

/// Without a parameter list.
fn source_name(code: &dyn Code, symbol: &str) -> String {
    code.source_name(symbol).unwrap_or_else(|| demangle(symbol))
}

fn variables(layout: &Layout, code: &dyn Code) -> Vec<Variable> {
    let pointers = layout.managed_pointers();
    let hidden: HashSet<_> = pointers.values().collect();
    let variables = layout.variables.iter().filter(|datum| !hidden.contains(&datum.address));
    let variables = variables.filter(|datum| !code.is_internal(&datum.symbol));
    let variables = variables.cloned().map(|Datum { symbol, address, size }| {
        let (name, pointer) = (source_name(code, &symbol), pointers.get(&address).copied());
        Variable { name, symbol, address, size, pointer }
    });
    let mut variables = Vec::from_iter(variables.filter(|it| !dwarf::is_builtin(&it.name)));
    variables.sort_by_key(|variable| (variable.address, variable.size));
    variables
}
