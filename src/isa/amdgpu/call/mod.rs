//! Interprets a call in one lane, on a wave of its own whose stack lies beyond the lane's.

mod arguments;
mod lane_masks;

use super::convention::{RETURN_ADDRESS, STACK_POINTER};
use super::decode::{self, Instruction, Op, Operand, Scalar, scalar};
use super::exec::{self, Original, Replica, SCRATCH_RESOURCE, Wave};
use super::listing::Item;
use super::target::{Target, special};
use crate::isa::call::{self, Argument, Call, Caller, MAX_INSTRUCTIONS, Refusal, STACK_SIZE};
use crate::isa::shape::{ResultPlace, Shape};
use crate::isa::{Dim3, FastMap, Flow, Lane, Register, Result, Space, WaveInfo, WaveState, memory};
use lane_masks::LaneMasks;

/// The registers in which a function expects to be told of its launch.
const DISPATCH_POINTER: u16 = 4;
const QUEUE_POINTER: u16 = 6;
const HIDDEN_ARGUMENTS_POINTER: u16 = 8;
const BLOCK_INDEX: u16 = 12;
const KERNEL_NUMBER: u16 = 15;
/// The vector registers below this one carry arguments.
const THREAD_INDEX: u16 = 31;

/// No code is here, and no data.
const NOWHERE: u64 = 0xfffe << 48;
/// Where the sizes in the launch's dispatch packet are made up.
const DISPATCH_PACKET: u64 = NOWHERE + (1 << 32);
const SIZES_OFFSET: u64 = 4;

/// What a call needs to know of its code object.
pub struct Source<'a> {
    pub target: Target,
    pub clang: Option<u32>,
    /// The code from an address of the image on.
    pub bytes_from: &'a dyn Fn(u64) -> &'a [u8],
    /// The instructions of the wave's kernel.
    pub kernel: Vec<Item>,
    /// Where that kernel's own arguments end.
    pub arguments_end: u64,
}

pub fn interpret(source: &Source<'_>, call: &Call<'_>, caller: &mut dyn Caller) -> Result<Vec<u8>> {
    let base = stack_end(caller.wave(), call.lane);
    let mut wave = Wave::new(
        source.target,
        call.function.range.start.wrapping_add(call.bias),
        base + STACK_SIZE,
    );
    describe_launch(&mut wave, source, call.lane, caller.wave())?;
    pass_arguments(&mut wave, source, call, base)?;

    let mut replica = Replica::new(wave, Some(base.into()));
    run(&mut replica, source, call.bias, &mut CallersMemory(caller))?;
    match call.result {
        None => Ok(Vec::new()),
        Some((ResultPlace::Registers(parts), &Shape { size, .. })) => {
            call::gather(parts, size, |part| {
                Ok(replica.wave.register(Register::Vector(part.register), call.lane)?.into())
            })
        }
        Some((ResultPlace::Memory, &Shape { size, .. })) => {
            let mut bytes = vec![0; size as usize];
            replica.wave.read_private(call.lane, base.into(), &mut bytes).map(|()| bytes)
        }
    }
}

/// An offset beyond all of a lane's private memory. A lower one makes a call quicker.
fn stack_end(wave: &mut dyn WaveState, lane: Lane) -> u32 {
    let most = wave.stack(lane).end as u32;
    let mut ends = (10..most.ilog2()).map(|bits| 1 << bits);
    ends.find(|end| wave.read(Space::Private, lane, u64::from(*end), &mut [0]).is_err())
        .unwrap_or(most)
}

fn set_scalars(wave: &mut Wave, first: u16, words: &[u32]) -> Result<()> {
    (first..)
        .zip(words)
        .try_for_each(|(n, it)| wave.set_register(Register::Scalar(n), Lane(0), *it))
}

fn describe_launch(
    wave: &mut Wave,
    source: &Source<'_>,
    lane: Lane,
    stopped: &mut dyn WaveState,
) -> Result<()> {
    let info = stopped.info();
    let hidden =
        memory::generic(stopped, Space::Constant, source.arguments_end.next_multiple_of(8))?;
    for (first, value) in [
        (DISPATCH_POINTER, DISPATCH_PACKET),
        (QUEUE_POINTER, NOWHERE),
        (HIDDEN_ARGUMENTS_POINTER, hidden),
        (RETURN_ADDRESS, NOWHERE),
        (scalar::EXEC, 1 << lane.0),
    ] {
        set_scalars(wave, first, &[value as u32, (value >> 32) as u32])?;
    }
    set_scalars(wave, 0, &SCRATCH_RESOURCE)?;
    set_scalars(wave, BLOCK_INDEX, &[info.block.x, info.block.y, info.block.z])?;
    // With no number, a look-up of a shared variable's place reads far outside its table, and fails.
    set_scalars(wave, KERNEL_NUMBER, &[kernel_number(&source.kernel).unwrap_or(1 << 27)])?;
    let Dim3 { x, y, z } = info.thread(lane);
    wave.set_register(Register::Vector(THREAD_INDEX), lane, x | y << 10 | z << 20)?;
    wave.set_register(special::MODE, lane, stopped.register(special::MODE, lane)?)
}

/// The row that a kernel has in the table by which functions find its shared variables.
fn kernel_number(kernel: &[Item]) -> Option<u32> {
    let register = Register::Scalar(KERNEL_NUMBER);
    let before_call = kernel.iter().take_while(|item| item.flow != Flow::Call);
    let instructions = before_call.filter_map(|item| item.instruction.as_ref());
    match instructions.filter(|it| it.writes_to(register)).last()? {
        Instruction {
            op: Op::Scalar(Scalar::Move), src: [Operand::Constant(number), ..], ..
        } => Some(*number as u32),
        _ => None,
    }
}

/// The stack has room for a result at `base`, then the objects that are passed by address, and then
/// the words for which there are no registers.
fn pass_arguments(wave: &mut Wave, source: &Source<'_>, call: &Call<'_>, base: u32) -> Result<()> {
    let (mut words, mut top) = (Vec::new(), u64::from(base));
    if let Some((ResultPlace::Memory, shape)) = call.result {
        words = arguments::result_pointer(shape, base, source.clang)
            .ok_or(Refusal::UnknownArguments)?;
        top += shape.size;
    }
    let allocate = |Argument { shape, bytes }: &Argument| {
        let start = top.next_multiple_of(shape.alignment);
        top = start + shape.size;
        wave.write_private(call.lane, start, bytes).ok().map(|()| start as u32)
    };
    let own = arguments::words(call.arguments, source.clang, allocate);
    words.extend(own.ok_or(Refusal::UnknownArguments)?);

    let (in_registers, on_stack) = words.split_at(words.len().min(THREAD_INDEX.into()));
    for (number, word) in (0..).zip(in_registers) {
        wave.set_register(Register::Vector(number), call.lane, *word)?;
    }
    let (top, bytes) = (top.next_multiple_of(16), on_stack.iter().flat_map(|it| it.to_le_bytes()));
    wave.write_private(call.lane, top, &Vec::from_iter(bytes))?;
    set_scalars(wave, STACK_POINTER, &[top as u32 * source.target.stack_scale()])
}

fn run(
    replica: &mut Replica,
    source: &Source<'_>,
    bias: u64,
    memory: &mut dyn Original,
) -> Result<()> {
    let (mut decoded, mut masks) = (FastMap::default(), LaneMasks::new());
    for _ in 0..MAX_INSTRUCTIONS {
        let pc = replica.wave.pc();
        if pc == NOWHERE {
            return Ok(());
        }
        let bytes = || (source.bytes_from)(pc.wrapping_sub(bias));
        let it = match decoded.entry(pc).or_insert_with(|| decode::known(source.target, bytes())) {
            Some(it) if !exec::reads_clock(it) => it,
            None if bytes().is_empty() => return Err(Refusal::Leaves.into()),
            _ => return Err(Refusal::UnknownInstruction(pc).into()),
        };
        if masks.involves_others(it) {
            return Err(Refusal::NeedsOtherLanes.into());
        }
        let refusal = match replica.step(it, memory)? {
            exec::Flow::Next | exec::Flow::Sleep => continue,
            exec::Flow::Barrier | exec::Flow::GridBarrier(_) => Refusal::NeedsOtherLanes,
            exec::Flow::Message => Refusal::Leaves,
            exec::Flow::Trap(_) | exec::Flow::End => Refusal::Traps,
        };
        return Err(refusal.into());
    }
    Err(Refusal::TakesTooLong.into())
}

struct CallersMemory<'a>(&'a mut dyn Caller);

impl Original for CallersMemory<'_> {
    fn load(&mut self, space: Space, _: Lane, address: u64, buffer: &mut [u8]) -> Result<()> {
        let generic = memory::generic(self.0.wave(), space, address)?;
        let offset = generic.wrapping_sub(DISPATCH_PACKET + SIZES_OFFSET) as usize;
        match sizes(&self.0.wave().info()).get(offset..).and_then(|it| it.get(..buffer.len())) {
            Some(bytes) => {
                buffer.copy_from_slice(bytes);
                Ok(())
            }
            None => self.0.load(generic, buffer),
        }
    }

    fn store(&mut self, address: u64, data: &[u8]) -> Result<()> {
        self.0.store(address, data)
    }
}

/// The sizes of a block and of the grid in work-items, as a dispatch packet has them.
fn sizes(info: &WaveInfo) -> Vec<u8> {
    let [block, grid] = [info.block_dim, info.grid_dim].map(|it| [it.x, it.y, it.z]);
    let halves = block.into_iter().chain([0]).flat_map(|size| (size as u16).to_le_bytes());
    let work_items = (0..3).flat_map(|axis| block[axis].wrapping_mul(grid[axis]).to_le_bytes());
    halves.chain(work_items).collect()
}
