//! Numbers and names in byte strings, and ranges of addresses.

use std::borrow::Cow;
use std::ops::Range;
use std::str::Utf8Chunk;

/// The number in the first eight bytes, or in as many as there are.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rfold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// Whether each of two ranges starts before the other ends.
#[inline]
pub fn overlap<T: PartialOrd>(one: &Range<T>, other: &Range<T>) -> bool {
    one.start < other.end && other.start < one.end
}

/// A name as text. A byte that is not UTF-8 is written as `\xNN`, so that names stay apart.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    let escaped =
        |chunk: Utf8Chunk<'_>| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    str::from_utf8(bytes).map_or_else(|_| bytes.utf8_chunks().map(escaped).collect(), Cow::from)
}
