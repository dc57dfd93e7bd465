//! Carries out a call that gdb has set up for x86-64, by interpreting the GPU's function.

use gimli::X86_64;

use super::classes::{Class, MAX_BYTES, Passing};
use super::delivery::PADDED_SIZE;
use super::dummy_frame::DummyFrame;
use super::naming::Naming;
use super::signature::{Extension, Parameter, Substitute};
use super::{Placed, result, x86};
use crate::bytes::little_endian;
use crate::isa::call::{Argument, Call, Caller, Refusal};
use crate::isa::shape::Form;
use crate::isa::{Error, Function, Lane, Result, WaveState};

const INTEGER_REGISTERS: [gimli::Register; 6] =
    [X86_64::RDI, X86_64::RSI, X86_64::RDX, X86_64::RCX, X86_64::R8, X86_64::R9];
const INTEGER: Passing = Passing::Registers([Class::Integer, Class::Empty]);
const FLOAT: Passing = Passing::Registers([Class::Float, Class::Empty]);

pub struct InferiorCall<'a> {
    pub placed: &'a Placed,
    pub function: &'a Function,
    /// gdb has taken the function's type from the host program.
    pub has_host_type: bool,
    pub lane: Lane,
    /// How the pointers in the result are to be shown.
    pub naming: Naming,
}

impl InferiorCall<'_> {
    /// Leaves the frame as x86-64 would after the function's return.
    pub fn run(&self, frame: &mut DummyFrame, lane_memory: &mut dyn Caller) -> Result<()> {
        let (shadow, entry) = (&self.placed.shadow, self.function.range.start);
        let signature = shadow.tables.signature(entry).ok_or_else(|| {
            refusal(
                "the debug information does not tell how to call it; compile without optimization",
            )
        })?;
        let is_as_declared = signature.is_method || self.has_host_type;
        let unknown = || refusal("the server does not know where its result is");
        let result = signature.result.as_ref().map(|returned| {
            let (_, delivery) = &shadow.tables.results[shadow.tables.result_index(entry)?];
            let passing = if is_as_declared { returned.passing? } else { delivery.passing };
            Some((returned, delivery, passing))
        });
        let result = result.map(|it| it.ok_or_else(unknown)).transpose()?;

        let stack = frame.register(X86_64::RSP);
        let return_address = frame.return_address().ok_or(Refusal::UnknownArguments)?;
        let mut caller = WithFrame { frame, lane_memory };
        let has_address = matches!(result, Some((.., Passing::Memory)));
        let mut passed =
            Passed { integers: has_address.into(), floats: 0, next: stack + 8, lowest: stack };
        let arguments =
            signature.parameters.iter().map(|it| passed.take(it, is_as_declared, &mut caller));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let call = Call {
            function: self.function,
            bias: self.placed.bias,
            lane: self.lane,
            arguments: &arguments,
            result: result.map(|(returned, delivery, _)| (&delivery.place, &*returned.shape)),
        };
        let mut bytes = shadow.code.call(&call, &mut caller)?;

        let address = caller.frame.register(X86_64::RDI);
        let mut registers = vec![(X86_64::RA, return_address), (X86_64::RSP, stack + 8)];
        if let Some((returned, delivery, passing)) = result {
            for offset in returned.pointers.iter().flat_map(|all| all.iter()) {
                if let Some(word) =
                    bytes.get_mut(*offset as usize..).and_then(|it| it.first_chunk_mut())
                {
                    *word = self
                        .naming
                        .memory(caller.wave(), self.lane, little_endian(word))?
                        .to_le_bytes();
                }
            }
            if let Some(format) = delivery.widened.filter(|_| !is_as_declared) {
                bytes = format.widen(&bytes);
            }
            match passing {
                Passing::Memory => {
                    if !is_as_declared && delivery.size <= MAX_BYTES {
                        bytes.resize(PADDED_SIZE as usize, 0);
                    }
                    caller.frame.write(address, &bytes);
                    registers.push((X86_64::RAX, address));
                }
                Passing::Registers(classes) => registers.extend(x86::RESULTS.map(|register| {
                    let half =
                        result::half_in(register, classes).and_then(|it| bytes.get(8 * it..));
                    (register, little_endian(half.unwrap_or_default()))
                })),
            }
        }
        // gdb knows its frame by this register.
        frame.registers.retain(|number, _| *number == X86_64::RBP.0);
        frame.registers.extend(registers.into_iter().map(|(register, value)| (register.0, value)));
        Ok(())
    }
}

fn refusal(why: &str) -> Error {
    Error::Refused(why.into())
}

/// How many of the registers and how much of the stack the arguments so far have taken.
struct Passed {
    integers: usize,
    floats: usize,
    /// The address of the next argument on the stack.
    next: u64,
    /// The address below which the stack is free for temporaries.
    lowest: u64,
}

impl Passed {
    fn take(
        &mut self,
        parameter: &Parameter,
        is_as_declared: bool,
        caller: &mut WithFrame<'_>,
    ) -> Result<Argument> {
        let (shape, size) = (parameter.shape.clone(), parameter.shape.size as usize);
        let bytes = match parameter.substitute.filter(|_| !is_as_declared) {
            Some(Substitute::Referent) => {
                let value = self.fetch(INTEGER, 8, caller.frame);
                self.lowest -= 8;
                caller.frame.write(self.lowest, &value);
                self.lowest.to_le_bytes().into()
            }
            Some(Substitute::Float(format)) => {
                format.narrow(0, &self.fetch(FLOAT, 4, caller.frame))?
            }
            Some(Substitute::Other) => return Err(Refusal::UnknownArguments.into()),
            None if matches!(shape.form, Form::Pinned) => {
                let (address, mut bytes) = (self.fetch(INTEGER, 8, caller.frame), vec![0; size]);
                caller.frame.read(little_endian(&address), &mut bytes);
                bytes
            }
            None if matches!(shape.form, Form::Integer) && size < 4 => {
                // gdb converts such an argument straight to `int`.
                let word = little_endian(&self.fetch(INTEGER, 4, caller.frame)) as u32;
                let spare = 32 - 8 * size;
                let word = match parameter.extension {
                    Extension::Truth => (word != 0).into(),
                    Extension::Sign => ((word << spare) as i32 >> spare) as u32,
                    Extension::Zeros => word << spare >> spare,
                };
                word.to_le_bytes().into()
            }
            None => {
                self.fetch(parameter.passing.ok_or(Refusal::UnknownArguments)?, size, caller.frame)
            }
        };
        Ok(Argument { shape, bytes })
    }

    /// An argument is in registers if there are enough for all of it.
    fn fetch(&mut self, passing: Passing, size: usize, frame: &DummyFrame) -> Vec<u8> {
        let classes =
            if let Passing::Registers(classes) = passing { classes } else { [Class::Empty; 2] };
        let count = |class| classes.iter().filter(|it| **it == class).count();
        let fits = self.integers + count(Class::Integer) <= INTEGER_REGISTERS.len()
            && self.floats + count(Class::Float) <= x86::FLOAT_ARGUMENTS.len();
        let mut bytes = vec![0; size];
        if !fits || count(Class::Empty) == 2 {
            frame.read(self.next, &mut bytes);
            self.next += size.next_multiple_of(8) as u64;
            return bytes;
        }
        for (half, class) in bytes.chunks_mut(8).zip(classes) {
            let (all, used) = match class {
                Class::Integer => (&INTEGER_REGISTERS[..], &mut self.integers),
                Class::Float => (&x86::FLOAT_ARGUMENTS[..], &mut self.floats),
                Class::Empty => continue,
            };
            half.copy_from_slice(&frame.register(all[*used]).to_le_bytes()[..half.len()]);
            *used += 1;
        }
        bytes
    }
}

/// A lane's memory with gdb's temporaries.
struct WithFrame<'a> {
    frame: &'a mut DummyFrame,
    lane_memory: &'a mut dyn Caller,
}

impl Caller for WithFrame<'_> {
    fn wave(&mut self) -> &mut dyn WaveState {
        self.lane_memory.wave()
    }

    fn load(&mut self, address: u64, buffer: &mut [u8]) -> Result<()> {
        if !self.frame.has(address) {
            return self.lane_memory.load(address, buffer);
        }
        buffer.fill(0);
        self.frame.read(address, buffer);
        Ok(())
    }

    /// Only what gdb has put above the return address is its own to change. Below that are the
    /// copies of variables that the function takes by reference.
    fn store(&mut self, address: u64, data: &[u8]) -> Result<()> {
        if self.frame.has(address) && address > self.frame.register(X86_64::RSP) {
            self.frame.write(address, data);
            return Ok(());
        }
        self.lane_memory.store(address, data)
    }
}
