//! Copies and fills that the device makes by itself, a piece at a time.

use std::ops::Range;

use nix::unistd::Pid;

use super::Memory;
use crate::bytes::overlap;
use crate::gpu::sim::wire::{DEVICE_ONLY, Extent, Rows, is_in_arena};
use crate::gpu::{Access, Watch};

/// The most bytes moved at once. Every pattern's size divides it.
const PIECE: u64 = 64 << 10;
/// What a piece costs beyond its bytes, so that many short rows count as work too.
const OVERHEAD: u64 = 256;

#[derive(Clone, Debug)]
pub enum Source {
    Rows(Rows),
    /// Repeated along each row.
    Pattern(Vec<u8>),
}

/// The bytes of one side of a transfer.
#[derive(Clone, Copy, Debug)]
pub struct Region(Rows, Extent);

impl Region {
    pub fn of(range: Range<u64>) -> Self {
        let extent = Extent { width: range.end - range.start, height: 1, depth: 1 };
        Self(Rows { start: range.start, row_pitch: 0, slice_pitch: 0 }, extent)
    }

    pub fn start(self) -> u64 {
        self.0.start
    }

    pub fn rows(self) -> impl Iterator<Item = Range<u64>> {
        let Self(rows, extent) = self;
        let starts = (0..extent.height * extent.depth).map(move |index| rows.row(extent, index));
        starts.map(move |start| start..start + extent.width)
    }

    /// The first of these addresses that is in the region.
    pub fn first_in(self, range: &Range<u64>) -> Option<u64> {
        self.rows().find(|row| overlap(row, range)).map(|row| row.start.max(range.start))
    }
}

#[derive(Clone, Debug)]
pub struct Transfer {
    to: Rows,
    from: Source,
    extent: Extent,
    row: u64,
    column: u64,
    /// The host thread that has put the transfer in a stream.
    pub issuer: Option<Pid>,
    /// The addresses at which watchpoints are to see the transfer.
    visible: Range<u64>,
}

impl Transfer {
    pub fn new(to: Rows, from: Source, extent: Extent) -> Self {
        Self { to, from, extent, row: 0, column: 0, issuer: None, visible: 0..u64::MAX }
    }

    /// Stands for a copy that a host thread makes itself, and has no bytes left to move. The
    /// thread's debug registers see all of such a copy but what goes through the mirror.
    pub fn made_by_host(to: Rows, from: Rows, extent: Extent, issuer: Option<Pid>) -> Self {
        let whole = Self::new(to, Source::Rows(from), extent);
        Self { row: whole.row_count(), issuer, visible: DEVICE_ONLY, ..whole }
    }

    fn row_count(&self) -> u64 {
        self.extent.height * self.extent.depth
    }

    /// What is written, and for a copy what is read.
    pub fn regions(&self) -> (Region, Option<Region>) {
        let from = if let Source::Rows(rows) = self.from { Some(rows) } else { None };
        (Region(self.to, self.extent), from.map(|rows| Region(rows, self.extent)))
    }

    /// Has the journal keep what a host thread is about to overwrite.
    pub fn preserve_target(&self, memory: &mut Memory) {
        for row in self.regions().0.rows() {
            if memory.journal.is_on() && is_in_arena(row.start) {
                memory.preserve(row);
            }
        }
    }

    pub fn has_begun(&self) -> bool {
        (self.row, self.column) != (0, 0)
    }

    /// Whether the transfer as a whole makes an access that this watchpoint is for.
    pub fn triggers(&self, watch: &Watch) -> bool {
        let touches = |region: Region| {
            self.visible.contains(&region.start()) && region.first_in(&watch.range).is_some()
        };
        let (to, from) = self.regions();
        let reads = || from.is_some_and(touches);
        match watch.access {
            Access::Write => touches(to),
            Access::Read => reads(),
            Access::Any => touches(to) || reads(),
        }
    }

    /// Goes on while `budget`, in bytes, lasts. Returns whether it has finished, or else an
    /// address that is no longer there.
    pub fn advance(&mut self, memory: &mut Memory, budget: &mut u64) -> Result<bool, u64> {
        let mut buffer = Vec::new();
        while self.row < self.row_count() {
            if *budget == 0 {
                return Ok(false);
            }
            let size = PIECE.min(self.extent.width - self.column);
            match &self.from {
                Source::Rows(rows) => {
                    buffer.resize(size as usize, 0);
                    read(memory, rows.row(self.extent, self.row) + self.column, &mut buffer)?;
                }
                Source::Pattern(pattern) => buffer = pattern.repeat(size as usize / pattern.len()),
            }
            write(memory, self.to.row(self.extent, self.row) + self.column, &buffer)?;
            *budget = budget.saturating_sub(size + OVERHEAD);
            self.column += size;
            if self.column == self.extent.width {
                self.row += 1;
                self.column = 0;
            }
        }
        Ok(true)
    }
}

fn read(memory: &mut Memory, address: u64, buffer: &mut [u8]) -> Result<(), u64> {
    let done = if is_in_arena(address) {
        memory.read(address, buffer)
    } else {
        memory.program.read(address, buffer)
    };
    done.then_some(()).ok_or(address)
}

fn write(memory: &mut Memory, address: u64, data: &[u8]) -> Result<(), u64> {
    let done = if is_in_arena(address) {
        memory.write(address, data)
    } else {
        memory.program.write(address, data)
    };
    done.then_some(()).ok_or(address)
}
