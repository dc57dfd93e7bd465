//! Does the work of a common instruction in a thread's place, which spares the step over it.

use iced_x86::{ConditionCode, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::general::{self, FLAGS, PC, RESUME_FLAG, STACK_POINTER};
use super::operands::Registers;

/// The most bytes that an instruction has.
pub const MAX_INSTRUCTION_SIZE: usize = 15;

const CARRY: u64 = 1;
const PARITY: u64 = 1 << 2;
const HALF_CARRY: u64 = 1 << 4;
pub(super) const ZERO: u64 = 1 << 6;
const SIGN: u64 = 1 << 7;
const TRAP_FLAG: u64 = 1 << 8;
const OVERFLOW: u64 = 1 << 11;
const ALIGNMENT_CHECK: u64 = 1 << 18;

/// The kernel's copy to another process need not be one access, so only the thread's own
/// variables are written: those this near its stack pointer.
const NEAR_STACK: u64 = 4096;

/// Memory, with the rights of the program itself.
pub trait Data {
    fn load(&self, address: u64, buffer: &mut [u8]) -> Option<()>;
    fn store(&self, address: u64, bytes: &[u8]) -> Option<()>;
}

/// The general registers after the instruction that `code` starts with. With `None` nothing has
/// been done, and the processor must do it.
pub fn emulate(code: &[u8], registers: &[u8], data: &dyn Data) -> Option<[u8; general::SIZE]> {
    let mut registers = Registers::new(registers)?;
    if registers.word(FLAGS) & (TRAP_FLAG | ALIGNMENT_CHECK) != 0 {
        return None;
    }
    let instruction = Decoder::with_ip(64, code, registers.word(PC), DecoderOptions::NONE).decode();
    if instruction.has_lock_prefix() {
        return None;
    }
    registers.set_word(PC, instruction.next_ip());
    registers.set_word(FLAGS, registers.word(FLAGS) & !RESUME_FLAG);
    let mut execution = Execution { instruction, registers, data, reach: NEAR_STACK };
    execution.run().map(|()| execution.registers.0)
}

/// A store is the last thing that can fail, so that a refused instruction leaves no trace.
pub(super) struct Execution<'a> {
    pub instruction: Instruction,
    pub registers: Registers,
    pub data: &'a dyn Data,
    /// How far from the stack pointer it may write.
    reach: u64,
}

impl<'a> Execution<'a> {
    /// An execution for memory that no program shares, and that may be written anywhere.
    pub fn dry(instruction: Instruction, registers: Registers, data: &'a dyn Data) -> Self {
        Self { instruction, registers, data, reach: u64::MAX }
    }

    pub fn run(&mut self) -> Option<()> {
        match self.instruction.mnemonic() {
            Mnemonic::Nop | Mnemonic::Endbr64 => Some(()),
            Mnemonic::Mov | Mnemonic::Movzx => self.write(self.read(1)?),
            Mnemonic::Movsx | Mnemonic::Movsxd => {
                let unused = 64 - 8 * self.size(1)?;
                self.write(((self.read(1)? << unused) as i64 >> unused) as u64)
            }
            Mnemonic::Lea => self.write(self.address(1)?),
            Mnemonic::Push if self.instruction.stack_pointer_increment() == -8 => {
                let top = self.registers.word(STACK_POINTER).wrapping_sub(8);
                self.store(top, 8, self.read(0)?)?;
                self.registers.set(Register::RSP, top)
            }
            // With a prefix, processors differ in how long it is.
            Mnemonic::Jmp if matches!(self.instruction.len(), 2 | 5) => {
                let is_direct = self.instruction.op0_kind() == OpKind::NearBranch64;
                is_direct.then(|| self.registers.set_word(PC, self.instruction.near_branch64()))
            }
            Mnemonic::Add => self.calculate(u64::overflowing_add, Some(0), true),
            Mnemonic::Sub => self.calculate(u64::overflowing_sub, Some(!0), true),
            Mnemonic::Cmp => self.calculate(u64::overflowing_sub, Some(!0), false),
            Mnemonic::And => self.calculate(|a, b| (a & b, false), None, true),
            Mnemonic::Test => self.calculate(|a, b| (a & b, false), None, false),
            Mnemonic::Or => self.calculate(|a, b| (a | b, false), None, true),
            Mnemonic::Xor => self.calculate(|a, b| (a ^ b, false), None, true),
            Mnemonic::Cdqe => {
                self.registers.set(Register::RAX, self.registers.get(Register::EAX)? as i32 as u64)
            }
            _ if self.instruction.is_jcc_short_or_near()
                && matches!(self.instruction.len(), 2 | 6) =>
            {
                if holds(&self.instruction, &self.registers) {
                    self.registers.set_word(PC, self.instruction.near_branch64());
                }
                Some(())
            }
            _ => None,
        }
    }

    /// Does an arithmetic or logical operation. For a sum, `flipped` has the bits of the second
    /// operand that are inverted before adding.
    fn calculate(
        &mut self,
        operation: fn(u64, u64) -> (u64, bool),
        flipped: Option<u64>,
        is_kept: bool,
    ) -> Option<()> {
        // At the top of a word, operands of every size carry and overflow alike.
        let unused = 64 - 8 * self.size(0)?;
        let (left, right) = (self.read(0)? << unused, self.read(1)? << unused);
        let (top, carries) = operation(left, right);
        let result = top >> unused;
        let overflows = |flipped: u64| ((left ^ top) & (right ^ flipped ^ top)) >> 63 != 0;
        let mut flags = self.registers.word(FLAGS);
        for (flag, is_set) in [
            (CARRY, carries),
            (PARITY, (result as u8).count_ones().is_multiple_of(2)),
            (HALF_CARRY, flipped.is_some() && (left ^ right ^ top) >> unused & 0x10 != 0),
            (ZERO, top == 0),
            (SIGN, top >> 63 != 0),
            (OVERFLOW, flipped.is_some_and(overflows)),
        ] {
            flags = if is_set { flags | flag } else { flags & !flag };
        }
        self.registers.set_word(FLAGS, flags);
        if is_kept { self.write(result) } else { Some(()) }
    }

    fn size(&self, operand: u32) -> Option<usize> {
        let size = match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size(),
            _ => self.instruction.memory_size().size(),
        };
        matches!(size, 1 | 2 | 4 | 8).then_some(size)
    }

    fn address(&self, operand: u32) -> Option<u64> {
        self.instruction.virtual_address(operand, 0, |register, _, _| self.registers.get(register))
    }

    pub fn read(&self, operand: u32) -> Option<u64> {
        match self.instruction.op_kind(operand) {
            OpKind::Register => {
                let register = self.instruction.op_register(operand);
                self.registers.get(register).filter(|_| register.is_gpr())
            }
            OpKind::Memory => {
                let (address, size) = (self.address(operand)?, self.size(operand)?);
                // The kernel copies a whole word in one access, and less than that byte by byte.
                let (mut word, offset) = ([0; 8], address as usize % 8);
                self.data.load(address & !7, &mut word)?;
                word.get(offset..offset + size).map(crate::bytes::little_endian)
            }
            _ => self.instruction.try_immediate(operand).ok(),
        }
    }

    pub fn write(&mut self, value: u64) -> Option<()> {
        match self.instruction.op0_kind() {
            OpKind::Register => self.registers.set(self.instruction.op0_register(), value),
            _ => self.store(self.address(0)?, self.size(0)?, value),
        }
    }

    fn store(&self, address: u64, size: usize, value: u64) -> Option<()> {
        let is_own = address.abs_diff(self.registers.word(STACK_POINTER)) < self.reach;
        (is_own && address.is_multiple_of(size as u64)).then_some(())?;
        self.data.store(address, &value.to_le_bytes()[..size])
    }
}

/// Whether the flags meet an instruction's condition.
pub(super) fn holds(instruction: &Instruction, registers: &Registers) -> bool {
    let [carry, parity, zero, sign, overflow] =
        [CARRY, PARITY, ZERO, SIGN, OVERFLOW].map(|flag| registers.word(FLAGS) & flag != 0);
    let less = sign != overflow;
    match instruction.condition_code() {
        ConditionCode::e => zero,
        ConditionCode::ne => !zero,
        ConditionCode::b => carry,
        ConditionCode::ae => !carry,
        ConditionCode::be => carry || zero,
        ConditionCode::a => !carry && !zero,
        ConditionCode::s => sign,
        ConditionCode::ns => !sign,
        ConditionCode::l => less,
        ConditionCode::ge => !less,
        ConditionCode::le => less || zero,
        ConditionCode::g => !less && !zero,
        ConditionCode::o => overflow,
        ConditionCode::no => !overflow,
        ConditionCode::p => parity,
        ConditionCode::np => !parity,
        ConditionCode::None => false,
    }
}
