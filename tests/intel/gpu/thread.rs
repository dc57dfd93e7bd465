//! An EU thread, and the arithmetic and branches that the test kernels use. Anything else panics.

use std::collections::HashMap;

use super::assembly::{Instruction, Kind, Operand, Place};
use wavestub::bytes::little_endian;

/// Level Zero's numbers for the sets of registers.
pub const GENERAL: u32 = 1;
const ADDRESS: u32 = 2;
const FLAGS: u32 = 3;
pub const CHANNELS: u32 = 4;
pub const STATE: u32 = 5;
pub const CONTROL: u32 = 6;
pub const BASES: u32 = 11;
pub const DEBUG: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Value {
    Integer(i128),
    Float(f32),
}

impl Value {
    fn integer(self) -> i128 {
        match self {
            Self::Integer(value) => value,
            Self::Float(value) => value as i128,
        }
    }
}

pub struct Thread {
    pub sets: HashMap<u32, Vec<u8>>,
    pub register_size: usize,
    /// Whether its barrier has opened, as `n0` tells.
    pub is_notified: bool,
    /// By their number and element. They have more bits than they show.
    accumulators: HashMap<(usize, usize), Value>,
    /// Where each lane that sits out comes back.
    waiting: HashMap<usize, u32>,
}

impl Thread {
    pub fn new(sets: HashMap<u32, Vec<u8>>, register_size: usize) -> Self {
        Self {
            sets,
            register_size,
            is_notified: false,
            accumulators: HashMap::new(),
            waiting: HashMap::new(),
        }
    }

    pub fn bytes(&mut self, set: u32, at: usize, count: usize) -> &mut [u8] {
        &mut self.sets.get_mut(&set).unwrap()[at..][..count]
    }

    pub fn word(&mut self, set: u32, index: usize) -> u32 {
        little_endian(self.bytes(set, 4 * index, 4)) as u32
    }

    pub fn set_word(&mut self, set: u32, index: usize, value: u32) {
        self.bytes(set, 4 * index, 4).copy_from_slice(&value.to_le_bytes());
    }

    pub fn ip(&mut self) -> u32 {
        self.word(CONTROL, 2)
    }

    pub fn go_to(&mut self, ip: u32) {
        self.set_word(CONTROL, 2, ip);
    }

    fn flag(&mut self, bit: usize) -> bool {
        self.bytes(FLAGS, bit / 8, 1)[0] >> (bit % 8) & 1 == 1
    }

    fn holds(&mut self, it: &Instruction, lane: usize) -> bool {
        it.predicate.is_none_or(|(first, wanted)| self.flag(first + it.first_lane + lane) == wanted)
    }

    /// Those of an instruction's lanes that take part, counted from its first.
    pub fn lanes(&mut self, it: &Instruction) -> Vec<usize> {
        let enabled = if it.ignores_mask { u32::MAX } else { self.word(CHANNELS, 0) };
        let lanes = (0..it.lanes).filter(|lane| enabled >> (it.first_lane + lane) & 1 == 1);
        lanes.filter(|lane| it.mnemonic == "sel" || self.holds(it, *lane)).collect()
    }

    /// The bytes of a lane's element, unless they are not in the thread's sets.
    fn element(&mut self, operand: &Operand, lane: usize) -> Option<&mut [u8]> {
        let [rows, width, step] = operand.region;
        let offset = (lane / width * rows + lane % width * step) * operand.size;
        let (set, start) = match operand.place {
            Place::Indirect(index, more) => {
                (GENERAL, (little_endian(self.bytes(ADDRESS, 2 * index, 2)) as i64 + more) as usize)
            }
            Place::Register(ref file, number, element) => {
                let (set, size) = match file.as_str() {
                    "r" => (GENERAL, self.register_size),
                    "a" => (ADDRESS, 0),
                    "f" => (FLAGS, 4),
                    "ce" => (CHANNELS, 0),
                    "sr" => (STATE, 16),
                    "cr" => (CONTROL, 0),
                    "acc" | "msg" => return None,
                    _ => panic!("unknown register {file}"),
                };
                (set, number * size + element * operand.size)
            }
            Place::Null | Place::Immediate(_) => return None,
        };
        Some(self.bytes(set, start + offset, operand.size))
    }

    fn accumulator(&self, operand: &Operand, lane: usize) -> Option<(usize, usize)> {
        let Place::Register(ref file, number, element) = operand.place else { return None };
        let (index, each) = (element + lane * operand.region[0], self.register_size / 4);
        (file == "acc").then_some((number + index / each, index % each))
    }

    fn bits(&mut self, operand: &Operand, lane: usize) -> u64 {
        match operand.place {
            Place::Immediate(bits) => bits,
            Place::Register(ref file, ..) if file == "n" => self.is_notified.into(),
            _ => self.element(operand, lane).map_or(0, |bytes| little_endian(bytes)),
        }
    }

    fn read(&mut self, operand: &Operand, lane: usize, is_logic: bool) -> Value {
        let (bits, spare) = (self.bits(operand, lane), 64 - 8 * operand.size);
        let value = match (self.accumulator(operand, lane), operand.kind) {
            (Some(key), _) => self.accumulators[&key],
            (_, Kind::Signed) => Value::Integer(((bits << spare) as i64 >> spare).into()),
            (_, Kind::Unsigned) => Value::Integer((bits << spare >> spare).into()),
            (_, Kind::Nibbles) => Value::Integer((((bits >> (4 * lane) << 4) as i8) >> 4).into()),
            (_, Kind::Float) => Value::Float(f32::from_bits(bits as u32)),
        };
        match value {
            _ if !operand.is_negated => value,
            Value::Integer(value) => Value::Integer(if is_logic { !value } else { -value }),
            Value::Float(value) => Value::Float(-value),
        }
    }

    /// A half-precision number is only ever moved, so it keeps its bits.
    fn write(&mut self, operand: &Operand, lane: usize, value: Value) {
        let value = match (operand.kind, value) {
            (Kind::Float, Value::Integer(value)) => Value::Float(value as f32),
            (Kind::Float, value) => value,
            (_, value) => Value::Integer(value.integer()),
        };
        self.accumulators.extend(self.accumulator(operand, lane).map(|key| (key, value)));
        let bits = match value {
            Value::Integer(value) => value as u64,
            Value::Float(value) => value.to_bits().into(),
        };
        if let Some(bytes) = self.element(operand, lane) {
            bytes.copy_from_slice(&bits.to_le_bytes()[..operand.size]);
        }
    }

    pub fn compute(&mut self, it: &Instruction) {
        let (target, sources) = it.operands.split_first().unwrap();
        let is_logic = ["and", "or", "xor", "not"].contains(&it.mnemonic.as_str());
        let mut results = Vec::new();
        for lane in self.lanes(it) {
            let values: Vec<_> = sources.iter().map(|one| self.read(one, lane, is_logic)).collect();
            let test = it.condition.as_ref().map(|(test, _)| test.as_str());
            let value = match (it.mnemonic.as_str(), &values[..], test) {
                ("cmp", &[a, b], Some(test)) => Value::Integer(-i128::from(compare(test, a, b))),
                ("sel", &[a, b], Some(test)) => [b, a][usize::from(compare(test, a, b))],
                ("sel", &[a, b], None) => [b, a][usize::from(self.holds(it, lane))],
                ("mov", &[a], _) => a,
                (name, &[Value::Float(a), Value::Float(b)], _) => match name {
                    "add" => Value::Float(a + b),
                    "mul" => Value::Float(a * b),
                    _ => panic!("unknown instruction {it:?}"),
                },
                _ => Value::Integer(self.integer(it, lane, &values)),
            };
            results.push((lane, value));
        }
        for (lane, value) in results {
            self.write(target, lane, value);
            let Some((test, first)) = it.condition.as_ref().filter(|_| it.mnemonic != "sel") else {
                continue;
            };
            let test = if it.mnemonic == "cmp" { "ne" } else { test };
            let (bit, outcome) =
                (first + it.first_lane + lane, compare(test, value, Value::Integer(0)));
            let byte = &mut self.bytes(FLAGS, bit / 8, 1)[0];
            *byte = *byte & !(1 << (bit % 8)) | u8::from(outcome) << (bit % 8);
        }
    }

    fn integer(&mut self, it: &Instruction, lane: usize, values: &[Value]) -> i128 {
        let [a, b, c] = [0, 1, 2].map(|index| values.get(index).map_or(0, |it| it.integer()));
        let bits = 8 * it.operands[0].size.max(it.operands[1].size).max(4);
        let shift = b as usize % bits;
        let mut keep = |value| self.accumulators.insert((0, lane), Value::Integer(value));
        match it.mnemonic.as_str() {
            "add" | "add3" => a + b + c,
            "mul" | "macl" => a * b,
            "mad" => a + b * c,
            // Without `macl`, as before Xe-HPC, this stands for it unless it writes the accumulator.
            "mach" if self.register_size == 32 && !it.options.contains("AccWrEn") => a * b,
            "mach" => (keep((a * b) & 0xffff_ffff), (a * b) >> 32).1,
            "addc" => (keep((a + b) >> 32), a + b).1,
            "and" => a & b,
            "or" => a | b,
            "xor" => a ^ b,
            "not" => !a,
            "shl" => a << shift,
            "asr" => a >> shift,
            "shr" => (a & ((1 << bits) - 1)) >> shift,
            name => {
                let table = name.strip_prefix("bfn.0x").unwrap_or_else(|| panic!("unknown {it:?}"));
                let table = i128::from_str_radix(table, 16).unwrap();
                let bit =
                    |n: u32| table >> ((a >> n & 1) + 2 * (b >> n & 1) + 4 * (c >> n & 1)) & 1;
                (0..32).map(|n| bit(n) << n).sum()
            }
        }
    }

    /// Says whether it is a branch, and then has moved the thread on.
    pub fn branch(&mut self, it: &Instruction) -> bool {
        let (ip, enabled) = (self.ip(), self.word(CHANNELS, 0));
        let next = ip + it.length as u32;
        let targets: Vec<_> = (it.operands.iter())
            .filter_map(|one| if let Place::Immediate(by) = one.place { Some(by) } else { None })
            .map(|by| ip.wrapping_add(by as u32))
            .collect();
        let mask = |lanes: Vec<usize>| lanes.iter().fold(0, |all, lane| all | 1 << lane);
        let taken: u32 = mask(self.lanes(it)) << it.first_lane;
        let mut park = |lanes: u32, at| {
            self.waiting.extend((0..32).filter(|n| lanes >> n & 1 == 1).map(|n| (n, at)))
        };
        let (ip, enabled) = match it.mnemonic.as_str() {
            "jmpi" | "while" if it.ignores_mask => {
                (if taken != 0 { targets[0] } else { next }, enabled)
            }
            "goto" | "goto.b" | "while" if taken == 0 => (next, enabled),
            "goto" | "goto.b" | "while" if targets[targets.len() - 1] < ip => {
                park(enabled & !taken, next);
                (targets[targets.len() - 1], taken)
            }
            "goto" | "goto.b" => {
                park(taken, targets[1]);
                (if enabled == taken { targets[0] } else { next }, enabled & !taken)
            }
            "join" => {
                let back = self.waiting.extract_if(|_, at| *at == ip).map(|(lane, _)| lane);
                let enabled = enabled | mask(back.collect());
                (if enabled == 0 { targets[0] } else { next }, enabled)
            }
            "call" | "ret" => {
                let saved =
                    Operand { region: [1, 1, 0], kind: Kind::Unsigned, ..it.operands[0].clone() };
                if it.mnemonic == "ret" {
                    (self.bits(&saved, 0) as u32, self.bits(&saved, 1) as u32)
                } else {
                    self.write(&saved, 0, Value::Integer(next.into()));
                    self.write(&saved, 1, Value::Integer(enabled.into()));
                    (targets[0], enabled)
                }
            }
            _ => return false,
        };
        // Those that left a loop before come back with the last.
        let is_loop_end = it.mnemonic == "while" && taken == 0;
        let back =
            self.waiting.extract_if(|_, at| is_loop_end && *at == next).map(|(lane, _)| lane);
        let enabled = enabled | mask(back.collect());
        self.set_word(CHANNELS, 0, enabled);
        self.go_to(ip);
        true
    }
}

fn compare(test: &str, a: Value, b: Value) -> bool {
    match test {
        "eq" => a == b,
        "ne" => a != b,
        "lt" => a < b,
        "le" => a <= b,
        "gt" => a > b,
        "ge" => a >= b,
        _ => panic!("unknown comparison {test}"),
    }
}
