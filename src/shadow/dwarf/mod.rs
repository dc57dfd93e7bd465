//! Translates a code object's DWARF into DWARF 4 that gdb can evaluate for x86-64.
//!
//! One pass surveys the entries. Then the lines are tidied, and a second pass copies the entries
//! with new locations.

mod attributes;
mod builtins;
mod draft;
mod drafter;
mod entries;
mod input;
mod lines;
mod locations;
mod numbering;
mod output;
mod pointers;
mod shared;
mod statements;
mod survey;
mod symbols;
mod types;
mod units;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use gimli::{Encoding, EndianSlice, Format, LittleEndian};
use object::{Object, ObjectSection};

use crate::isa::expression::Op;
use crate::isa::image::{Elf, Layout};
use crate::isa::{Code, Detail};
pub use builtins::{VECTOR_SIZE, is_builtin, values as builtin_values};
use input::Input;
use output::Output;

/// Every gdb since version 7 reads this well.
const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };
const MAX_PROBLEMS: usize = 20;

/// What the server keeps in order to answer for the DWARF that it wrote.
pub struct Tables {
    pub detail: Detail,
    pub lines: lines::Index,
    pub slots: Vec<Slot>,
    /// The offset in shared memory for a kernel's entry and a shared slot.
    pub shared: HashMap<(u64, usize), u64>,
    pub problems: Vec<String>,
    /// In address order.
    frame_bases: Vec<(Range<u64>, Vec<Op>)>,
    /// Where the prologue ends, by a function's entry.
    bodies: HashMap<u64, u64>,
}

/// A location expression that the server evaluates for gdb.
pub struct Slot {
    /// Where it is valid.
    pub range: Range<u64>,
    pub ops: Box<[Op]>,
    /// The variable's size.
    pub size: u64,
    /// The runs of its bytes that have a place. The shadow tells gdb that the rest have none.
    pub known: Box<[Range<u64>]>,
}

impl Tables {
    pub fn frame_base(&self, address: u64) -> Option<&[Op]> {
        let after = self.frame_bases.partition_point(|(range, _)| range.start <= address);
        let (range, ops) = self.frame_bases[..after].last()?;
        range.contains(&address).then_some(ops)
    }

    /// The end of the prologue of the function that starts at `entry`.
    pub fn body(&self, entry: u64) -> u64 {
        self.bodies.get(&entry).copied().unwrap_or(entry)
    }

    fn report(&mut self, what: &str, why: impl std::fmt::Display) {
        let problem = format!("{what}: {why}");
        if self.problems.len() < MAX_PROBLEMS && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }
}

/// Returns the shadow's debug sections by name, and the tables that go with them.
pub fn translate(
    file: &Elf<'_>,
    layout: &Layout,
    code: &dyn Code,
    stamp: u32,
) -> (Vec<(&'static str, Vec<u8>)>, Tables) {
    let mut tables = Tables {
        detail: Detail::None,
        lines: lines::Index::default(),
        slots: Vec::new(),
        shared: HashMap::new(),
        problems: code.problems().to_vec(),
        frame_bases: Vec::new(),
        bodies: HashMap::new(),
    };
    let Ok(data) = gimli::DwarfSections::load(|id| {
        let replaced = layout.debug_sections.get(id.name()).map(Cow::from);
        let data = replaced.unwrap_or_else(|| section_data(file, id.name(), &mut tables));
        Ok::<_, std::convert::Infallible>(data)
    });
    let dwarf = data.borrow(|data| EndianSlice::new(data, LittleEndian));
    let input = Input::new(dwarf, layout, code, &mut tables);
    let survey = survey::Survey::new(&input, &mut tables);
    let shared = shared::Shared::new(&input, &survey, file, stamp, &mut tables);

    let mut output = Output::new(survey.count);
    let lines = lines::copy_all(&input, &survey, &mut output, &mut tables);
    let (claimed, unclaimed) = lines.split_at(input.units.len());
    entries::copy(&input, &survey, &shared, claimed, &mut output, &mut tables);
    unclaimed.iter().for_each(|lines| units::add_for_lines(lines, &shared, &mut output));
    units::add_fallback(&shared, &mut output);

    tables.lines.sort();
    tables.frame_bases.sort_by_key(|(range, _)| range.start);
    tables.detail = survey.detail(!tables.lines.is_empty());
    let sections = output.finish(input.strings).unwrap_or_else(|error| {
        tables.report("all debug information is left out", error);
        tables.detail = Detail::None;
        Vec::new()
    });
    (sections, tables)
}

fn section_data<'a>(file: &Elf<'a>, name: &str, tables: &mut Tables) -> Cow<'a, [u8]> {
    let Some(section) = file.section_by_name(name) else { return Cow::default() };
    section.uncompressed_data().unwrap_or_else(|error| {
        tables.report(&format!("{name} is left out"), error);
        Cow::default()
    })
}
