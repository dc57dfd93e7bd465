//! The formatting behind `set dprintf-style agent`. gdb sends integers and pointers only.

use std::iter::Peekable;

use super::Context;

/// Bounds both a string read from the program and a field's width.
const MAX_TEXT: usize = 4096;

/// `format` is as the user typed it, with its backslashes.
pub fn print(
    format: &[u8],
    mut arguments: impl Iterator<Item = u64>,
    context: &mut dyn Context,
    output: &mut Vec<u8>,
) -> Option<()> {
    let mut format = format.iter().copied().take_while(|byte| *byte != 0).peekable();
    while let Some(byte) = format.next() {
        match byte {
            b'\\' => output.push(unescape(format.next()?)),
            b'%' if format.next_if_eq(&b'%').is_some() => output.push(b'%'),
            b'%' => output.extend(Field::parse(&mut format)?.render(arguments.next()?, context)?),
            _ => output.push(byte),
        }
    }
    Some(())
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'a' => 0x07,
        b'b' => 0x08,
        b'e' => 0x1b,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        other => other,
    }
}

struct Field {
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
    bits: u32,
    conversion: u8,
}

impl Field {
    fn parse(format: &mut Peekable<impl Iterator<Item = u8>>) -> Option<Self> {
        let mut span = |set: &[u8]| -> Vec<u8> {
            std::iter::from_fn(|| format.next_if(|byte| set.contains(byte))).collect()
        };
        let number = |digits: Vec<u8>| {
            digits.iter().fold(0, |n, digit| MAX_TEXT.min(n * 10 + usize::from(digit - b'0')))
        };
        let (flags, width) = (span(b"-+ #0"), number(span(b"0123456789")));
        let precision = (!span(b".").is_empty()).then(|| number(span(b"0123456789")));
        let bits = match &span(b"hlzjt")[..] {
            b"hh" => 8,
            b"h" => 16,
            b"" => 32,
            _ => 64,
        };
        Some(Self { flags, width, precision, bits, conversion: format.next()? })
    }

    fn render(&self, value: u64, context: &mut dyn Context) -> Option<Vec<u8>> {
        let has = |flag: u8| self.flags.contains(&flag);
        let spare = 64 - self.bits;
        let (signed, unsigned) = ((value << spare) as i64 >> spare, value << spare >> spare);
        let marked = |prefix| if has(b'#') && unsigned != 0 { prefix } else { "" };
        let sign = [(signed < 0, "-"), (has(b'+'), "+"), (has(b' '), " ")];
        let sign = sign.into_iter().find(|(applies, _)| *applies).map_or("", |(_, sign)| sign);
        let (prefix, digits) = match self.conversion {
            b'd' | b'i' => (sign, signed.unsigned_abs().to_string()),
            b'u' => ("", unsigned.to_string()),
            b'o' => (marked("0"), format!("{unsigned:o}")),
            b'x' => (marked("0x"), format!("{unsigned:x}")),
            b'X' => (marked("0X"), format!("{unsigned:X}")),
            b'p' => ("0x", format!("{value:x}")),
            b'c' => return Some(self.pad(vec![value as u8])),
            b's' if value == 0 => return Some(self.pad(b"(null)".to_vec())),
            b's' => return Some(self.pad(self.string(value, context)?)),
            _ => return None,
        };
        let zeros =
            if has(b'0') && !has(b'-') { self.width.saturating_sub(prefix.len()) } else { 0 };
        let least = self.precision.unwrap_or(zeros);
        Some(self.pad(format!("{prefix}{digits:0>least$}").into_bytes()))
    }

    fn string(&self, address: u64, context: &mut dyn Context) -> Option<Vec<u8>> {
        let (mut text, mut byte) = (Vec::new(), [0]);
        while text.len() < self.precision.unwrap_or(MAX_TEXT) {
            context.read(address.wrapping_add(text.len() as u64), &mut byte)?;
            if byte == [0] {
                break;
            }
            text.extend(byte);
        }
        Some(text)
    }

    fn pad(&self, text: Vec<u8>) -> Vec<u8> {
        let blanks = vec![b' '; self.width.saturating_sub(text.len())];
        if self.flags.contains(&b'-') { [text, blanks] } else { [blanks, text] }.concat()
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::Fixed;

    #[test]
    fn formats_as_c_does() {
        let format = br"%d|%05d|%-4s|%#lx|%3c|%.2s|%hhu%%\n";
        let arguments = [0xffff_ffff, -42i64 as u64, 1, 1 << 40, 65, 1, 0x1ff];
        let mut output = Vec::new();
        super::print(format, arguments.into_iter(), &mut Fixed(b"-abc\0"), &mut output).unwrap();
        assert_eq!(output, b"-1|-0042|abc |0x10000000000|  A|ab|255%\n");
    }
}
