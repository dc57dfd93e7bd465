//! What an instruction does to the flow of control and to registers, for static analysis.

use super::instruction::{Instruction, Operand, scalar};
use super::op::{Condition, Op, Program, Scalar};
use crate::isa::Register;

/// Where a wave goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControlFlow {
    Next,
    Jump(u64),
    /// Goes to this address, or to the next instruction.
    Branch(u64),
    /// Calls to this address, or if there is none to that in `src[0]`. `dst` takes the return
    /// address.
    Call(Option<u64>),
    /// Goes to an address in registers: a return, a tail call or a long branch.
    Indirect,
    End,
    /// `s_trap` with this id. After 2, which aborts, the wave does not go on.
    Trap(u8),
}

impl Instruction {
    /// `address` is the instruction's own.
    pub fn control_flow(&self, address: u64) -> ControlFlow {
        let Op::Program(op) = self.op else { return ControlFlow::Next };
        match op {
            Program::Branch(Condition::Always) => ControlFlow::Jump(self.branch_target(address)),
            Program::Branch(_) => ControlFlow::Branch(self.branch_target(address)),
            Program::Call => ControlFlow::Call(Some(self.branch_target(address))),
            Program::SwapPc => ControlFlow::Call(None),
            Program::SetPc | Program::ExoticJump => ControlFlow::Indirect,
            Program::End => ControlFlow::End,
            Program::Trap => ControlFlow::Trap(self.immediate as u8),
            _ => ControlFlow::Next,
        }
    }

    /// Where a relative branch or call at `address` leads.
    pub fn branch_target(&self, address: u64) -> u64 {
        address.wrapping_add(self.length.into()).wrapping_add_signed(4 * i64::from(self.immediate))
    }

    /// Every register that the instruction may change, wholly or in part, with `scc` as
    /// `Scalar(scalar::SCC)`. The mode register is left out.
    ///
    /// Indexing moves a destination upwards by an amount that only the running wave knows: see
    /// [`Scalar::MoveToIndexed`], [`Op::MoveIndexed`] and [`Program::IndexOn`].
    pub fn writes(&self) -> impl Iterator<Item = Register> + use<> {
        self.written().into_iter().flat_map(Operand::registers)
    }

    /// The registers that the instruction writes, as operands, some of which are absent.
    #[inline]
    pub fn written(&self) -> [Operand; 4] {
        let implicit = match self.op {
            Op::Scalar(Scalar::SaveExec(_) | Scalar::WriteExec(_)) => {
                Operand::Scalar { first: scalar::EXEC, count: self.dst_type.registers() }
            }
            Op::CompareExec(_) | Op::Program(Program::ExoticJump) => self.exec(),
            Op::Program(Program::IndexOn | Program::IndexMode | Program::IndexValue) => {
                Operand::Scalar { first: scalar::M0, count: 1 }
            }
            Op::Swap => self.src[0],
            _ => self.partner.map_or(Operand::None, |partner| Operand::Vector {
                first: partner.dst.into(),
                count: 1,
            }),
        };
        let scc = match self.op {
            Op::Scalar(op) if op.writes_scc() => Operand::Scalar { first: scalar::SCC, count: 1 },
            _ => Operand::None,
        };
        [self.dst, self.mask_dst, implicit, scc]
    }

    /// Whether a register is one of [`Self::writes`].
    pub fn writes_to(&self, register: Register) -> bool {
        self.written().iter().any(|operand| operand.contains(register))
    }

    /// Whether one of the instruction's sources names a register.
    pub fn reads(&self, register: Register) -> bool {
        self.operations().iter().any(|one| one.src.iter().any(|source| source.contains(register)))
    }

    /// How many of the next instructions `s_clause` groups.
    pub fn clause_length(&self) -> Option<usize> {
        let is_clause = matches!(self.op, Op::Program(Program::Nop)) && self.mnemonic == "s_clause";
        is_clause.then(|| (self.immediate & 63) as usize + 1)
    }

    /// Whether the instruction is part of a fence for the whole device. One for a block only waits,
    /// as much other code does.
    pub fn is_device_fence(&self) -> bool {
        match self.mnemonic.strip_prefix("buffer_") {
            Some("wbinvl1" | "wbinvl1_vol" | "gl1_inv" | "invl2" | "wbl2") => true,
            Some("inv") => self.modifiers.memory.dlc,
            _ => false,
        }
    }

    /// Whether the instruction may change either half of `exec`.
    pub fn writes_exec(&self) -> bool {
        let [low, high] = [scalar::EXEC, scalar::EXEC + 1].map(Register::Scalar);
        self.written().iter().any(|operand| operand.contains(low) || operand.contains(high))
    }
}

impl Scalar {
    #[inline]
    pub fn writes_scc(self) -> bool {
        use Scalar::*;
        match self {
            Add | Sub | AddCarry | SubBorrow | Min | Max | Abs | AbsDiff | Not | Logic(_)
            | SaveExec(_) | WriteExec(_) | ShiftLeft | ShiftRight | ShiftAdd(_) | FieldExtract
            | WholeQuads | QuadMask | Count(_) | TestBit(_) | Compare(_) => true,
            Move | MoveIf | Select | Mul | MulHigh | FieldMask | Pack(..) | Extend(_) | Reverse
            | Replicate | FindFirst(_) | Leading | SetBit(_) | MoveFromIndexed | MoveToIndexed => {
                false
            }
        }
    }
}
