//! Copies line tables, and keeps an index of them for the server's own messages.

use std::collections::HashMap;
use std::ops::Range;

use gimli::write::{Address, FileId, LineProgram, LineString};
use gimli::{IncompleteLineProgram, Section as _};

use super::ENCODING;
use super::input::{Input, Reader};
use super::output::Output;
use super::statements::{self, Line, Row};
use super::survey::Survey;
use super::tables::Tables;
use crate::isa::{FastSet, Function, lines};

const LINES_LEFT_OUT: &str = "some lines are left out";

/// What a unit has to know of its line table in the shadow.
#[derive(Default)]
pub struct Copied {
    pub offset: Option<usize>,
    /// The files' numbers, by those in the input.
    pub files: Vec<Option<u64>>,
    pub first_file: String,
    /// The code that has lines.
    pub code: Vec<Range<u64>>,
}

/// A line table that is being written.
struct Table {
    program: LineProgram,
    /// The files, by their number in the input.
    files: Vec<Option<FileId>>,
    code: Vec<Range<u64>>,
}

/// The part of a sequence that is in one function.
struct Piece<'a> {
    rows: Vec<Row>,
    range: Range<u64>,
    /// A function that is described piecemeal is not decoded again for each piece.
    to_decode: Option<&'a Function>,
}

/// Returns a copy for each unit, and then one for each line table that no unit has.
pub fn copy_all(
    input: &Input<'_>,
    survey: &Survey<'_>,
    output: &mut Output,
    tables: &mut Tables,
) -> Vec<Copied> {
    let mut copies = Vec::new();
    for (unit, survey) in input.units.iter().zip(&survey.units) {
        // A type's unit borrows the line table of the code.
        let is_type = matches!(unit.header.type_(), gimli::UnitType::Type { .. });
        let program = unit.line_program.clone().filter(|_| !is_type);
        let copy = |it| copy(input, it, unit.comp_dir, survey.is_optimized, output, tables);
        copies.push(program.map(copy).unwrap_or_default());
    }
    let programs = input.units.iter().filter_map(|unit| unit.line_program.as_ref());
    let claimed: FastSet<_> = programs.map(|program| program.header().offset().0).collect();
    for program in lines::programs(input.dwarf.debug_line.reader().slice()) {
        match program {
            Ok(program) if claimed.contains(&program.header().offset().0) => {}
            Ok(program) => copies.push(copy(input, program, None, true, output, tables)),
            Err(error) => tables.report(LINES_LEFT_OUT, error),
        }
    }
    copies
}

fn copy<'a>(
    input: &Input<'a>,
    program: IncompleteLineProgram<Reader<'a>>,
    directory: Option<Reader<'a>>,
    is_optimized: bool,
    output: &mut Output,
    tables: &mut Tables,
) -> Copied {
    let first_file = tables.lines.files.len();
    let mut table = copy_files(input, program.header(), directory, &mut tables.lines.files);
    let is_known = |file: u64| table.files.get(file as usize).is_some_and(Option::is_some);
    for Piece { rows, range, to_decode } in pieces(input, read_sequences(program, is_known, tables))
    {
        let outline = to_decode.map(|function| input.code.outline(function)).unwrap_or_default();
        let rows = statements::tidy(&rows, range.end, &outline, is_optimized);
        if let Some(body) = rows.iter().find(|row| row.ends_prologue) {
            tables.bodies.insert(range.start, body.address);
        }
        tables.lines.add(&rows, range.end, first_file as u32);
        table.add_sequence(&rows, range);
    }

    let offset = match output.line_program(&table.program) {
        Ok(offset) => offset,
        Err(error) => {
            tables.report(LINES_LEFT_OUT, error);
            return Copied::default();
        }
    };
    let numbers: HashMap<_, _> = table.program.files().map(|(id, ..)| id).zip(1..).collect();
    let first_file = tables.lines.files[first_file..].iter().find(|name| !name.is_empty());
    Copied {
        offset: Some(offset),
        files: table.files.iter().map(|file| file.map(|id| numbers[&id])).collect(),
        first_file: first_file.cloned().unwrap_or_default(),
        code: table.code,
    }
}

fn pieces<'a>(input: &Input<'a>, sequences: Vec<(Vec<Row>, u64)>) -> Vec<Piece<'a>> {
    let (mut pieces, mut seen) = (Vec::new(), FastSet::default());
    for (rows, end) in sequences.into_iter().filter(|(rows, _)| input.is_code(rows[0].address)) {
        let mut rest = &rows[..];
        while let Some(first) = rest.first() {
            let Some(function) = input.code.function_at(first.address) else {
                rest = &rest[1..];
                continue;
            };
            let range = first.address..end.min(function.range.end);
            let rows;
            (rows, rest) = rest.split_at(rest.partition_point(|row| row.address < range.end));
            let body = input.code.prologue_end(function).filter(|at| range.contains(at));
            let mut rows = with_prologue_end(rows, body);
            begin_no_sooner(&mut rows, input.code.sure_start(function).min(range.end - 1));
            let to_decode = seen.insert(function.range.start).then_some(function);
            pieces.push(Piece { rows, range, to_decode });
        }
    }
    pieces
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

impl Table {
    fn add_sequence(&mut self, rows: &[Row], range: Range<u64>) {
        if rows.is_empty() {
            return;
        }
        self.program.begin_sequence(Some(Address::Constant(range.start)));
        for row in rows {
            let Some(file) = self.files[row.line.file as usize] else { continue };
            let next = self.program.row();
            next.address_offset = row.address - range.start;
            next.file = file;
            next.line = row.line.number.into();
            next.is_statement = row.is_statement;
            next.prologue_end = row.ends_prologue;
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
) -> Table {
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
    Table { program, files, code: Vec::new() }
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
                tables.report(LINES_LEFT_OUT, error);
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
