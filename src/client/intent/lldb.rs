//! Tells lldb from gdb, and whether lldb keeps the memory that it has read.

/// lldb reads memory in aligned pieces of this size unless its cache is off.
const CACHE_LINE: u64 = 512;

/// Only lldb asks about the server's machine.
pub const TELLTALE_PACKET: &str = "qHostInfo";

/// Whether lldb's cache is on, given its first read, which is of one pointer.
pub fn has_cache(address: u64, length: u64) -> bool {
    let has_cache = length == CACHE_LINE && address.is_multiple_of(CACHE_LINE);
    log::debug!("lldb has its memory cache {}", if has_cache { "on" } else { "off" });
    has_cache
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_line_shows_the_cache() {
        assert!(has_cache(0x5555_5555_7e00, 512));
        assert!(!has_cache(0x5555_5555_7e00, 8));
        assert!(!has_cache(0x5555_5555_7e08, 512));
    }
}
