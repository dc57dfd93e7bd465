//! Keeps breakpoints out of what the debugger reads from patched code.

use std::collections::BTreeMap;

/// The bytes that a breakpoint may change, counted from its address.
pub type Patch = [u8; 4];

/// Puts the program's own code back into `bytes`, which were read from `address`. `original` gives
/// what the breakpoint at an address has replaced.
pub fn hide<B>(
    breakpoints: &BTreeMap<u64, B>,
    address: u64,
    bytes: &mut [u8],
    original: impl Fn(u64, &B) -> Patch,
) {
    let first = address.saturating_sub(size_of::<Patch>() as u64 - 1);
    let end = address.saturating_add(bytes.len() as u64);
    for (&start, breakpoint) in breakpoints.range(first..end) {
        for (at, byte) in (start..end).zip(original(start, breakpoint)) {
            if let Some(offset) = at.checked_sub(address) {
                bytes[offset as usize] = byte;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_breakpoint_is_hidden_wherever_a_read_cuts_it() {
        let breakpoints = BTreeMap::from([(4, [1, 2, 3, 4]), (12, [5, 6, 7, 8])]);
        let read = |address, size| {
            let mut bytes = vec![0; size];
            hide(&breakpoints, address, &mut bytes, |_, original| *original);
            bytes
        };
        assert_eq!(read(3, 6), [0, 1, 2, 3, 4, 0]);
        assert_eq!(read(7, 7), [4, 0, 0, 0, 0, 5, 6]);
        assert_eq!(read(5, 2), [2, 3]);
        assert_eq!(read(8, 4), [0; 4]);
        assert_eq!(read(u64::MAX - 1, 4), [0; 4]);
    }
}
