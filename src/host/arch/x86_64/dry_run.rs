//! Runs a file's code in the server's own memory, to learn which calls it makes and with what.
//!
//! This is exact only for the plain code that compilers generate around such calls. An instruction
//! that is not known has no effect, and memory that the file lacks holds zeros.

use std::cell::RefCell;
use std::collections::HashMap;

use iced_x86::{ConditionCode, Decoder, DecoderOptions, FlowControl, Mnemonic, Register};

use super::emulate::{Data, Execution, ZERO, holds};
use super::general::{self, FLAGS, PC, STACK_POINTER};
use super::operands::Registers;
use crate::bytes::little_endian;
use crate::host::image::Image;

const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
/// Far from any address of a file.
const STACK: u64 = 1 << 60;
const MAX_DEPTH: usize = 6;
/// A function is given up when it has gone on for so many instructions with no call of interest.
const MAX_INSTRUCTIONS_BETWEEN_CALLS: u32 = 1000;
/// A file gets an instruction for each of its bytes, within these bounds.
const MIN_FUEL: usize = 1 << 20;
const MAX_FUEL: usize = 1 << 24;

/// What is to become of a call.
pub enum Outcome {
    /// The call is of interest, and has this result.
    Returns(u64),
    /// The callee's own code is to be run.
    Entered,
    Skipped,
}

/// The state that a file's functions leave for one another.
pub struct DryRun<'a> {
    memory: Memory<'a>,
    /// How many more instructions may be run in all, so that a damaged file cannot hang the server.
    fuel: usize,
}

impl<'a> DryRun<'a> {
    pub fn new(image: &'a Image<'a>) -> Self {
        let fuel = image.size().clamp(MIN_FUEL, MAX_FUEL);
        Self { memory: Memory { image, written: RefCell::default() }, fuel }
    }

    /// Runs a function that has no parameters. `decide` gets the arguments of each call.
    pub fn run(&mut self, function: u64, decide: &mut dyn FnMut([u64; 6]) -> Outcome) {
        let mut registers = Registers([0; general::SIZE]);
        registers.set_word(STACK_POINTER, STACK);
        self.enter(function, registers, 0, decide);
    }

    /// Returns the function's result, unless it had to be given up.
    fn enter(
        &mut self,
        function: u64,
        mut registers: Registers,
        depth: usize,
        decide: &mut dyn FnMut([u64; 6]) -> Outcome,
    ) -> Option<u64> {
        let base = registers.word(STACK_POINTER).wrapping_sub(8);
        registers.set_word(STACK_POINTER, base);
        registers.set_word(PC, function);
        let mut until_next_call = MAX_INSTRUCTIONS_BETWEEN_CALLS;
        loop {
            self.fuel = self.fuel.checked_sub(1)?;
            until_next_call = until_next_call.checked_sub(1)?;
            let pc = registers.word(PC);
            let code = self.memory.image.code_from(pc)?;
            let instruction = Decoder::with_ip(64, code, pc, DecoderOptions::NONE).decode();
            registers.set_word(PC, instruction.next_ip());
            let mut step = Execution::dry(instruction, registers, &self.memory);
            let target = target(&step);
            if instruction.flow_control() == FlowControl::Next {
                compute(&mut step);
            }
            registers = step.registers;
            let arguments = ARGUMENTS.map(|register| registers.get(register).unwrap_or(0));
            match instruction.flow_control() {
                FlowControl::Next => {}
                FlowControl::Return => return registers.get(Register::RAX),
                FlowControl::ConditionalBranch => {
                    if holds(&instruction, &registers) {
                        registers.set_word(PC, target?);
                    }
                }
                FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
                    let may_be_call = registers.word(STACK_POINTER) == base;
                    if may_be_call && let Outcome::Returns(result) = decide(arguments) {
                        return Some(result);
                    }
                    registers.set_word(PC, target?);
                }
                FlowControl::Call | FlowControl::IndirectCall => match decide(arguments) {
                    Outcome::Returns(result) => {
                        // Or a later call with fewer arguments would seem to repeat this one.
                        ARGUMENTS.iter().try_for_each(|register| registers.set(*register, 0))?;
                        registers.set(Register::RAX, result)?;
                        until_next_call = MAX_INSTRUCTIONS_BETWEEN_CALLS;
                    }
                    Outcome::Entered if depth < MAX_DEPTH => {
                        let result = self.enter(target?, Registers(registers.0), depth + 1, decide);
                        registers.set(Register::RAX, result.unwrap_or(0))?;
                        until_next_call = MAX_INSTRUCTIONS_BETWEEN_CALLS;
                    }
                    Outcome::Entered | Outcome::Skipped => registers.set(Register::RAX, 0)?,
                },
                _ => return None,
            }
        }
    }
}

/// Where a jump or a call leads.
fn target(step: &Execution<'_>) -> Option<u64> {
    match step.instruction.flow_control() {
        FlowControl::IndirectBranch | FlowControl::IndirectCall => step.read(0),
        _ => Some(step.instruction.near_branch_target()),
    }
}

/// Executes an instruction that leads on to the next.
fn compute(step: &mut Execution<'_>) -> Option<()> {
    let pop = |step: &mut Execution<'_>, top: u64, into: Register| {
        let mut word = [0; 8];
        step.data.load(top, &mut word)?;
        step.registers.set_word(STACK_POINTER, top.wrapping_add(8));
        step.registers.set(into, u64::from_le_bytes(word))
    };
    let instruction = step.instruction;
    match instruction.mnemonic() {
        Mnemonic::Pop => pop(step, step.registers.word(STACK_POINTER), instruction.op0_register()),
        Mnemonic::Leave => pop(step, step.registers.get(Register::RBP)?, Register::RBP),
        Mnemonic::Inc => write_with_zero_flag(step, step.read(0)?.wrapping_add(1)),
        Mnemonic::Dec => write_with_zero_flag(step, step.read(0)?.wrapping_sub(1)),
        Mnemonic::Shl => write_with_zero_flag(step, step.read(0)? << (step.read(1)? % 64)),
        Mnemonic::Shr => write_with_zero_flag(step, step.read(0)? >> (step.read(1)? % 64)),
        _ if instruction.condition_code() == ConditionCode::None => step.run(),
        // `setcc` has one operand, and `cmovcc` two.
        _ => match (instruction.op_count(), holds(&instruction, &step.registers)) {
            (1, holds) => step.write(holds.into()),
            (_, holds) => step.write(step.read(holds.into())?),
        },
    }
}

fn write_with_zero_flag(step: &mut Execution<'_>, value: u64) -> Option<()> {
    step.write(value)?;
    let zero = if step.read(0)? == 0 { ZERO } else { 0 };
    step.registers.set_word(FLAGS, step.registers.word(FLAGS) & !ZERO | zero);
    Some(())
}

struct Memory<'a> {
    image: &'a Image<'a>,
    /// The aligned words that have been written.
    written: RefCell<HashMap<u64, u64, foldhash::fast::RandomState>>,
}

impl Memory<'_> {
    fn word(&self, address: u64) -> [u8; 8] {
        let written = self.written.borrow().get(&address).copied();
        written.unwrap_or_else(|| self.image.word(address)).to_le_bytes()
    }
}

/// An [`Execution`] reads whole words, and writes within one.
impl Data for Memory<'_> {
    fn load(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        buffer.copy_from_slice(self.word(address).get(..buffer.len())?);
        Some(())
    }

    fn store(&self, address: u64, bytes: &[u8]) -> Option<()> {
        let mut word = self.word(address & !7);
        word[address as usize % 8..].get_mut(..bytes.len())?.copy_from_slice(bytes);
        self.written.borrow_mut().insert(address & !7, little_endian(&word));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::elf::Elf;

    /// Most of these addresses are in the middle of an instruction.
    #[test]
    fn any_bytes_can_be_run_and_the_run_ends() {
        let file = Elf::map(&std::fs::File::open("/proc/self/exe").unwrap()).unwrap();
        let image = Image::new(&file).unwrap();
        let mut calls = 0;
        for start in image.section(".text").step_by(1009) {
            let mut run = DryRun { fuel: 2000, ..DryRun::new(&image) };
            run.run(start, &mut |_| {
                calls += 1;
                if calls % 3 == 0 { Outcome::Returns(start) } else { Outcome::Entered }
            });
        }
        assert!(calls > 0);
    }
}
