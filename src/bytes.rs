//! Numbers in byte strings.

/// The number in the first eight bytes, or in as many as there are.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rfold(0, |number, byte| number << 8 | u64::from(*byte))
}
