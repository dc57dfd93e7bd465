//! What an instruction overwrites, as far as following a variable needs to know.

use std::ops::Range;

use super::control::Bits;

/// Reads as zero and ignores writes.
const ZERO: u16 = 255;
pub const STACK_POINTER: u16 = 1;

const MOV: u64 = 0x002;
const PRMT: u64 = 0x016;
const LDL: u64 = 0x183;
const STL: u64 = 0x187;
/// The form of an instruction whose operands are all registers.
const REGISTERS: u64 = 1;

/// The general registers that an instruction writes. Calls are left to the calling convention.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Writes {
    pub surely: Range<u16>,
    /// The registers that may be written, which include those that surely are.
    pub perhaps: Range<u16>,
}

pub fn writes(sm: u32, instruction: &[u8; 16]) -> Writes {
    let bits = Bits::new(instruction);
    let first = bits.field(16, 8) as u16;
    let some = |surely: u16, perhaps: u16| match first {
        ZERO => Writes { surely: 0..0, perhaps: 0..0 },
        _ => Writes { surely: first..first + surely, perhaps: first..first + perhaps },
    };
    // A pair starts at an even register.
    let one_or_two = some(1, 2 - first % 2);
    match bits.operation() {
        // MOV, SEL, IMNMX and IADD have 64-bit forms from sm_100.
        MOV | 0x007 | 0x017 | 0x035 if sm >= 100 => one_or_two,
        // MOV, P2R, VOTE, selects, integer and logical operations, shifts, and narrow floats.
        0x002 | 0x003 | 0x006..=0x00a | 0x010..=0x014 | 0x016 | 0x017 | 0x019..=0x01b => some(1, 1),
        0x020 | 0x021 | 0x023 | 0x024 | 0x026 | 0x027 | 0x030..=0x032 | 0x036 => some(1, 1),
        0x03e | 0x045 | 0x048 => some(1, 1),
        // FLO, BREV, MUFU, POPC, S2R, BMOV, SHFL.
        0x100 | 0x101 | 0x108 | 0x109 | 0x119 | 0x189 => some(1, 1),
        0x155 if bits.form() == REGISTERS => some(1, 1),
        // IMAD.WIDE, DMUL, DADD, DFMA, LEPC.
        0x025 | 0x028 | 0x029 | 0x02b | 0x14e => some(2, 2),
        // CS2R, and conversions.
        0x005 | 0x104..=0x107 | 0x110..=0x113 => one_or_two,
        // LD, LDG, LDC, LDL, LDS.
        0x180..=0x184 => some(words(bits), words(bits)),
        // Comparisons, and the uniform data path.
        0x004 | 0x00b | 0x00c | 0x01c | 0x02a | 0x034 | 0x080..=0x0bf | 0x0ca | 0x102 => some(0, 0),
        0x1c2 | 0x1c3 => some(0, 0),
        // Stores, fences, barriers and control.
        0x185..=0x188 | 0x18f | 0x192 | 0x1ab | 0x118 | 0x11a | 0x11b | 0x11d => some(0, 0),
        0x141..=0x14d | 0x150 | 0x156 | 0x15c | 0x15d => some(0, 0),
        _ => Writes { surely: 0..0, perhaps: 0..ZERO },
    }
}

fn words(access: Bits) -> u16 {
    match access.field(73, 3) {
        5 => 2,
        6.. => 4,
        _ => 1,
    }
}

/// The bytes above the stack pointer that an instruction stores to.
pub fn stack_store(instruction: &[u8; 16]) -> Option<Range<u64>> {
    let bits = Bits::new(instruction);
    let offset = bits.field(40, 24);
    (bits.operation() == STL && bits.field(24, 8) == u64::from(STACK_POINTER))
        .then(|| offset..offset + 4 * u64::from(words(bits)))
}

/// Whether an instruction copies a register to itself, as unoptimized code does all the time.
pub fn is_idle_move(instruction: &[u8; 16]) -> bool {
    let bits = Bits::new(instruction);
    (bits.operation(), bits.form()) == (MOV, REGISTERS) && bits.field(16, 8) == bits.field(32, 8)
}

/// Whether an instruction permutes bytes of which some are its destination's own. Half of that
/// register may then stay as it is, or be getting its first value.
pub fn is_partial_write(instruction: &[u8; 16]) -> bool {
    let bits = Bits::new(instruction);
    bits.operation() == PRMT && [bits.field(24, 8), bits.field(64, 8)].contains(&bits.field(16, 8))
}

/// Whether an instruction only takes a value from one register or stack slot to another.
pub fn is_copy(instruction: &[u8; 16]) -> bool {
    let bits = Bits::new(instruction);
    let is_move = (bits.operation(), bits.form()) == (MOV, REGISTERS);
    (is_move && bits.field(32, 8) != u64::from(ZERO))
        || [PRMT, LDL, STL].contains(&bits.operation())
}

/// Whether a function gives this register back as it found it.
pub fn is_callee_saved(register: u16) -> bool {
    matches!(register, STACK_POINTER | 2 | 16..32) || (register >= 32 && register % 8 >= 4)
}
