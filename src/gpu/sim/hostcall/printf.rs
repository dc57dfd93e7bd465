//! Formats a device `printf`.
//!
//! Each conversion is parsed and checked here, and then handed to the C library with an argument
//! of the right type, so that the text is what the same call would print on the host.

#![allow(unsafe_code)]

use std::ffi::CString;

/// Widths and precisions are cut down to this.
const MAX_WIDTH: i32 = 1 << 16;
/// Roughly the most bytes that one call prints.
const MAX_TEXT: usize = 1 << 20;

enum Value {
    Integer(u64),
    Float(f64),
    Text(CString),
}

/// The format and then the arguments: a word each, or a string padded to whole words.
struct Arguments<'a>(&'a [u64]);

impl Arguments<'_> {
    fn word(&mut self) -> Option<u64> {
        self.0.split_off_first().copied()
    }

    fn string(&mut self) -> Option<CString> {
        let mut text = Vec::new();
        loop {
            let bytes = self.word()?.to_le_bytes();
            text.extend(bytes.iter().take_while(|&&byte| byte != 0));
            if bytes.contains(&0) {
                return CString::new(text).ok();
            }
        }
    }
}

/// A conversion that is malformed, or has no argument, is printed as it was written.
pub fn format(message: &[u64]) -> Vec<u8> {
    let mut arguments = Arguments(message);
    let format = arguments.string().unwrap_or_default();
    let (mut rest, mut text) = (format.as_bytes(), Vec::new());
    while let Some(&byte) = rest.split_off_first().filter(|_| text.len() < MAX_TEXT) {
        let mut after = rest;
        match (byte == b'%').then(|| convert(&mut after, &mut arguments)).flatten() {
            Some(converted) => {
                text.extend(converted);
                rest = after;
            }
            None => text.push(byte),
        }
    }
    text
}

/// Takes what follows a `%`.
fn convert(format: &mut &[u8], arguments: &mut Arguments<'_>) -> Option<Vec<u8>> {
    let flags = take_while(format, b"-+ #0");
    let width = number(format, arguments)?;
    let precision =
        if take_while(format, b".").is_empty() { -1 } else { number(format, arguments)? };
    let length = take_while(format, b"hlLqjzt");
    let conversion = *format.split_off_first()?;
    let (length, value): (&[u8], _) = match conversion {
        b'%' => return Some(b"%".into()),
        b'n' => return arguments.word().map(|_| Vec::new()),
        b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => {
            let is_narrow = matches!(length, b"" | b"h" | b"hh");
            (if is_narrow { length } else { b"ll" }, Value::Integer(arguments.word()?))
        }
        b'c' | b'p' => (b"", Value::Integer(arguments.word()?)),
        b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
            (b"", Value::Float(f64::from_bits(arguments.word()?)))
        }
        b's' => (b"", Value::Text(arguments.string()?)),
        _ => return None,
    };
    let specification = CString::new([b"%", flags, b"*.*", length, &[conversion]].concat()).ok()?;
    // Room for the widest field, and for all the digits of the largest double.
    let extra = if let Value::Text(text) = &value { text.count_bytes() } else { 512 };
    let mut text = vec![0u8; (width.abs() + precision.abs()) as usize + extra + 1];
    let (out, size, spec) = (text.as_mut_ptr().cast(), text.len(), specification.as_ptr());
    // SAFETY: the specification is one conversion, which takes two ints and a value of this kind.
    let written = unsafe {
        match &value {
            Value::Integer(value) => libc::snprintf(out, size, spec, width, precision, *value),
            Value::Float(value) => libc::snprintf(out, size, spec, width, precision, *value),
            Value::Text(value) => libc::snprintf(out, size, spec, width, precision, value.as_ptr()),
        }
    };
    text.truncate(usize::try_from(written).ok()?);
    Some(text)
}

/// A width or precision: digits, `*` or nothing.
fn number(format: &mut &[u8], arguments: &mut Arguments<'_>) -> Option<i32> {
    if let Some(rest) = format.strip_prefix(b"*") {
        *format = rest;
        return Some((arguments.word()? as i32).clamp(-MAX_WIDTH, MAX_WIDTH));
    }
    let digits = take_while(format, b"0123456789").iter();
    Some(digits.fold(0, |number, digit| (number * 10 + i32::from(digit - b'0')).min(MAX_WIDTH)))
}

fn take_while<'a>(format: &mut &'a [u8], allowed: &[u8]) -> &'a [u8] {
    let count = format.iter().take_while(|byte| allowed.contains(byte)).count();
    format.split_off(..count).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    fn string(text: &str) -> Vec<u64> {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize((text.len() + 1).next_multiple_of(8), 0);
        bytes.chunks(8).map(|word| u64::from_le_bytes(word.try_into().unwrap())).collect()
    }

    fn format(format: &str, arguments: &[u64]) -> String {
        String::from_utf8(super::format(&[&string(format), arguments].concat())).unwrap()
    }

    #[test]
    fn conversions_follow_c() {
        let minus_one = u64::from(u32::MAX);
        assert_eq!(format("%d %ld %hhu %#06x", &[minus_one; 4]), "-1 4294967295 255 0xffffffff");
        assert_eq!(format("%5.2f|%-8g|%e", &[1.5f64.to_bits(); 3]), " 1.50|1.5     |1.500000e+00");
        assert_eq!(format("%*d|%c|%p|100%%", &[-3i64 as u64, 7, 65, 0x10]), "7  |A|0x10|100%");
        let strings = [string("12345678"), string("abc"), vec![9]].concat();
        assert_eq!(format("%s %4.2s %d", &strings), "12345678   ab 9");
    }

    #[test]
    fn a_bad_format_stays_text() {
        assert_eq!(format("%d %d %y %", &[1]), "1 %d %y %");
        assert_eq!(format("a%nb%s", &[0x1000]), "ab%s");
        assert_eq!(format("%99999999999d", &[1]).len(), 1 << 16);
        assert_eq!(format(&"%65536d".repeat(1000), &[1; 1000]).len(), super::MAX_TEXT);
    }
}
