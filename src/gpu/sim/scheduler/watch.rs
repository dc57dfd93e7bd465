//! Watchpoints, and the memory through which a wave's accesses pass them.

use crate::bytes::overlap;
use crate::gpu::sim::memory::Memory;
use crate::gpu::{Access, Watch, WatchId};
use crate::isa::amdgpu::exec::{self, AccessKind, DataAccess};
use crate::isa::{LaneMask, Space, WaveInfo};

pub struct Watchpoint {
    pub id: WatchId,
    pub watch: Watch,
    /// The wave that `watch.owner` names, which may have ended since.
    pub owner: Option<WaveInfo>,
}

impl Watchpoint {
    /// The lanes whose part in this access it reports.
    fn hit(&self, wave: &WaveInfo, access: &DataAccess<'_>) -> LaneMask {
        let Watch { space, range, .. } = &self.watch;
        let is_wanted = !matches!(
            (self.watch.access, access.kind),
            (Access::Write, AccessKind::Read) | (Access::Read, AccessKind::Write)
        );
        if *space != access.space || !is_wanted {
            return LaneMask::default();
        }
        let owned = match (space, self.watch.owner, &self.owner) {
            (Space::Private, Some((id, lane)), _) if id == wave.id => LaneMask::only(lane),
            (Space::Private, Some(_), _) => return LaneMask::default(),
            (Space::Shared, _, Some(owner)) if !owner.shares_block_with(wave) => {
                return LaneMask::default();
            }
            _ => access.lanes,
        };
        let touches = |at: u64| overlap(range, &(at..at.saturating_add(access.size as u64)));
        let hits = access.iter().filter(|&(lane, at)| owned.contains(lane) && touches(at));
        hits.map(|(lane, _)| lane).collect()
    }
}

/// Global memory as one wave sees it during its turn.
pub struct Bus<'a> {
    pub memory: &'a mut Memory,
    pub watchpoints: &'a [Watchpoint],
    pub wave: &'a WaveInfo,
    /// The watchpoints that have been hit, each at most once, and by which lanes.
    pub hits: Vec<(WatchId, LaneMask)>,
}

impl Bus<'_> {
    #[cold]
    fn check(&mut self, access: &DataAccess<'_>) {
        for watchpoint in self.watchpoints {
            let lanes = watchpoint.hit(self.wave, access);
            match self.hits.iter_mut().find(|(id, _)| *id == watchpoint.id) {
                Some((_, earlier)) => earlier.0 |= lanes.0,
                None if lanes.is_empty() => {}
                None => self.hits.push((watchpoint.id, lanes)),
            }
        }
    }
}

impl exec::Memory for Bus<'_> {
    #[inline]
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> bool {
        self.memory.load(address, buffer)
    }

    #[inline]
    fn is_writable(&mut self, address: u64, size: usize) -> bool {
        self.memory.can_store(address, size)
    }

    #[inline]
    fn write(&mut self, address: u64, data: &[u8]) {
        self.memory.store(address, data);
    }

    fn update(
        &mut self,
        address: u64,
        size: usize,
        addend: Option<u64>,
        change: impl Fn(u64) -> u64,
    ) -> u64 {
        self.memory.operate(address, size, addend, change)
    }

    #[inline]
    fn observe(&mut self, access: &DataAccess<'_>) {
        if self.is_observed() {
            self.check(access);
        }
    }

    #[inline]
    fn is_observed(&self) -> bool {
        !self.watchpoints.is_empty()
    }
}
