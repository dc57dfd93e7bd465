//! How reports put sizes and places.

/// Where an access at this offset lies in something of this length.
pub fn relation(offset: i64, size: u64, length: u64) -> String {
    match u64::try_from(offset) {
        Err(_) => format!("{} before the start of", bytes(offset.unsigned_abs())),
        Ok(offset) if offset >= length => format!("{} past the end of", bytes(offset - length)),
        Ok(offset) if size > length - offset => {
            format!("which runs {} past the end of", bytes(size - (length - offset)))
        }
        Ok(offset) => format!("{} into", bytes(offset)),
    }
}

pub fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
