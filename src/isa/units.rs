//! Opens DWARF's units with work in proportion to the file, whatever they share.

use std::collections::BTreeSet;
use std::iter;
use std::sync::Arc;

use gimli::{DebugAbbrev, DebugAbbrevOffset, Dwarf, Reader, Section as _, Unit, UnitType};

use super::{Result, WorkBudget};

/// Reads each table of abbreviations once, and no further than to where the next begins. One that
/// cannot be read counts as empty, so that its units fail.
pub fn share_abbreviations<R: Reader<Offset = usize>>(dwarf: &mut Dwarf<R>) {
    let mut headers = dwarf.units();
    let starts = iter::from_fn(|| Some(headers.next().ok()??.debug_abbrev_offset().0));
    let mut section = dwarf.debug_abbrev.reader().clone();
    for start in BTreeSet::from_iter(starts).into_iter().rev() {
        let mut table = section.clone();
        let read = table.split(start).and_then(|before| {
            section = before;
            DebugAbbrev::from(table).abbreviations(DebugAbbrevOffset(0))
        });
        let table = Arc::new(read.unwrap_or_default());
        dwarf.abbreviations_cache.set::<R>(DebugAbbrevOffset(start), table);
    }
}

/// The units in file order, after [`share_abbreviations`]. The one that uses up the budget is an
/// error, and the last.
pub fn read<R: Reader<Offset = usize>>(
    dwarf: &Dwarf<R>,
    budget: &WorkBudget,
) -> impl Iterator<Item = Result<Unit<R>>> {
    let mut headers = dwarf.units();
    let headers = iter::from_fn(move || headers.next().transpose());
    headers.take_while(|_| !budget.is_spent()).map(|header| {
        let unit = dwarf.unit(header?);
        // A unit may fail at the very end of its line table's header.
        budget.spend(unit.as_ref().map_or(dwarf.debug_line.reader().len(), borrowed_bytes))?;
        Ok(unit?)
    })
}

/// How much is read for a unit from other sections. That of a type takes only its table's files.
fn borrowed_bytes<R: Reader<Offset = usize>>(unit: &Unit<R>) -> usize {
    let lines = unit.line_program.as_ref().map(|program| program.header());
    let lines = lines.map_or(0, |lines| match unit.header.type_() {
        UnitType::Type { .. } => lines.file_names().len() + lines.include_directories().len(),
        _ => lines.unit_length(),
    });
    lines + unit.name.iter().chain(&unit.comp_dir).map(R::len).sum::<usize>()
}
