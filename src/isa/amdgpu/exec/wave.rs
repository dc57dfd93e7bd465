//! A wave's registers and private memory.

use super::rows::{Aligned, Row, halves, join, ones};
use super::{APERTURES, LANES};
use crate::isa::amdgpu::decode::scalar;
use crate::isa::amdgpu::target::{Generation, Target, special};
use crate::isa::{Error, Lane, LaneMask, Register, Result};

/// Vector operands are eight bits wide.
const FILE_SIZE: u16 = 256;
/// The most calls that are recorded. No stack holds so many, so only code that calls and never
/// returns gets there.
const MAX_CALLS: usize = 1 << 16;
/// The most addresses in a [`Wave::call_stack`].
pub const CALL_STACK_DEPTH: usize = 17;

/// Rows that read as zero, and take no memory, until they are written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Rows(Vec<Aligned<Row>>);

const ZEROS: Aligned<Row> = Aligned([0; LANES]);

impl Rows {
    #[inline]
    pub fn row(&self, index: usize) -> &Row {
        &self.0.get(index).unwrap_or(&ZEROS).0
    }

    #[inline]
    pub fn row_mut(&mut self, index: usize) -> &mut Row {
        if index >= self.0.len() {
            self.grow(index + 1);
        }
        &mut self.0[index].0
    }

    #[inline]
    pub fn two_rows_mut(&mut self, first: usize) -> [&mut Row; 2] {
        self.row_mut(first + 1);
        let (below, above) = self.0.split_at_mut(first + 1);
        [&mut below[first].0, &mut above[0].0]
    }

    #[cold]
    fn grow(&mut self, count: usize) {
        // Aligned memory cannot grow in place, so start with room for most kernels.
        self.0.reserve(count.max(32) - self.0.len());
        self.0.resize(count.next_multiple_of(8), ZEROS);
    }

    /// Reads one lane's column as bytes.
    pub fn read(&self, lane: usize, address: usize, buffer: &mut [u8]) {
        for (byte, at) in buffer.iter_mut().zip(address..) {
            *byte = self.row(at / 4)[lane].to_le_bytes()[at % 4];
        }
    }

    pub fn write(&mut self, lane: usize, address: usize, data: &[u8]) {
        for (&byte, at) in data.iter().zip(address..) {
            let (word, shift) = (&mut self.row_mut(at / 4)[lane], 8 * (at % 4));
            *word = *word & !(0xff << shift) | u32::from(byte) << shift;
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wave {
    pub(super) target: Target,
    /// A bit for each lane that it has.
    all_lanes: u64,
    pub(super) pc: u64,
    pub(super) scalars: [u32; scalar::COUNT as usize],
    pub(super) scc: bool,
    pub(super) mode: u32,
    /// The `flat_scratch` register, from gfx10. Before that it is among the scalars.
    flat_scratch: [u32; 2],
    pub(super) vectors: Rows,
    pub(super) accumulators: Rows,
    /// Word N of every lane's private memory is row N, so that a spill is a copy of a row.
    pub(super) private: Rows,
    pub(super) private_limit: u32,
    pub(super) executed: u64,
    returns: Vec<u64>,
    /// Beyond shared memory a load gives zero and a store does nothing, as on hardware. Otherwise
    /// they fault.
    pub ignores_stray_shared: bool,
}

impl Wave {
    /// A wave with every register zero, so with no active lane.
    pub fn new(target: Target, pc: u64, private_limit: u32) -> Self {
        Self {
            target,
            all_lanes: ones(target.wave_size().into()),
            pc,
            scalars: [0; scalar::COUNT as usize],
            scc: false,
            mode: 0,
            flat_scratch: [0; 2],
            vectors: Rows::default(),
            accumulators: Rows::default(),
            private: Rows::default(),
            private_limit,
            executed: 0,
            returns: Vec::new(),
            ignores_stray_shared: false,
        }
    }

    pub fn pc(&self) -> u64 {
        self.pc
    }

    pub fn set_pc(&mut self, pc: u64) {
        self.pc = pc;
    }

    #[inline]
    pub fn exec(&self) -> LaneMask {
        LaneMask(self.pair(scalar::EXEC) & self.all_lanes)
    }

    pub fn set_exec(&mut self, lanes: u64) {
        self.set_pair(scalar::EXEC, lanes);
    }

    #[inline]
    pub(super) fn vcc(&self) -> u64 {
        self.pair(scalar::VCC) & self.all_lanes
    }

    #[inline]
    pub(super) fn width(&self) -> usize {
        self.target.wave_size().into()
    }

    fn flat_scratch(&self, half: u16) -> u32 {
        match self.target.generation() {
            Generation::Gfx9 => self.scalar(scalar::FLAT_SCRATCH + half),
            _ => self.flat_scratch[usize::from(half)],
        }
    }

    /// Sets half of `flat_scratch`, which has no effect: each wave has a private memory of its own.
    pub(super) fn set_flat_scratch(&mut self, half: u16, value: u32) {
        match self.target.generation() {
            Generation::Gfx9 => self.set_scalar(scalar::FLAT_SCRATCH + half, value),
            _ => self.flat_scratch[usize::from(half)] = value,
        }
    }

    /// How many instructions the wave has executed, which is also what its clocks read.
    pub fn executed(&self) -> u64 {
        self.executed
    }

    /// How many bytes the wave takes in the server.
    pub fn size(&self) -> usize {
        let rows = [&self.vectors, &self.accumulators, &self.private].map(|rows| rows.0.len());
        size_of::<Self>() + rows.iter().sum::<usize>() * size_of::<Row>()
    }

    /// The return addresses of the calls that the wave is in, outermost first.
    pub fn returns(&self) -> &[u64] {
        &self.returns
    }

    /// The PC, and then an address within each of the calls that led to it.
    pub fn call_stack(&self) -> impl Iterator<Item = u64> {
        let calls = self.returns.iter().rev().map(|address| address.wrapping_sub(1));
        [self.pc].into_iter().chain(calls).take(CALL_STACK_DEPTH)
    }

    /// A call has a `return_address`. Any other jump to the innermost one is a return.
    pub(super) fn note_jump(&mut self, return_address: Option<u64>, target: u64) {
        match return_address {
            Some(_) if self.returns.len() >= MAX_CALLS => {}
            Some(address) => self.returns.push(address),
            None => drop(self.returns.pop_if(|address| *address == target)),
        }
    }

    /// Whether nothing but the wave's clocks has changed since it was `earlier`.
    pub fn repeats(&self, earlier: &Self) -> bool {
        self.pc == earlier.pc
            && self.scalars == earlier.scalars
            && (self.scc, self.mode) == (earlier.scc, earlier.mode)
            && (&self.vectors, &self.private) == (&earlier.vectors, &earlier.private)
            && self.accumulators == earlier.accumulators
    }

    /// The hardware's `STATUS` register: `SCC`, `EXECZ`, `VCCZ` and `VALID`.
    pub(super) fn status(&self) -> u32 {
        let flag = |number| self.computed(number).unwrap_or(0) as u32;
        flag(scalar::SCC) | flag(scalar::EXEC_ZERO) << 9 | flag(scalar::VCC_ZERO) << 10 | 1 << 16
    }

    pub fn register(&self, register: Register, lane: Lane) -> Result<u32> {
        let value = match register {
            special::SCC => Some(self.scc.into()),
            special::MODE => Some(self.mode),
            special::FLAT_SCRATCH_LO => Some(self.flat_scratch(0)),
            special::FLAT_SCRATCH_HI => Some(self.flat_scratch(1)),
            Register::Scalar(number) if self.lacks_scalar(number) => None,
            Register::Scalar(number) if number < scalar::COUNT => Some(self.scalar(number)),
            Register::Scalar(number) => self.computed(number).map(|value| value as u32),
            Register::Vector(number) if number < FILE_SIZE => {
                Some(self.vectors.row(number.into())[self.column(lane)?])
            }
            Register::Accumulator(number) if self.has_accumulator(number) => {
                Some(self.accumulators.row(number.into())[self.column(lane)?])
            }
            _ => None,
        };
        value.ok_or_else(|| self.no_such(register))
    }

    pub fn set_register(&mut self, register: Register, lane: Lane, value: u32) -> Result<()> {
        match register {
            special::SCC | Register::Scalar(scalar::SCC) => self.scc = value & 1 != 0,
            special::MODE => self.mode = value,
            special::FLAT_SCRATCH_LO => self.set_flat_scratch(0, value),
            special::FLAT_SCRATCH_HI => self.set_flat_scratch(1, value),
            Register::Scalar(number) if self.lacks_scalar(number) => {
                return Err(self.no_such(register));
            }
            Register::Scalar(number) if number < scalar::COUNT => self.set_scalar(number, value),
            Register::Vector(number) if number < FILE_SIZE => {
                let column = self.column(lane)?;
                self.vectors.row_mut(number.into())[column] = value;
            }
            Register::Accumulator(number) if self.has_accumulator(number) => {
                let column = self.column(lane)?;
                self.accumulators.row_mut(number.into())[column] = value;
            }
            _ => return Err(self.no_such(register)),
        }
        Ok(())
    }

    /// Private memory that the lane has not yet written holds zeros, for the program too.
    pub fn read_private(&self, lane: Lane, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.private.read(self.column(lane)?, self.private_offset(address, buffer.len())?, buffer);
        Ok(())
    }

    pub fn write_private(&mut self, lane: Lane, address: u64, data: &[u8]) -> Result<()> {
        let offset = self.private_offset(address, data.len())?;
        self.private.write(self.column(lane)?, offset, data);
        Ok(())
    }

    fn private_offset(&self, address: u64, size: usize) -> Result<usize> {
        if address.saturating_add(size as u64) > self.private_limit.into() {
            return Err(Error::Refused(format!(
                "private address {address:#x} is beyond the lane's {} bytes of stack",
                self.private_limit
            )));
        }
        Ok(address as usize)
    }

    fn column(&self, lane: Lane) -> Result<usize> {
        let (column, last) = (usize::from(lane.0), self.width() - 1);
        if column > last {
            return Err(Error::Refused(format!("the wave has no lane {lane}, only 0 to {last}")));
        }
        Ok(column)
    }

    fn lacks_scalar(&self, number: u16) -> bool {
        (self.target.scalar_registers()..scalar::VCC).contains(&number)
    }

    fn has_accumulator(&self, number: u16) -> bool {
        number < FILE_SIZE && self.target.has_accumulators()
    }

    fn no_such(&self, register: Register) -> Error {
        Error::Refused(format!("a {} wave has no such register: {register:?}", self.target))
    }

    /// An indexed operand can lie beyond the file; it then reads as zero and ignores writes.
    #[inline]
    pub(super) fn scalar(&self, number: u16) -> u32 {
        self.scalars.get(usize::from(number)).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn set_scalar(&mut self, number: u16, value: u32) {
        if let Some(register) = self.scalars.get_mut(usize::from(number)) {
            *register = value;
        }
    }

    #[inline]
    pub(super) fn pair(&self, first: u16) -> u64 {
        match self.scalars.get(usize::from(first)..usize::from(first) + 2) {
            Some(&[low, high]) => join(low, high),
            _ => self.scalar(first).into(),
        }
    }

    #[inline]
    pub(super) fn set_pair(&mut self, first: u16, value: u64) {
        match self.scalars.get_mut(usize::from(first)..usize::from(first) + 2) {
            Some(pair) => pair.copy_from_slice(&halves(value)),
            None => self.set_scalar(first, value as u32),
        }
    }

    /// The value of a scalar operand that is no storage.
    pub(super) fn computed(&self, number: u16) -> Option<u64> {
        Some(match number {
            scalar::SHARED_BASE => APERTURES.shared.start,
            scalar::SHARED_LIMIT => APERTURES.shared.end - 1,
            scalar::PRIVATE_BASE => APERTURES.private.start,
            scalar::PRIVATE_LIMIT => APERTURES.private.end - 1,
            scalar::VCC_ZERO => (self.vcc() == 0).into(),
            scalar::EXEC_ZERO => self.exec().is_empty().into(),
            scalar::SCC => self.scc.into(),
            _ => return None,
        })
    }
}
