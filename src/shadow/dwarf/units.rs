//! The beginnings of the shadow's units, and the units that the input lacks.

use gimli::{DW_AT_language, DW_AT_name, DW_LANG_C_plus_plus, DW_TAG_compile_unit};

use super::builtins;
use super::draft::{Draft, Id, Value};
use super::lines;
use super::output::Output;
use super::shared::Shared;

/// Makes a unit's root say what gdb needs to hear, whatever the compiler said, and writes it.
pub fn begin(id: Id, mut root: Draft, producer: &str, lines: &lines::Copied, output: &mut Output) {
    // Before version 13, gdb finds the end of a prologue by the line table only for clang.
    let producer = format!("clang version 15.0.0 (wavestub's shadow of: {producer})");
    root.add(gimli::DW_AT_producer, Value::Text(producer.as_bytes()));
    // gdb 16 takes this for an entry point, so it must be in the code. Lists set their own base.
    let start = lines.code.iter().map(|range| range.start).min().unwrap_or(0);
    root.add(gimli::DW_AT_low_pc, Value::Address(start));
    if !lines.code.is_empty() {
        root.add(gimli::DW_AT_ranges, output.range_list(&lines.code));
    }
    if let Some(offset) = lines.offset {
        root.add(gimli::DW_AT_stmt_list, Value::Offset(offset));
    }
    output.begin_unit(id, root);
}

/// Gives a unit to a line table that has none, as when a compiler emits nothing else.
pub fn add_for_lines(lines: &lines::Copied, shared: &Shared, output: &mut Output) {
    begin(output.new_id(), root(&lines.first_file), "a line table", lines, output);
    builtins::declare(output, shared.dynamic_pointer(), false);
    output.end_unit(0..0);
}

/// Declares the built-in variables for code that is in no unit.
pub fn add_fallback(shared: &Shared, has_clusters: bool, output: &mut Output) {
    let id = output.new_id();
    output.begin_unit(id, root("<built-in>"));
    builtins::declare(output, shared.dynamic_pointer(), true);
    if has_clusters {
        builtins::declare_cluster(output);
    }
    output.end_unit(0..0);
}

fn root(name: &str) -> Draft {
    let language = (DW_AT_language, Value::Data2(DW_LANG_C_plus_plus.0));
    Draft::new(DW_TAG_compile_unit, [(DW_AT_name, Value::Text(name.as_bytes())), language])
}
