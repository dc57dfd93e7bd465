//! The small encodings inside packets.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

pub fn push_hex(output: &mut Vec<u8>, bytes: &[u8]) {
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
    let start = output.len();
    output.resize(start + 2 * bytes.len(), 0);
    for (pair, byte) in output[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [digit(byte >> 4), digit(byte & 15)];
    }
}

pub fn hex(bytes: &[u8]) -> String {
    let mut digits = Vec::new();
    push_hex(&mut digits, bytes);
    digits.into_iter().map(char::from).collect()
}

pub fn unhex(digits: &[u8]) -> Option<Vec<u8>> {
    let (pairs, []) = digits.as_chunks() else { return None };
    let nibble = |digit: u8| char::from(digit).to_digit(16).map(|nibble| nibble as u8);
    pairs.iter().map(|&[high, low]| Some(nibble(high)? << 4 | nibble(low)?)).collect()
}

pub fn unhex_os(digits: &str) -> Option<OsString> {
    unhex(digits.as_bytes()).map(OsString::from_vec)
}

pub fn number(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}

/// Exactly `N` numbers with commas between.
pub fn numbers<const N: usize>(list: &str) -> Option<[u64; N]> {
    list.split(',').map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// XML has no way to carry most control characters, and gdb would print the others as they are.
pub fn is_xml(character: char) -> bool {
    !character.is_control() && !matches!(character, '\u{fffe}' | '\u{ffff}')
}

/// Text for an XML attribute or element.
pub fn xml(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '<' | '>' | '&' | '"' | '\'' | '\t' => {
                escaped += &format!("&#{};", u32::from(character))
            }
            _ if !is_xml(character) => escaped.push('?'),
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_text_stays_text() {
        let name = "<a b=\"c\">&\x01é";
        let document = format!("<t name=\"{}\"/>", xml(name));
        let parsed = roxmltree::Document::parse(&document).unwrap();
        assert_eq!(parsed.root_element().attribute("name"), Some("<a b=\"c\">&?é"));
    }
}
