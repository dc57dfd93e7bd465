//! Describes the functions of code that has only a line table, and the calls inlined into them.
//!
//! `-lineinfo` records inlining with a line operator of NVIDIA's own, which gdb does not know. It
//! becomes ordinary entries of `.debug_info`, with a line table of their own.

use std::collections::HashMap;
use std::ops::Range;

use gimli::write::{
    self, Address, AttributeValue, EndianVec, FileId, LineString, Unit, UnitEntryId,
};
use gimli::{EndianSlice, LineInstruction, LittleEndian, Reader as _};

use super::control::INSTRUCTION_SIZE;
use super::names;
use crate::isa::{Function, image, lines};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Takes the row of the call, counted from 1 in its sequence, and the offset of the callee's name.
const INLINED_CALL: gimli::DwLne = gimli::DwLne(0x90);
const SET_FUNCTION_NAME: gimli::DwLne = gimli::DwLne(0x91);
const MAX_DEPTH: usize = 200;
const ENCODING: gimli::Encoding =
    gimli::Encoding { format: gimli::Format::Dwarf32, version: 4, address_size: 8 };

/// Returns the new sections by name.
pub fn describe(lines: &[u8], names: &[u8], functions: &[Function]) -> Vec<(String, Vec<u8>)> {
    let mut dwarf = write::Dwarf::new();
    for program in lines::programs(lines).flatten() {
        let header = program.header().clone();
        // The header ends with the offset from which the table's names are counted.
        let program_start = lines::end(&header) - header.raw_program_buf().len();
        let base = lines[..program_start].last_chunk().map_or(0, |end| u32::from_le_bytes(*end));
        let names = names.get(base as usize..).unwrap_or_default();

        let mut builder = Builder::new(&header, names);
        read_sequences(program, |rows, end| builder.add_sequence(rows, end, functions));
        if let Some(unit) = builder.finish() {
            dwarf.units.add(unit);
        }
    }
    let mut sections = write::Sections::new(EndianVec::new(LittleEndian));
    let mut named = Vec::new();
    if dwarf.write(&mut sections).is_ok() {
        let Ok(()) = sections.for_each_mut(|id, data| {
            named.push((id.name().to_owned(), data.take()));
            Ok::<_, std::convert::Infallible>(())
        });
    }
    named.retain(|(_, data)| !data.is_empty());
    named
}

#[derive(Clone, Copy, PartialEq)]
struct Row {
    address: u64,
    file: u64,
    line: u64,
    /// The index of the calling row, and the offset of this function's name.
    inlined: Option<(usize, usize)>,
    /// The call has no instruction left, and serves only as the place of a call.
    is_crowded_out: bool,
}

fn read_sequences(
    mut program: gimli::IncompleteLineProgram<Reader<'_>>,
    mut visit: impl FnMut(&[Row], u64),
) -> Option<()> {
    let header = program.header().clone();
    let (mut instructions, mut state) = (header.instructions(), gimli::LineRow::new(&header));
    let (mut rows, mut call, mut name) = (Vec::new(), 0usize, 0);
    while let Some(instruction) = instructions.next_instruction(&header).ok()? {
        if let LineInstruction::UnknownExtended(opcode, mut operands) = instruction {
            if opcode == INLINED_CALL {
                call = operands.read_uleb128().ok()? as usize;
            }
            if opcode == INLINED_CALL || opcode == SET_FUNCTION_NAME {
                name = operands.read_uleb128().ok()? as usize;
            }
        }
        if !state.execute(instruction, &mut program).ok()? {
            continue;
        }
        if state.end_sequence() {
            make_room_for_calls(&mut rows, state.address());
            visit(&rows, state.address());
            rows = Vec::new();
            call = 0;
        } else if rows.last().is_none_or(|last: &Row| last.address <= state.address()) {
            let row = Row {
                address: state.address(),
                file: state.file_index(),
                line: state.line().map_or(0, |line| line.get().min(u32::MAX.into())),
                inlined: call.checked_sub(1).map(|row| (row, name)),
                is_crowded_out: false,
            };
            // ptxas 13 repeats the first row of some functions, and does not count the repeat.
            if rows.last() != Some(&row) {
                rows.push(row);
            }
        }
        state.reset(&header);
    }
    Some(())
}

/// A call's row has the address of its callee's first. gdb forgets such a row if the callee is in
/// another file, and a breakpoint on the line would slide away. So the call gets an instruction.
fn make_room_for_calls(rows: &mut [Row], end: u64) {
    let addresses: Vec<_> = rows.iter().map(|row| row.address).collect();
    for index in 1..rows.len() {
        let (before, row) = (rows[index - 1], &mut rows[index]);
        if addresses[index] == addresses[index - 1] {
            let next = addresses.get(addresses.partition_point(|other| *other <= row.address));
            let room = if row.file == before.file { 0 } else { INSTRUCTION_SIZE };
            row.address = before.address.saturating_add(room).min(next.copied().unwrap_or(end));
            row.is_crowded_out = row.address == next.copied().unwrap_or(end);
        }
    }
}

/// A function, or a call inlined into one.
struct Scope {
    id: UnitEntryId,
    parent: Option<usize>,
    depth: usize,
    code: Vec<Range<u64>>,
}

struct Builder<'a> {
    unit: Unit,
    names: &'a [u8],
    scopes: Vec<Scope>,
    /// Indices into `scopes`, by a function's entry.
    functions: HashMap<u64, usize>,
    /// Indices into `scopes`, by the caller's scope, the call's file and line, and the callee's
    /// name.
    calls: HashMap<(usize, u64, u64, usize), usize>,
    /// What the inlined calls are instances of, by name.
    origins: HashMap<usize, UnitEntryId>,
    /// Each file's copy and path, by its number in the input.
    files: Vec<Option<(FileId, Vec<u8>)>>,
}

impl<'a> Builder<'a> {
    fn new(header: &gimli::LineProgramHeader<Reader<'_>>, names: &'a [u8]) -> Self {
        let empty = || LineString::String(Vec::new());
        let mut lines =
            write::LineProgram::new(ENCODING, Default::default(), empty(), None, empty(), None);
        let copy = |index| {
            let (path, directory) = (path(header, index)?, lines.default_directory());
            Some((lines.add_file(LineString::String(path.clone()), directory, None), path))
        };
        let files = (0..=header.file_names().len() as u64).map(copy).collect();
        let mut unit = Unit::new(ENCODING, lines);
        let root = unit.get_mut(unit.root());
        root.set(gimli::DW_AT_producer, AttributeValue::String("a line table".into()));
        root.set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C_plus_plus));
        root.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
        let (scopes, functions, calls, origins) = Default::default();
        Self { unit, names, scopes, functions, calls, origins, files }
    }

    fn file(&self, row: &Row) -> Option<&(FileId, Vec<u8>)> {
        self.files.get(row.file as usize)?.as_ref()
    }

    fn add_lines(&mut self, rows: &[Row], end: u64) {
        let start = rows[0].address;
        if let Some((_, path)) = self.file(&rows[0]).cloned() {
            let root = self.unit.get_mut(self.unit.root());
            if root.get(gimli::DW_AT_name).is_none() {
                root.set(gimli::DW_AT_name, AttributeValue::String(path));
            }
        }
        self.unit.line_program.begin_sequence(Some(Address::Constant(start)));
        for row in rows.iter().filter(|row| !row.is_crowded_out) {
            let Some(&(file, _)) = self.file(row) else { continue };
            let next = self.unit.line_program.row();
            next.address_offset = row.address - start;
            next.file = file;
            next.line = row.line;
            self.unit.line_program.generate_row();
        }
        self.unit.line_program.end_sequence(end - start);
    }

    fn add_sequence(&mut self, rows: &[Row], end: u64, functions: &[Function]) {
        let is_code = |address| image::function_at(functions, address).is_some();
        let is_sound = rows.is_sorted_by_key(|row| row.address)
            && rows.first().is_some_and(|row| is_code(row.address))
            && rows.last().is_some_and(|row| row.address <= end && end - rows[0].address < 1 << 32);
        if !is_sound {
            return;
        }
        self.add_lines(rows, end);
        let mut scopes = Vec::<Option<usize>>::new();
        for (index, row) in rows.iter().enumerate() {
            let Some(function) = image::function_at(functions, row.address) else {
                scopes.push(None);
                continue;
            };
            let function = &functions[function];
            let caller = row.inlined.and_then(|(call, name)| {
                let is_here = function.range.contains(&rows.get(call)?.address);
                Some(((*scopes.get(call)?).filter(|_| is_here)?, rows[call], name))
            });
            let scope = match caller {
                Some((caller, call, name)) => self.call(caller, call, name),
                None => self.function(function),
            };
            scopes.push(Some(scope));
            let next = rows.get(index + 1).map_or(end, |next| next.address);
            self.cover(scope, row.address..next.min(function.range.end));
        }
    }

    fn function(&mut self, function: &Function) -> usize {
        if let Some(scope) = self.functions.get(&function.range.start) {
            return *scope;
        }
        let id = self.subprogram(&function.symbol);
        self.scopes.push(Scope { id, parent: None, depth: 0, code: vec![function.range.clone()] });
        self.functions.insert(function.range.start, self.scopes.len() - 1);
        self.scopes.len() - 1
    }

    fn call(&mut self, caller: usize, call: Row, name: usize) -> usize {
        let key = (caller, call.file, call.line, name);
        let depth = self.scopes[caller].depth + 1;
        if let Some(scope) = self.calls.get(&key).or((depth > MAX_DEPTH).then_some(&caller)) {
            return *scope;
        }
        let (origin, file) = (self.origin(name), self.file(&call).map(|(file, _)| *file));
        let id = self.unit.add(self.scopes[caller].id, gimli::DW_TAG_inlined_subroutine);
        let entry = self.unit.get_mut(id);
        entry.set(gimli::DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
        entry.set(gimli::DW_AT_call_file, AttributeValue::FileIndex(file));
        entry.set(gimli::DW_AT_call_line, AttributeValue::Udata(call.line));
        self.scopes.push(Scope { id, parent: Some(caller), depth, code: Vec::new() });
        self.calls.insert(key, self.scopes.len() - 1);
        self.scopes.len() - 1
    }

    fn origin(&mut self, name: usize) -> UnitEntryId {
        if let Some(id) = self.origins.get(&name) {
            return *id;
        }
        let symbol = self.names.get(name..).and_then(|rest| rest.split(|byte| *byte == 0).next());
        let symbol = symbol.filter(|symbol| !symbol.is_empty()).unwrap_or(b"__inlined");
        let id = self.subprogram(&String::from_utf8_lossy(symbol));
        let inlined = AttributeValue::Inline(gimli::DW_INL_inlined);
        self.unit.get_mut(id).set(gimli::DW_AT_inline, inlined);
        self.origins.insert(name, id);
        id
    }

    fn subprogram(&mut self, symbol: &str) -> UnitEntryId {
        let name = names::private_name(symbol).unwrap_or_else(|| image::demangle(symbol));
        let id = self.unit.add(self.unit.root(), gimli::DW_TAG_subprogram);
        let entry = self.unit.get_mut(id);
        entry.set(gimli::DW_AT_name, AttributeValue::String(image::unqualified(&name).into()));
        entry.set(gimli::DW_AT_linkage_name, AttributeValue::String(symbol.into()));
        entry.set(gimli::DW_AT_external, AttributeValue::Flag(true));
        id
    }

    /// Adds code to an inlined call, and to those around it.
    fn cover(&mut self, mut scope: usize, code: Range<u64>) {
        while let Some(parent) = self.scopes[scope].parent.filter(|_| !code.is_empty()) {
            match self.scopes[scope].code.last_mut() {
                Some(last) if last.end == code.start => last.end = code.end,
                _ => self.scopes[scope].code.push(code.clone()),
            }
            scope = parent;
        }
    }

    fn finish(mut self) -> Option<Unit> {
        self.scopes.first()?;
        for scope in self.scopes.iter().filter(|scope| !scope.code.is_empty()) {
            let ranges = scope.code.iter().map(|range| write::Range::StartEnd {
                begin: Address::Constant(range.start),
                end: Address::Constant(range.end),
            });
            let list = self.unit.ranges.add(write::RangeList(ranges.collect()));
            let ranges = AttributeValue::RangeListRef(list);
            self.unit.get_mut(scope.id).set(gimli::DW_AT_ranges, ranges);
        }
        Some(self.unit)
    }
}

fn path(header: &gimli::LineProgramHeader<Reader<'_>>, index: u64) -> Option<Vec<u8>> {
    let text = |value: gimli::AttributeValue<Reader<'_>>| {
        let text = value.string_value(&Default::default())?.to_vec();
        Some(text).filter(|text| !text.is_empty())
    };
    let file = header.file(index)?;
    let name = text(file.path_name())?;
    let directory = file.directory(header).and_then(text).filter(|_| !name.starts_with(b"/"));
    Some(directory.map_or(name.clone(), |directory| [directory, name].join(&b'/')))
}
