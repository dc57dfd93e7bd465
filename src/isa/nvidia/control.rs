//! Where a lane goes after an instruction, for sm_70 to sm_121.

pub const INSTRUCTION_SIZE: u64 = 16;

/// The predicate that always holds.
const ALWAYS: u64 = 7;

/// Where an instruction leads, from one lane's point of view: where lanes wait for each other
/// (`BSYNC`, `WARPSYNC`) the warp may turn to other lanes, but this one goes on with the next
/// instruction.
///
/// Any instruction can be switched off by a predicate, and then acts as [`Control::Next`]. For the
/// variants that do not say so themselves, ask [`is_conditional`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Next,
    Branch {
        target: u64,
        is_conditional: bool,
    },
    IndirectBranch,
    /// Has no target if that is in a register, or has yet to be relocated.
    Call {
        target: Option<u64>,
    },
    Return,
    Exit {
        is_conditional: bool,
    },
    /// Waits for other warps of the block.
    Barrier,
    /// Waits for the other blocks of the cluster.
    ClusterBarrier,
    /// Ends the kernel with an error, unless a debugger lets the warp go on.
    Trap,
    /// An instruction of the control unit that compilers are not known to use.
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct Bits(pub u128);

impl Bits {
    pub fn new(instruction: &[u8; 16]) -> Self {
        Self(u128::from_le_bytes(*instruction))
    }

    pub fn field(self, first: u32, count: u32) -> u64 {
        (self.0 >> first & ((1 << count) - 1)) as u64
    }

    pub fn operation(self) -> u64 {
        self.field(0, 9)
    }

    /// Which kinds of operand the instruction has.
    pub fn form(self) -> u64 {
        self.field(9, 3)
    }

    /// The signed address or distance of a transfer. From sm_90 it has eight more low bits, in a
    /// place that used to be zero, so the instruction alone does not tell which is meant.
    pub fn displacement(self, sm: u32, high_bits: u32) -> u64 {
        let spare = 64 - high_bits;
        let high = ((self.field(34, high_bits) << spare) as i64 >> spare) as u64;
        if sm >= 90 { (high << 8 | self.field(16, 8)) << 2 } else { high << 2 }
    }
}

/// The form of an instruction whose operand is a plain number.
const IMMEDIATE: u64 = 4;

/// `sm` is the compute capability times ten: 90 for `sm_90a`.
pub fn control(sm: u32, address: u64, instruction: &[u8; 16]) -> Control {
    let bits = Bits::new(instruction);
    let relative = address.wrapping_add(INSTRUCTION_SIZE).wrapping_add(bits.displacement(sm, 48));
    let absolute = Some(bits.displacement(sm, 47)).filter(|target| *target != 0);
    let is_immediate = bits.form() == IMMEDIATE && bits.field(91, 1) == 0;
    let is_conditional = is_conditional(instruction);
    // `.U`, `.DIV` and `.CONV` branch by what the other lanes do.
    let is_plain = is_immediate && bits.field(32, 2) == 0;
    match bits.operation() {
        // BAR, unless it is BAR.ARV.
        0x11d if bits.field(77, 3) != 1 => Control::Barrier,
        // UCGABAR_WAIT.
        0x1c7 if bits.form() == 6 => Control::ClusterBarrier,
        0x143 => Control::Call { target: absolute.filter(|_| is_immediate) },
        0x144 => Control::Call { target: is_immediate.then_some(relative) },
        0x147 => Control::Branch { target: relative, is_conditional: is_conditional || !is_plain },
        // WARPSYNC.COLLECTIVE names the end of the block that it opens.
        0x148 if sm >= 90 && bits.field(86, 1) == 1 => {
            Control::Branch { target: relative, is_conditional: true }
        }
        0x14a => match absolute.filter(|_| is_immediate) {
            Some(target) => Control::Branch { target, is_conditional: is_conditional || !is_plain },
            None => Control::IndirectBranch,
        },
        // BRX, JMX, BRXU, JMXU.
        0x149 | 0x14c | 0x158 | 0x159 => Control::IndirectBranch,
        // EXIT, KILL.
        0x14d | 0x15b => Control::Exit { is_conditional },
        0x150 => Control::Return,
        0x15c => Control::Trap,
        // BSYNC, BREAK, BSSY, YIELD, WARPSYNC, LEPC, BMOV, NANOSLEEP.
        0x141 | 0x142 | 0x145 | 0x146 | 0x148 | 0x14e | 0x155..=0x157 | 0x15d => Control::Next,
        // These only share the range: CCTL.LDCU, RPCMOV from the register, MOV64IUR, WARPGROUPSET.
        0x140 | 0x153 | 0x15e => Control::Next,
        0x154 if matches!(bits.form(), 2 | 7) => Control::Next,
        0x140..=0x15f => Control::Unknown,
        _ => Control::Next,
    }
}

/// Whether a lane may pass this instruction by.
pub fn is_conditional(instruction: &[u8; 16]) -> bool {
    let bits = Bits::new(instruction);
    let has_second = matches!(bits.operation(), 0x141..=0x14d | 0x150 | 0x158 | 0x159 | 0x15b);
    bits.field(12, 4) != ALWAYS || (has_second && bits.field(87, 4) != ALWAYS)
}

/// Whether an instruction's guard holds in a lane that has these predicates, one in each bit.
pub fn is_enabled(instruction: &[u8; 16], predicates: u32) -> bool {
    let bits = Bits::new(instruction);
    u64::from(predicates | 1 << ALWAYS) >> bits.field(12, 3) & 1 != bits.field(15, 1)
}

/// Whether this is a branch over the next instruction, which a lane takes if it [`is_enabled`].
pub fn skips_next(sm: u32, instruction: &[u8; 16]) -> bool {
    let mut unguarded = *instruction;
    unguarded[1] = unguarded[1] & 0xf | (ALWAYS as u8) << 4;
    let branch = Control::Branch { target: 2 * INSTRUCTION_SIZE, is_conditional: false };
    control(sm, 0, &unguarded) == branch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_over_a_trap_is_taken_as_its_predicate_says() {
        // `@P0 BRA` to just behind `BPT.TRAP 0x1`, for sm_90.
        let branch = 0x000f_ea00_0380_0000_0000_0000_0004_0947_u128.to_le_bytes();
        let trap = 0x000f_e200_0030_0000_0000_0004_0000_795c_u128.to_le_bytes();
        assert!(skips_next(90, &branch) && !skips_next(90, &trap));
        assert!(is_enabled(&branch, 0b01) && !is_enabled(&branch, 0b10));
        assert_eq!(control(90, 0, &trap), Control::Trap);
        assert!(is_enabled(&trap, 0));
    }
}
