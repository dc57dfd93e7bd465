//! A stopped process and its GPU in one file, as `docs/internals/snapshot-format.md` describes.
//!
//! `take` writes one through the [`Host`] and [`Device`] traits, and `open` puts it back behind them.
//! `archive` is the container, and `index` says what is in it.
//!
//! [`Host`]: crate::host::Host
//! [`Device`]: crate::gpu::Device

mod archive;
mod index;
mod open;
mod take;

pub use index::{Focus, Listed, Stop};
pub use open::{Opened, open};
pub use take::{CodeObject, Gpu, Subject, Summary, take};

/// The text is shown to the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T> = std::result::Result<T, Error>;

/// Bytes, or with K, M, G or T so many powers of 1,024.
pub fn parse_size(text: &str) -> std::result::Result<u64, String> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = text[digits.len()..].to_ascii_uppercase();
    let unit = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(&unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|other| *other == unit);
    let size = digits.parse::<u64>().ok().zip(power);
    size.and_then(|(count, power)| count.checked_mul(1 << (10 * power)))
        .ok_or_else(|| format!("expected a size, such as 500M or 8G, not \"{text}\""))
}

/// A size in words for the user.
fn size_text(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        0x10_0000..0x4000_0000 => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
        _ => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_have_units() {
        let sizes = ["7", "2k", "3MB", "1GiB"].map(parse_size);
        assert_eq!(sizes, [Ok(7), Ok(2 << 10), Ok(3 << 20), Ok(1 << 30)]);
        for bad in ["", "G", "-1", "1.5G", "1X", "99999999999T", "1é"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }
}
