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
/// Where the first constant bank has the end of a block's shared memory, on sm_90 and from sm_100
/// on.
const SHARED_END_PLACES: [u64; 2] = [0x13c, 0x2bc];
/// How many reserved windows may lie nearer to the local one than a cluster's shared ones.
const MAX_WINDOWS_APART: usize = 1024;
/// Shared memory is given out in pieces of this size at most.
const SHARED_GRANULE: u64 = 256;

/// The windows at these bases, as the block of a cluster that has this rank sees them.
pub fn of_block(shared: u64, local: u64, rank: u64) -> Apertures {
    let window = |start: u64| start..start.saturating_add(WINDOW_SIZE);
    let shared = shared.saturating_add(rank.saturating_mul(WINDOW_SIZE));
    Apertures { shared: window(shared), private: window(local) }
}

/// Where a block's shared memory ends. The driver rounds the size up, and reads zeros beyond the end.
/// The exact size is among its words in the first constant bank, at a place that is not documented.
pub fn shared_end(rounded: u64, word_in_bank: impl FnMut(u64) -> Option<u32>) -> u64 {
    let mut words = SHARED_END_PLACES.into_iter().filter_map(word_in_bank).map(u64::from);
    words
        .find(|end| *end > 0 && *end <= rounded && end + SHARED_GRANULE > rounded)
        .unwrap_or(rounded)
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
        candidates.retain(|base| self.is_unmapped(*base));
        let Some(local) = candidates.iter().copied().find(|base| self.is_local(*base)) else {
            return Ok(None);
        };
        let shared = candidates
            .into_iter()
            .filter(|base| *base != local)
            .min_by_key(|base| base.abs_diff(local));
        Ok(shared.map(|shared| Bases { shared, local, are_certain: true }))
    }

    /// The windows lie in addresses that the driver has reserved in the program, most often near the
    /// `code`. `rank` is the block's in its cluster.
    pub fn in_reservations(&mut self, pid: Pid, code: u64, rank: u64) -> Option<Bases> {
        let reserved = maps::read(pid).into_iter().filter(|it| !it.is_readable && it.inode == 0);
        let windows = reserved
            .flat_map(|it| it.range.start.div_ceil(WINDOW_SIZE)..it.range.end / WINDOW_SIZE);
        let mut candidates = Vec::from_iter(windows.map(|number| number * WINDOW_SIZE));
        candidates.sort_by_key(|base| base.abs_diff(code));
        let local = candidates
            .iter()
            .copied()
            .find(|base| self.is_local(*base) && self.is_unmapped(*base))?;
        candidates.sort_by_key(|base| base.abs_diff(local));
        candidates.truncate(MAX_WINDOWS_APART);
        candidates.retain(|base| *base != local && self.is_unmapped(*base));
        let guess = Bases { shared: *candidates.first()?, local, are_certain: true };
        candidates.sort();
        // The windows of a cluster's blocks are side by side, and one may be all that is readable.
        let readable = Vec::from_iter(candidates.into_iter().filter(|base| self.reaches(*base)));
        Some(match readable[..] {
            [] => Bases { are_certain: false, ..guess },
            [own] => Bases { shared: own - rank * WINDOW_SIZE, ..guess },
            [first, ..] => Bases { shared: first, ..guess },
        })
    }

    fn is_local(&mut self, base: u64) -> bool {
        // Before its first instruction a warp has no stack pointer, but local memory ends at the top.
        let in_stack = [self.stack_pointer, WINDOW_SIZE - 0x400, WINDOW_SIZE - 4];
        in_stack.iter().any(|offset| *offset > WINDOW_SIZE / 2 && self.reaches(base + offset))
    }

    fn is_unmapped(&mut self, address: u64) -> bool {
        self.api.read_global(address, 4).is_err()
    }

    fn reaches(&mut self, address: u64) -> bool {
        self.api.read_generic(self.slot, self.lane, address, 4).is_ok()
    }
}
