//! The places in the source that a unit's kernels have their instructions from.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::shadow::dwarf::input::{Input, Reader};

/// A row of the line table.
#[derive(Clone, Copy)]
pub struct Row {
    pub address: u64,
    /// An index into [`Rows::files`].
    pub file: u32,
    /// 0 if there is none.
    pub line: u32,
    pub column: u32,
}

#[derive(Default)]
pub struct Rows {
    /// The source files, by their numbers in the unit.
    pub files: Vec<PathBuf>,
    /// The rows, in address order.
    rows: Vec<Row>,
}

impl Rows {
    pub fn new(input: &Input<'_>, unit: usize) -> Self {
        let files = source_files(input, unit);
        let Some(program) = input.units[unit].line_program.clone() else { return Self::default() };
        let (mut machine, mut rows) = (program.rows(), Vec::new());
        while let Ok(Some((_, row))) = machine.next_row() {
            let column = match row.column() {
                gimli::ColumnType::Column(column) => column.get() as u32,
                gimli::ColumnType::LeftEdge => 0,
            };
            let line = row.line().map_or(0, |line| line.get() as u32);
            if !row.end_sequence() {
                rows.push(Row {
                    address: row.address(),
                    file: row.file_index() as u32,
                    line,
                    column,
                });
            }
        }
        rows.sort_by_key(|row| row.address);
        Self { files, rows }
    }

    pub fn within(&self, code: &Range<u64>) -> &[Row] {
        let position = |address| self.rows.partition_point(|row| row.address < address);
        &self.rows[position(code.start)..position(code.end)]
    }
}

/// A unit's source files, by their numbers.
pub fn source_files(input: &Input<'_>, unit: usize) -> Vec<PathBuf> {
    let unit = input.unit(unit);
    let Some(header) = unit.line_program.as_ref().map(|it| it.header()) else { return Vec::new() };
    let path = |text: Option<Reader<'_>>| {
        Path::new(OsStr::from_bytes(text.unwrap_or_default().slice())).to_owned()
    };
    let file = |index| {
        let file = header.file(index)?;
        let directory = file.directory(header).and_then(|it| unit.attr_string(it).ok());
        let name = unit.attr_string(file.path_name()).ok();
        Some(path(unit.comp_dir).join(path(directory)).join(path(name)))
    };
    (0..=header.file_names().len() as u64).map(file).map(Option::unwrap_or_default).collect()
}
