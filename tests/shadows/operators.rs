//! AMD's DWARF operators, made up in both encodings, do what their definition says.

use libtest_mimic::Trial;
use wavestub::isa::amdgpu::Amdgpu;
use wavestub::isa::expression::{Op, Subject, Variable};
use wavestub::isa::{
    self, Apertures, Code, Evaluator, Frame, Isa, Lane, LaneMask, Register, Space,
    expression_parser,
};
use wavestub::isa::{WaveInfo, WaveState};

use crate::support::noise::Noise;
use crate::support::program::Program;
use crate::support::trial::{Outcome, Skip, trial};

const LANE: Lane = Lane(5);
const EXEC: u64 = 0xf000_0000_0000_0025;

/// Each name, its opcode up to ROCm 5, and its number after `DW_OP_LLVM_user`.
const EXTENSIONS: [(&str, u8, u8); 11] = [
    ("form_aspace_address", 0xe1, 2),
    ("push_lane", 0xe2, 3),
    ("offset", 0xe3, 4),
    ("offset_uconst", 0xe4, 5),
    ("bit_offset", 0xe5, 6),
    ("call_frame_entry_reg", 0xe6, 7),
    ("undefined", 0xe7, 8),
    ("aspace_bregx", 0xe8, 9),
    ("piece_end", 0xea, 10),
    ("extend", 0xeb, 11),
    ("select_bit_piece", 0xec, 12),
];

/// The local at offset 24 of a frame, as ROCm 5.4, 6 and 7, and 10 put it.
const LOCALS: [&str; 3] = [
    "regx 65 lit6 stack_value deref_size 4 swap deref_size 4 swap shr stack_value deref_size 4 \
     constu 5 form_aspace_address constu 24 stack_value deref_size 4 offset",
    "regx 65 deref_size 4 lit6 shr lit24 plus stack_value deref_size 4 lit5 form_aspace_address",
    "regx 65 deref_size 4 lit6 shr lit24 plus lit5 form_aspace_address",
];

/// `OWN` picks the lane's part of a register. See [`Wave`] for what is where.
const CASES: [(&str, Option<&[u32]>); 23] = [
    ("regx 2567 OWN", Some(&[0x0705])),
    ("regx 2567 offset_uconst 36", Some(&[0x0709, 0x070a])),
    ("regx 2567 constu 72 bit_offset", Some(&[0x0300_0007])),
    ("regx 2567 OWN piece 4 regx 34 piece 4 piece_end", Some(&[0x0705, 0x80])),
    ("regx 2567 OWN piece 4 regx 34 piece 4 piece_end offset_uconst 4", Some(&[0x80])),
    (
        "regx 33 piece 4 lit0 regx 34 piece 4 regx 35 piece 4 piece_end swap drop piece 8",
        Some(&[0x40, 0x80, 0xc0]),
    ),
    ("regx 17 deref_size 8 stack_value", Some(&[0x25, 0xf000_0000])),
    ("regx 34 extend 32 3", Some(&[0x80; 3])),
    ("regx 2561 regx 2562 lit5 select_bit_piece 32 3", Some(&[0x0200, 0x0101, 0x0202])),
    ("regx 34 deref_size 4 lit3 form_aspace_address", Some(&[0x3000_0080])),
    ("lit5 aspace_bregx 34 8", Some(&[0x5005_0088])),
    ("constu 4096 lit1 form_aspace_address offset_uconst 4", Some(&[0x1004])),
    // The third word of lanes 1 and 2.
    ("constu 516 lit6 form_aspace_address", Some(&[0x5001_0008, 0x5002_0008])),
    // A negative number of 32 bits is shifted, and then extended.
    ("regx 34 deref_size 4 constu 132 minus lit1 shra stack_value", Some(&[-2i32 as u32])),
    (
        "regx 34 deref_size 4 constu 33554432 mul lit1 minus \
         dup lit31 shr lit0 not mul constu 32 shl or stack_value",
        Some(&[u32::MAX; 2]),
    ),
    // The lane has its own bit of a mask, of either size.
    (
        "regx 46 piece 4 regx 32 piece 4 piece_end deref_size 1 lit1 and lit1 and stack_value",
        Some(&[1]),
    ),
    ("regx 47 deref_size 1 lit1 and lit1 and stack_value", Some(&[0])),
    // Numbers of 64 bits that differ only in their high halves, and ones that are the same.
    (
        "regx 34 piece 4 regx 35 piece 4 piece_end deref_size 8 constu 128 eq stack_value",
        Some(&[0]),
    ),
    ("regx 17 deref_size 8 regx 17 deref_size 8 eq stack_value", Some(&[1])),
    ("undefined", None),
    ("regx 34 piece 4 undefined piece 4 piece_end offset_uconst 4", None),
    ("regx 2567 OWN deref_size 8 lit1 form_aspace_address", None),
    ("lit0 lit2 form_aspace_address", None),
];

pub fn trials() -> Vec<Trial> {
    let encoding = |(name, is_old)| trial(format!("operators/{name}"), move || check(is_old));
    [("old", true), ("user", false)].map(encoding).into()
}

fn check(is_old: bool) -> Outcome {
    let code = code()?;
    let meaning = |text: &str, size| {
        let ops = expression_parser::parse(&*code, None, &assemble(text, is_old)).unwrap();
        let variable =
            Variable { size: Some(size), frame_register: Some(65), ..Variable::default() };
        code.interpret(ops, &Subject::Variable(variable)).unwrap()
    };
    for text in LOCALS {
        assert_eq!(meaning(text, 4), [Op::FrameBase(24)], "{text}");
    }
    // At a function's first instruction, its registers are those of the call.
    let function = code.functions().iter().find(|function| !function.is_kernel).unwrap();
    let frame = Frame::innermost(function.range.start, 0, LANE, LaneMask(EXEC));
    let on_entry = ("call_frame_entry_reg 2600 offset_uconst 8", Some(&[0x2802][..]));
    for (text, expected) in CASES.into_iter().chain([on_entry]) {
        let mut bytes = vec![0; 4 * expected.map_or(1, <[u32]>::len)];
        let ops = meaning(text, bytes.len() as u64);
        let mut evaluator = Evaluator {
            code: &*code,
            frame: &frame,
            frame_base: None,
            caller: None,
            wave: &mut Wave,
        };
        let read = evaluator.locate(&ops).and_then(|at| evaluator.read(&at, 0, &mut bytes));
        let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes));
        assert_eq!(read.is_ok().then_some(&words[..]), expected, "{text} as {ops:?}: {read:?}");
    }
    Ok(())
}

fn code() -> Result<Box<dyn Code>, Skip> {
    let program = Program::new("optimized.hip").arch("gfx90a").flags(["-O2"]);
    Ok(Amdgpu.open(crate::image(&program)?).unwrap())
}

/// Numbers become unsigned LEB128, which also serves for small operands of other kinds.
fn assemble(text: &str, is_old: bool) -> Vec<u8> {
    let mut bytes = vec![];
    for word in text.replace("OWN", "push_lane lit4 mul offset").split_whitespace() {
        if let Ok(number) = word.parse() {
            gimli::leb128::write::unsigned(&mut bytes, number).unwrap();
        } else if let Some((_, old, user)) = EXTENSIONS.iter().find(|one| one.0 == word) {
            bytes.extend(if is_old { vec![*old] } else { vec![0xe9, *user] });
        } else {
            let is_named = |code: &u8| gimli::DwOp(*code).to_string() == format!("DW_OP_{word}");
            bytes.push((0..0xe0).find(is_named).unwrap());
        }
    }
    bytes
}

/// `sN` holds 64 × N, but for two masks, and lane L of `vN` holds 256 × N + L. A word of memory
/// holds its address, with 3 on top if it is shared, or 5 and the lane if it is private.
struct Wave;

impl WaveState for Wave {
    fn info(&self) -> WaveInfo {
        Noise(0, 0).info()
    }

    fn pc(&mut self) -> isa::Result<u64> {
        unreachable!("the frame has it")
    }

    fn exec(&mut self) -> isa::Result<LaneMask> {
        Ok(LaneMask(EXEC))
    }

    fn apertures(&mut self) -> isa::Result<Apertures> {
        Noise(0, 0).apertures()
    }

    fn register(&mut self, register: Register, lane: Lane) -> isa::Result<u32> {
        Ok(match register {
            Register::Scalar(half @ (126 | 127)) => (EXEC >> (32 * (half - 126))) as u32,
            Register::Scalar(14) => 0x20,
            Register::Scalar(15) => 0x1f,
            Register::Scalar(number) => 64 * u32::from(number),
            Register::Vector(number) => 256 * u32::from(number) + u32::from(lane.0),
            _ => unreachable!("no case has such a register"),
        })
    }

    fn set_register(&mut self, _: Register, _: Lane, _: u32) -> isa::Result<()> {
        unreachable!("nothing is written")
    }

    fn read(&mut self, space: Space, lane: Lane, start: u64, buffer: &mut [u8]) -> isa::Result<()> {
        let top = match space {
            Space::Shared => 0x3000,
            Space::Private => 0x5000 + u64::from(lane.0),
            _ => 0,
        };
        for (byte, at) in buffer.iter_mut().zip(start..) {
            *byte = (top << 16 | at & !3).to_le_bytes()[at as usize % 4];
        }
        Ok(())
    }

    fn write(&mut self, _: Space, _: Lane, _: u64, _: &[u8]) -> isa::Result<()> {
        unreachable!("nothing is written")
    }
}
