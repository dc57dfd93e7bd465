//! Finds where prologues end, which the line table does not say.
//!
//! Its second row will not do for a function whose body starts on its first line. But the PTX
//! shows where the parameters have been fetched.

use super::ptx::Ptx;

/// The PTX instructions with which a function sets up its frame and fetches its parameters.
const SETUP: [&[u8]; 4] = [b"ld.param", b"mov.u64 \t%SPL", b"mov.b64 \t%SPL", b"cvta.local"];
const TRANSFERS: [&[u8]; 5] = [b"bra", b"@", b"call", b"ret", b"{"];
const BLOCK_LABEL: &[u8] = b"$L__BB";

/// How far from its entry a function's body starts. `lines` are those of its PTX.
pub fn length(ptx: &Ptx, lines: &[&[u8]]) -> Option<u64> {
    let body = first_line_of_body(ptx, lines)?;
    ptx.rows[1..].iter().find(|row| row.line as usize >= body).map(|row| row.offset.into())
}

pub fn first_line_of_body(ptx: &Ptx, lines: &[&[u8]]) -> Option<usize> {
    let first = ptx.rows.get(1)?.line as usize;
    let opening = lines.get(first..)?;
    // Numba clears its variables, and stores the arguments only some blocks later.
    let changes_place = |pair: &[&[u8]]| pair[0].is_empty() && !pair[1].starts_with(BLOCK_LABEL);
    if ptx.is_from_numba
        && let Some(length) = opening.windows(2).position(changes_place)
    {
        return Some(first + length);
    }
    let starts_with = |line: &[u8], any: &[&[u8]]| any.iter().any(|start| line.starts_with(start));
    if !starts_with(opening.first()?, &SETUP) {
        return Some(first);
    }
    let is_setup = |line: &&&[u8]| !line.is_empty() && !starts_with(line, &TRANSFERS);
    Some(first + opening.iter().take_while(is_setup).count())
}
