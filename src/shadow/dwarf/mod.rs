//! Translates a code object's DWARF into DWARF 4 that gdb can evaluate for x86-64.
//!
//! One pass surveys the entries. Then the lines are tidied while the shared variables are placed,
//! and a second pass copies the entries with new locations.

mod arguments;
mod attributes;
mod builtins;
mod callable;
mod declarations;
mod draft;
mod drafter;
mod dynamic_shared;
mod entries;
mod float_names;
mod indirect;
mod input;
mod inventory;
mod lines;
mod locations;
mod lowered;
mod members;
mod methods;
mod numbering;
mod numbers;
mod output;
mod pointers;
mod results;
mod retyping;
mod revisions;
mod shapes;
mod shared;
mod signatures;
mod stand_ins;
mod statements;
mod survey;
mod symbols;
mod tables;
mod translation;
mod types;
mod units;
mod validation;

use std::borrow::Cow;

use gimli::{Encoding, EndianSlice, Format, LittleEndian, SectionId};
use object::Object;

use crate::isa::image::{Elf, Layout};
use crate::isa::{Code, Detail, FastMap, packing};
use crate::parallel;
pub use builtins::{VECTOR_SIZE, is_builtin, values as builtin_values};
pub use declarations::CLASS_ADVICE;
use input::Input;
pub use numbers::{BFLOAT16, bfloat16_and_refusal};
use output::Output;
pub use shared::{DYNAMIC_SLOT, END_SLOT};
pub use tables::{Formula, Slot, Tables};

/// Every gdb since version 7 reads this well.
const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };
/// The fewest functions for which a second thread gains anything.
const MANY_FUNCTIONS: usize = 100;

/// Returns the shadow's debug sections by name, and the tables that go with them.
pub fn translate(
    file: &Elf<'_>,
    layout: &Layout,
    code: &dyn Code,
    stamp: u32,
) -> (Vec<(&'static str, Vec<u8>)>, Tables) {
    let mut tables = Tables::new(code.problems().to_vec());
    let mut sizes = FastMap::default();
    let Ok(data) = gimli::DwarfSections::load(|id| {
        let replaced = layout.debug_sections.get(id.name()).map(Cow::from);
        let data = replaced.unwrap_or_else(|| section_data(file, id.name(), &mut tables));
        sizes.insert(id, data.len());
        Ok::<_, std::convert::Infallible>(data)
    });
    let dwarf = data.borrow(|data| EndianSlice::new(data, LittleEndian));
    let mut input = Input::new(dwarf, layout, code, sizes.values().sum(), &mut tables);
    let mut survey = survey::Survey::new(&input, &mut tables);
    retyping::plan(&mut input, &mut survey, stamp, &mut tables);

    let size = |id| sizes.get(&id).copied().unwrap_or(0);
    // The lists of DWARF 5 are more compact than those before.
    let lists = |old, new| size(old) / 2 + size(new);
    let locations = lists(SectionId::DebugLoc, SectionId::DebugLocLists);
    let ranges = lists(SectionId::DebugRanges, SectionId::DebugRngLists);
    tables.reserve(size(SectionId::DebugLine), locations);
    let mut output = Output::new(survey.count, size(SectionId::DebugInfo), ranges, locations);
    let (lines, (shared, placements)) = parallel::both(
        code.functions().len() >= MANY_FUNCTIONS,
        || lines::copy_all(&input, &survey, &mut output, &mut tables),
        || shared::Shared::new(&input, &survey, file, stamp),
    );
    placements.record(&mut tables);
    let (claimed, unclaimed) = lines.split_at(input.units.len());
    entries::copy(&input, &survey, &shared, claimed, &mut output, &mut tables);
    for lines in unclaimed.iter() {
        units::add_for_lines(lines, &shared, &mut output);
    }
    units::add_fallback(&shared, code.has_clusters(), &mut output);

    tables.finish();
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
    packing::section_data(&section).unwrap_or_else(|error| {
        tables.report(&format!("{name} is left out"), error);
        Cow::default()
    })
}
