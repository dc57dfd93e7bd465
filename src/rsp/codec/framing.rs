//! Packets as they travel: `$`, the body, `#` and a checksum.

use super::text::{push_hex, unhex};

/// The largest body that a client may send.
pub const PACKET_SIZE: usize = 0x2_0000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    Packet(Vec<u8>),
    /// A packet with a wrong checksum, or one that is too long.
    Corrupt,
    /// The client wants the last packet again.
    Nak,
    Interrupt,
}

#[derive(Debug, Default)]
pub struct Decoder {
    /// What has come since `$`, if a packet has begun.
    packet: Option<Vec<u8>>,
    /// How many checksum digits are still to come, once `#` has.
    digits_due: Option<usize>,
    is_too_long: bool,
}

impl Decoder {
    /// Takes bytes from the front until they make an input.
    pub fn next(&mut self, bytes: &mut &[u8]) -> Option<Input> {
        while !bytes.is_empty() {
            let Some(packet) = &mut self.packet else {
                match bytes.split_off_first()? {
                    b'$' => self.packet = Some(Vec::new()),
                    b'-' => return Some(Input::Nak),
                    3 => return Some(Input::Interrupt),
                    _ => {}
                }
                continue;
            };
            let Some(due) = &mut self.digits_due else {
                let end = bytes.iter().position(|byte| *byte == b'#');
                let body = bytes.split_off(..end.unwrap_or(bytes.len()))?;
                self.is_too_long |= packet.len() + body.len() > PACKET_SIZE;
                packet.extend_from_slice(if self.is_too_long { &[] } else { body });
                self.digits_due = bytes.split_off_first().map(|_| 2);
                continue;
            };
            packet.push(*bytes.split_off_first()?);
            *due -= 1;
            if *due == 0 {
                return Some(std::mem::take(self).finish());
            }
        }
        None
    }

    fn finish(self) -> Input {
        let mut body = self.packet.unwrap_or_default();
        let digits = body.split_off(body.len().saturating_sub(2));
        let is_sound = !self.is_too_long && unhex(&digits) == Some(vec![checksum(&body)]);
        if is_sound { Input::Packet(body) } else { Input::Corrupt }
    }
}

fn checksum(body: &[u8]) -> u8 {
    body.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
}

/// Appends a packet, or with `%` for `start` a notification.
pub fn frame(output: &mut Vec<u8>, start: u8, body: &[u8]) {
    output.push(start);
    output.extend_from_slice(body);
    output.push(b'#');
    push_hex(output, &[checksum(body)]);
}

/// Shortens runs of one byte, as only replies may.
pub fn compress(body: &[u8]) -> Vec<u8> {
    const BIAS: usize = 29;
    const MAX_REPEATS: usize = b'~' as usize - BIAS;
    const MIN_REPEATS: usize = 3;
    let mut packed = Vec::with_capacity(body.len());
    let (mut done, mut probe) = (0, 0);
    // A run that is worth shortening has two equal bytes at any `MIN_REPEATS`th place.
    while probe + 1 < body.len() {
        let byte = body[probe];
        if byte != body[probe + 1] {
            probe += MIN_REPEATS;
            continue;
        }
        let start = probe - body[done..probe].iter().rev().take_while(|b| **b == byte).count();
        let repeats =
            body[start + 1..].iter().take(MAX_REPEATS).take_while(|b| **b == byte).count();
        // The count is written as a byte, which must not be `#` or `$`.
        let repeats = if matches!(repeats, 6 | 7) { 5 } else { repeats };
        probe = start + repeats + 1;
        if repeats >= MIN_REPEATS {
            packed.extend_from_slice(&body[done..=start]);
            packed.extend([b'*', (repeats + BIAS) as u8]);
            done = probe;
        }
    }
    packed.extend_from_slice(&body[done..]);
    packed
}

pub fn escape(output: &mut Vec<u8>, data: &[u8]) {
    output.reserve(data.len());
    for &byte in data {
        match byte {
            b'$' | b'#' | b'}' | b'*' => output.extend([b'}', byte ^ 0x20]),
            _ => output.push(byte),
        }
    }
}

pub fn unescape(data: &[u8]) -> Vec<u8> {
    let mut bytes = data.iter();
    let mut next = || match *bytes.next()? {
        b'}' => bytes.next().map(|byte| byte ^ 0x20),
        byte => Some(byte),
    };
    std::iter::from_fn(&mut next).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn decode(pieces: &[&[u8]]) -> Vec<Input> {
        let mut decoder = Decoder::default();
        let mut inputs = Vec::new();
        for mut piece in pieces.iter().copied() {
            inputs.extend(std::iter::from_fn(|| decoder.next(&mut piece)));
        }
        inputs
    }

    fn expand(packed: &[u8]) -> Vec<u8> {
        let (mut body, mut bytes) = (Vec::new(), packed.iter());
        while let Some(&byte) = bytes.next() {
            match byte {
                b'*' => {
                    body.extend(vec![body[body.len() - 1]; usize::from(bytes.next().unwrap() - 29)])
                }
                _ => body.push(byte),
            }
        }
        body
    }

    #[test]
    fn a_bad_packet_costs_only_itself() {
        let long = [b"$", &vec![0; PACKET_SIZE + 1][..], b"#00"].concat();
        let good = Input::Packet(b"g".to_vec());
        assert_eq!(
            decode(&[b"+$g#00-\x03", &long, b"$g#67"]),
            [Input::Corrupt, Input::Nak, Input::Interrupt, Input::Corrupt, good]
        );
    }

    #[test]
    fn every_run_of_four_is_shortened() {
        for before in 0..7 {
            let start = &b"abcdefg"[..before];
            assert_eq!(compress(&[start, b"xxxxyyy"].concat()), [start, b"x* yyy"].concat());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn data_survives_the_wire(runs in prop::collection::vec((any::<u8>(), 1..120usize), 0..20), cut: prop::sample::Index) {
            let data: Vec<u8> = runs.into_iter().flat_map(|(byte, count)| vec![byte; count]).collect();
            let (mut body, mut wire) = (Vec::new(), Vec::new());
            escape(&mut body, &data);
            frame(&mut wire, b'$', &compress(&body));
            let (first, second) = wire.split_at(cut.index(wire.len()));
            let inputs = decode(&[first, second]);
            let [Input::Packet(packed)] = &inputs[..] else { panic!("{inputs:?}") };
            prop_assert!(!packed.contains(&b'$'));
            prop_assert_eq!(unescape(&expand(packed)), data);
        }
    }
}
