//! Finds where prologues end, which the line table does not say.
//!
//! Its second row will not do for a function whose body starts on its first line. But an
//! unoptimized cubin carries its PTX, and a second line table that refers to that.

use std::collections::HashMap;

use gimli::AttributeValue;

use crate::isa::lines;

/// The PTX instructions with which a function sets up its frame and fetches its parameters.
const SETUP: [&[u8]; 4] = [b"ld.param", b"mov.u64 \t%SPL", b"mov.b64 \t%SPL", b"cvta.local"];
const TRANSFERS: [&[u8]; 5] = [b"bra", b"@", b"call", b"ret", b"{"];

/// The end of each prologue, by the function's entry. `text` finds a section of PTX by its name.
pub fn ends<'a>(ptx_lines: &[u8], text: impl Fn(&str) -> Option<&'a [u8]>) -> HashMap<u64, u64> {
    let mut ends = HashMap::new();
    let mut texts = HashMap::<String, Vec<&[u8]>>::new();
    for program in lines::programs(ptx_lines).flatten() {
        let header = program.header();
        let name = match header.file(1).map(|file| file.path_name()) {
            Some(AttributeValue::String(name)) => name.to_string_lossy().into_owned(),
            _ => ".nv_debug_ptx_txt".into(),
        };
        let lines = texts.entry(name).or_insert_with_key(|name| {
            text(name).unwrap_or_default().split(|byte| *byte == 0).collect()
        });
        let (mut machine, mut rows) = (program.rows(), Vec::new());
        while let Ok(Some((_, row))) = machine.next_row() {
            if !row.end_sequence() {
                rows.push((row.address(), row.line().map_or(0, |line| line.get() as usize - 1)));
                continue;
            }
            ends.extend(rows.first().map(|(entry, _)| *entry).zip(end(&rows, lines)));
            rows.clear();
        }
    }
    ends
}

/// The first row is that of the function's brace. Each change of place in the source has left an
/// empty line in the text.
fn end(rows: &[(u64, usize)], lines: &[&[u8]]) -> Option<u64> {
    let &(_, first) = rows.get(1)?;
    let starts_with = |line: &[u8], any: &[&[u8]]| any.iter().any(|start| line.starts_with(start));
    let opening = lines.get(first..)?.iter();
    let opening = opening.take_while(|line| !line.is_empty() && !starts_with(line, &TRANSFERS));
    let has_setup = starts_with(lines.get(first)?, &SETUP);
    let body = first + if has_setup { opening.count() } else { 0 };
    rows[1..].iter().find(|(_, line)| *line >= body).map(|(address, _)| *address)
}
