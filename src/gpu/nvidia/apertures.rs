//! Finds the windows through which generic pointers reach shared and local memory. No call names them.

use nix::unistd::Pid;

use super::api::Api;
use super::types::{Fields, Slot};
use crate::gpu;
use crate::host::maps;
use crate::isa::{Apertures, Lane};

/// The size and alignment of a window.
pub const WINDOW_SIZE: u64 = 1 << 24;
/// The driver's own words in a launch's first constant bank lie below this.
const BANK_HEADER_SIZE: u32 = 0x380;

/// The windows at these bases, as the block of a cluster that has this rank sees them.
pub fn of_block(shared: u64, local: u64, rank: u64) -> Apertures {
    let window = |start: u64| start..start.saturating_add(WINDOW_SIZE);
    let shared = shared.saturating_add(rank.saturating_mul(WINDOW_SIZE));
    Apertures { shared: window(shared), private: window(local) }
}

/// A lane through which candidates for the windows' bases are tried.
pub struct Probe<'a> {
    pub api: &'a mut Api,
    pub slot: Slot,
    pub lane: Lane,
    pub stack_pointer: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Bases {
    pub shared: u64,
    pub local: u64,
    /// A block with no shared memory may not show where that would be.
    pub are_certain: bool,
}

impl Probe<'_> {
    /// The bases are among the driver's words in a launch's first constant bank, at places that are
    /// not documented.
    pub fn in_bank(&mut self, (bank, size): (u64, u32)) -> gpu::Result<Option<Bases>> {
        let header = self.api.read_global(bank, size.min(BANK_HEADER_SIZE) as usize)?;
        let words = header.chunks(8).map(|word| Fields(word).u64());
        let could_be_base =
            |word: &u64| *word >> 40 != 0 && *word >> 48 == 0 && word.is_multiple_of(WINDOW_SIZE);
        let mut candidates = Vec::from_iter(words.filter(could_be_base));
        candidates.retain(|base| self.api.read_global(*base, 4).is_err());
        Ok(self.nearest(&candidates))
    }

    /// The windows lie in addresses that the driver has reserved in the program. `rank` is the
    /// block's in its cluster.
    pub fn in_reservations(&mut self, pid: Pid, rank: u64) -> Option<Bases> {
        let reserved = maps::read(pid).into_iter().filter(|it| !it.is_readable && it.inode == 0);
        let starts = reserved.flat_map(|it| {
            let first = it.range.start.next_multiple_of(WINDOW_SIZE);
            (first..it.range.end.saturating_sub(WINDOW_SIZE - 1)).step_by(WINDOW_SIZE as usize)
        });
        let mut candidates = Vec::from_iter(starts);
        candidates.retain(|base| self.api.read_global(*base, 4).is_err());
        let guess = self.nearest(&candidates)?;
        candidates.retain(|base| *base != guess.local);
        // The windows of a cluster's blocks are side by side, and one may be all that is readable.
        let readable = Vec::from_iter(candidates.into_iter().filter(|base| self.reaches(*base)));
        Some(match readable[..] {
            [] => Bases { are_certain: false, ..guess },
            [own] => Bases { shared: own - rank * WINDOW_SIZE, ..guess },
            [first, ..] => Bases { shared: first, ..guess },
        })
    }

    /// The local window, and the other candidate that is nearest to it.
    fn nearest(&mut self, candidates: &[u64]) -> Option<Bases> {
        // Before its first instruction a warp has no stack pointer, but local memory ends at the top.
        let in_stack = [self.stack_pointer, WINDOW_SIZE - 0x400, WINDOW_SIZE - 4];
        let mut is_local = |base: &u64| {
            in_stack.iter().any(|offset| *offset > WINDOW_SIZE / 2 && self.reaches(base + offset))
        };
        let local = candidates.iter().copied().find(|base| is_local(base))?;
        let others = candidates.iter().copied().filter(|base| *base != local);
        let shared = others.min_by_key(|base| base.abs_diff(local))?;
        Some(Bases { shared, local, are_certain: true })
    }

    fn reaches(&mut self, address: u64) -> bool {
        self.api.read_generic(self.slot, self.lane, address, 4).is_ok()
    }
}
