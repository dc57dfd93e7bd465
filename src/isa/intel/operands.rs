//! Which bytes of the general registers an instruction reads and writes, going by its text.

use std::ops::Range;

/// Fewer lanes than this are the compiler's own business, and show no variable's layout.
const FEWEST_LANES: u64 = 8;

/// Bytes count from the start of `r0`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touch {
    pub bytes: Range<u64>,
    pub is_write: bool,
    /// The bytes from one lane's element to the next, if it has one for each.
    pub stride: Option<u64>,
}

pub fn touches(text: &str, register_size: u64) -> Vec<Touch> {
    let (text, remark) = text.split_once("//").unwrap_or((text, ""));
    let mut words = text.split_whitespace().peekable();
    let ignores_lanes =
        words.next_if(|word| word.starts_with('(')).is_some_and(|w| w.contains('W'));
    let mnemonic = words.next().unwrap_or_default();
    let lanes = words.next_if(|word| word.contains("|M"));
    let lanes = lanes.and_then(|word| number(word.trim_start_matches('('))).unwrap_or(1);
    words.next_if(|word| word.contains(")f"));
    let is_message = mnemonic.starts_with("send");
    let writes = !["ret", "jmpi", "sync"].iter().any(|name| mnemonic.starts_with(name));
    let touch = |(index, word): (usize, &str)| {
        let word = word.trim_start_matches(['-', '~']);
        let word =
            word.trim_start_matches("(abs)").trim_start_matches("(sat)").strip_prefix('r')?;
        let start = number(word)? * register_size;
        let (bytes, stride) = match is_message {
            true => (start..start + message_length(remark, index) * register_size, 0),
            false => region(word, start, lanes),
        };
        let is_by_lane = stride > 0 && lanes >= FEWEST_LANES && !ignores_lanes;
        Some(Touch { bytes, is_write: writes && index == 0, stride: is_by_lane.then_some(stride) })
    };
    words.enumerate().filter_map(touch).collect()
}

/// The bytes and the stride of an operand such as `12.2<2;1,0>:uw`.
fn region(word: &str, register: u64, lanes: u64) -> (Range<u64>, u64) {
    let after = |mark| word.split_once(mark).map_or("", |(_, rest)| rest);
    let size = match after(':') {
        "b" | "ub" | "bf8" | "hf8" => 1,
        "w" | "uw" | "hf" | "bf" => 2,
        "q" | "uq" | "df" => 8,
        _ => 4,
    };
    let steps = after('<').split('>').next().unwrap_or_default().split([';', ',']);
    let steps: Vec<_> = steps.filter_map(number).collect();
    let step = steps.last().filter(|step| **step > 0).or(steps.first()).copied().unwrap_or(0);
    let start = register + number(after('.')).unwrap_or(0) * size;
    (start..start + lanes.saturating_sub(1) * step * size + size, step * size)
}

/// The registers in a message's result or one of its two parts, from `wr:2+1, rd:4`.
fn message_length(remark: &str, operand: usize) -> u64 {
    let mark = ["rd:", "wr:", "+"].get(operand);
    mark.and_then(|mark| number(remark.split_once(mark)?.1)).unwrap_or(1)
}

/// The number that a text begins with.
pub fn number(text: &str) -> Option<u64> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u16>().ok().map(u64::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn touch(bytes: Range<u64>, is_write: bool, stride: Option<u64>) -> Touch {
        Touch { bytes, is_write, stride }
    }

    #[test]
    fn regions_give_bytes_and_strides() {
        let text = "(f0.0) add3 (16|M0) (eq)f1.0 (sat)r2.0<2>:w -r1.16<1;0>:uw r4.3<0>:d 5:w {I@2}";
        let expected = [
            touch(128..190, true, Some(4)),
            touch(96..128, false, Some(2)),
            touch(268..272, false, None),
        ];
        assert_eq!(touches(text, 64), expected);
    }

    #[test]
    fn a_message_takes_whole_registers() {
        let text = "send.ugm (16|M0) r5 r8 r2:1 0x0 0x04280780 {$3} // wr:2+1, rd:3; atomic";
        let expected =
            [touch(160..256, true, None), touch(256..320, false, None), touch(64..96, false, None)];
        assert_eq!(touches(text, 32), expected);
    }
}
