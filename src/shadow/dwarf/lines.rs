//! Copies line tables, and keeps an index of them for the server's own messages.

use std::collections::HashSet;
use std::ops::Range;

use gimli::write::{self, Address, AttributeValue, FileId, LineProgram, LineString};
use gimli::{DebugLineOffset, IncompleteLineProgram, Section as _};

use super::input::{Input, Reader};
use super::shared::Shared;
use super::statements::{self, Line, Row};
use super::{ENCODING, Tables, entries};
use crate::isa::image;

/// Finds the line of an address.
#[derive(Default)]
pub struct Index {
    /// Where each row starts, with `None` where a function ends. Files are indices into `files`.
    rows: Vec<(u64, Option<Line>)>,
    files: Vec<String>,
    /// Where those rows start that are no statement, and have the line of the row before.
    sequels: HashSet<u64>,
}

impl Index {
    pub fn find(&self, address: u64) -> Option<(&str, u32)> {
        let after = self.rows.partition_point(|(start, _)| *start <= address);
        let line = self.rows[..after].last()?.1?;
        Some((&self.files[line.file as usize], line.number))
    }

    /// The end of the rows from this address on that only carry on the line before it.
    pub fn past_sequels(&self, address: u64) -> u64 {
        if !self.sequels.contains(&address) {
            return address;
        }
        let later = &self.rows[self.rows.partition_point(|(start, _)| *start <= address)..];
        let mut starts = later.iter().map(|(start, _)| *start);
        starts.find(|start| !self.sequels.contains(start)).unwrap_or(address)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(super) fn sort(&mut self) {
        self.rows.sort_by_key(|(address, line)| (*address, line.is_some()));
    }
}

pub struct Copy {
    pub program: LineProgram,
    /// By their number in the input.
    pub files: Vec<Option<FileId>>,
    /// The code that has lines.
    pub code: Vec<Range<u64>>,
}

pub fn copy<'a>(
    input: &Input<'a>,
    program: IncompleteLineProgram<Reader<'a>>,
    directory: Option<Reader<'a>>,
    is_optimized: bool,
    tables: &mut Tables,
) -> Copy {
    let first_file = tables.lines.files.len() as u32;
    let mut copy = copy_files(input, program.header(), directory, &mut tables.lines.files);
    let is_known = |file: u64| copy.files.get(file as usize).is_some_and(Option::is_some);
    let sequences = read_sequences(program, is_known, tables);
    let functions = input.code.functions();
    let mut seen = HashSet::new();
    for (rows, end) in sequences.into_iter().filter(|(rows, _)| input.is_code(rows[0].address)) {
        let function_of = |row: &Row| image::function_at(functions, row.address);
        for rows in rows.chunk_by(|a, b| function_of(a) == function_of(b)) {
            let Some(index) = function_of(&rows[0]) else { continue };
            let range = rows[0].address..end.min(functions[index].range.end);
            // A function that is described piecemeal is not decoded again for each piece.
            let outline = seen.insert(index).then(|| input.code.outline(&functions[index]));
            let outline = outline.unwrap_or_default();
            let body = input.code.prologue_end(&functions[index]).filter(|at| range.contains(at));
            let mut rows = with_prologue_end(rows, body);
            begin_no_sooner(
                &mut rows,
                input.code.sure_start(&functions[index]).min(range.end.saturating_sub(1)),
            );
            let rows = statements::tidy(&rows, range.end, &outline, is_optimized);
            if let Some(body) = rows.iter().find(|row| row.ends_prologue) {
                tables.bodies.insert(range.start, body.address);
            }
            let is_sequel = |pair: &&[Row]| pair[0].line == pair[1].line && !pair[1].is_statement;
            tables
                .lines
                .sequels
                .extend(rows.windows(2).filter(is_sequel).map(|two| two[1].address));
            let indexed = |row: &Row| Line { file: first_file + row.line.file, ..row.line };
            tables.lines.rows.extend(rows.iter().map(|row| (row.address, Some(indexed(row)))));
            tables.lines.rows.extend(rows.first().map(|_| (range.end, None)));
            copy.add_sequence(&rows, range);
        }
    }
    copy
}

/// Marks the row at `body`, which is made if there is none. The prologue ends no later than the
/// first row does.
fn with_prologue_end(rows: &[Row], body: Option<u64>) -> Vec<Row> {
    let mut rows = rows.to_vec();
    let Some(body) = body else { return rows };
    let body = rows.get(1).map_or(body, |second| body.min(second.address));
    let index = rows.partition_point(|row| row.address <= body) - 1;
    let marked = Row { address: body, ends_prologue: true, ..rows[index] };
    if rows[index].address == body {
        rows[index] = marked
    } else {
        rows.insert(index + 1, marked)
    }
    rows
}

/// Keeps breakpoints out of the code before `start`, which waves may skip.
fn begin_no_sooner(rows: &mut Vec<Row>, start: u64) {
    let skipped = rows.partition_point(|row| row.address < start);
    if skipped == 0 {
        return;
    }
    rows.drain(1..skipped);
    rows[0].ends_prologue = false;
    if rows.len() == 1 {
        rows.push(Row { address: start, ..rows[0] });
    }
    rows[1].ends_prologue |= rows.iter().all(|row| !row.ends_prologue);
}

/// Gives a unit to each line table that has none, as when a compiler emits nothing else.
pub fn copy_unclaimed(
    input: &Input<'_>,
    shared: &Shared,
    output: &mut write::Dwarf,
    tables: &mut Tables,
) {
    let programs = input.units.iter().filter_map(|unit| unit.line_program.as_ref());
    let claimed: HashSet<_> = programs.map(|program| program.header().offset().0).collect();
    let mut offset = 0;
    while offset < input.dwarf.debug_line.reader().len() {
        let program = match input.dwarf.debug_line.program(DebugLineOffset(offset), 8, None, None) {
            Ok(program) => program,
            Err(error) => return tables.report("some lines are left out", error),
        };
        let header = program.header();
        let size = header.unit_length() + usize::from(header.format().initial_length_size());
        if !claimed.contains(&offset) {
            let first_file = tables.lines.files.len();
            let copy = copy(input, program, None, true, tables);
            let name = tables.lines.files[first_file..].iter().find(|name| !name.is_empty());
            let mut unit = write::Unit::new(ENCODING, copy.program);
            let root = unit.get_mut(unit.root());
            let name = name.cloned().unwrap_or_default();
            root.set(gimli::DW_AT_name, AttributeValue::String(name.into()));
            root.set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C_plus_plus));
            entries::finish_root(&mut unit, "a line table", &copy.code, shared);
            output.units.add(unit);
        }
        offset += size;
    }
}

impl Copy {
    fn add_sequence(&mut self, rows: &[Row], range: Range<u64>) {
        if rows.is_empty() {
            return;
        }
        self.program.begin_sequence(Some(Address::Constant(range.start)));
        for row in rows {
            let Some(file) = self.files[row.line.file as usize] else { continue };
            let next = self.program.row();
            next.address_offset = row.address - range.start;
            (next.file, next.line) = (file, row.line.number.into());
            (next.is_statement, next.prologue_end) = (row.is_statement, row.ends_prologue);
            self.program.generate_row();
        }
        self.program.end_sequence(range.end - range.start);
        self.code.push(range);
    }
}

/// Starts a program with the same files, and adds each one's name as gdb shows it to `names`.
fn copy_files<'a>(
    input: &Input<'a>,
    header: &gimli::LineProgramHeader<Reader<'a>>,
    working_directory: Option<Reader<'a>>,
    names: &mut Vec<String>,
) -> Copy {
    let text = |value| Some(input.dwarf.attr_line_string(value).ok()?.slice());
    let string = |bytes: &[u8]| LineString::String(bytes.to_vec());
    let working = working_directory.map_or(&b""[..], |directory| directory.slice());
    let mut program =
        LineProgram::new(ENCODING, Default::default(), string(working), None, string(b""), None);
    let mut files = Vec::new();
    for index in 0..=header.file_names().len() as u64 {
        let mut path = Vec::new();
        if let Some(file) = header.file(index)
            && let Some(name) = text(file.path_name()).filter(|name| !name.is_empty())
        {
            let directory = file.directory(header).and_then(text).filter(|directory| {
                !name.starts_with(b"/") && !directory.is_empty() && *directory != working
            });
            path = directory.map_or_else(|| name.to_vec(), |dir| [dir, name].join(&b'/'));
        }
        let directory = program.default_directory();
        files.push((!path.is_empty()).then(|| program.add_file(string(&path), directory, None)));
        names.push(String::from_utf8_lossy(&path).into_owned());
    }
    Copy { program, files, code: Vec::new() }
}

/// The rows of each sequence, of which there is at least one, and the address where it ends.
fn read_sequences(
    program: IncompleteLineProgram<Reader<'_>>,
    is_known_file: impl Fn(u64) -> bool,
    tables: &mut Tables,
) -> Vec<(Vec<Row>, u64)> {
    let (mut sequences, mut rows) = (Vec::new(), Vec::<Row>::new());
    let mut machine = program.rows();
    loop {
        let row = match machine.next_row() {
            Ok(Some((_, row))) => row,
            Ok(None) => return sequences,
            Err(error) => {
                tables.report("some lines are left out", error);
                return sequences;
            }
        };
        let address = row.address();
        if row.end_sequence() {
            rows.retain(|row| row.address < address);
            if !rows.is_empty() {
                sequences.push((std::mem::take(&mut rows), address));
            }
        } else if rows.last().is_none_or(|last| last.address <= address) {
            let number = row.line().and_then(|line| u32::try_from(line.get()).ok());
            let number = number.filter(|_| is_known_file(row.file_index()));
            let line = number.map(|number| Line { file: row.file_index() as u32, number });
            rows.push(Row {
                address,
                line: line.unwrap_or(Line::NONE),
                is_statement: row.is_stmt(),
                ends_prologue: row.prologue_end(),
            });
        }
    }
}
