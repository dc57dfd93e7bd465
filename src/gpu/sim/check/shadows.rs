//! What the checks know of global memory, and of the work other than kernels that touches it. This
//! changes only in the fixed order.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::block_order::{BlockOrder, Channels, Gap, Role};
use super::defect::Defect;
use super::global_history::{BlockRecords, Clash, GlobalHistory};
use super::heap::{Heap, Touch};
use super::host_stacks::HostStack;
use super::races::Access;
use super::sites::Sites;
use super::stream_order::{Issued, StreamOrder};
use crate::gpu::sim::memory::{Allocation, Memory, Region, Transfer};
use crate::gpu::{Check, Checks, Deed};
use crate::isa::amdgpu::exec::AccessKind;

#[derive(Default)]
pub struct Shadows {
    pub checks: Checks,
    pub order: StreamOrder,
    pub heap: Heap,
    pub channels: Channels,
    /// The stack of the call that is being answered.
    pub caller: Option<Arc<HostStack>>,
    pub(super) history: GlobalHistory,
    /// The pairs of calls whose work has been found to race.
    known: BTreeSet<[usize; 2]>,
}

impl Shadows {
    pub fn new(checks: Checks) -> Self {
        Self { checks, ..Self::default() }
    }

    /// Takes in one of the program's allocations.
    pub fn add(&mut self, allocation: Allocation) {
        if self.checks.any() {
            // A leak may be reported when the process has gone.
            self.caller.as_ref().filter(|_| self.checks.leaks).map(|stack| stack.frames());
            self.heap.add(allocation, self.caller.clone(), self.checks.uninit);
        }
    }

    pub fn remove(&mut self, allocation: Allocation) {
        self.heap.remove(allocation.start);
        self.history.forget(&(allocation.start..allocation.end()));
    }

    pub fn begin_launch(&mut self, launch: &Issued) {
        self.history.begin(launch);
    }

    /// Takes in a copy or a fill that is about to begin.
    pub fn transfer(
        &mut self,
        transfer: &Transfer,
        work: &Arc<Issued>,
        sites: &Sites,
    ) -> Option<Clash> {
        let (to, from) = transfer.regions();
        if self.checks.uninit {
            match from {
                Some(from) => to
                    .rows()
                    .zip(from.rows())
                    .for_each(|(to, from)| self.heap.copy_written(to.start, from)),
                None => to.rows().for_each(|row| self.heap.set_written(row, true)),
            }
        }
        let deed = if from.is_some() { Deed::Copy } else { Deed::Fill };
        let touch = |region, writes| Touch { work: Arc::clone(work), deed, region, writes };
        let read = from.and_then(|from| self.touch(touch(from, false), sites));
        self.touch(touch(to, true), sites).or(read)
    }

    /// Takes in what some work does to one allocation.
    pub fn touch(&mut self, touch: Touch, sites: &Sites) -> Option<Clash> {
        let Touch { work, deed, region, writes } = &touch;
        let object = self.heap.find_mut(region.start()).filter(|_| self.checks.races)?;
        let identity = |work: &Issued| work.caller.as_ref().map_or(0, |it| Arc::as_ptr(it).addr());
        let with_touch =
            object.rivals(work).filter(|other| *writes || other.writes).find_map(|other| {
                let address = region.rows().find_map(|row| other.region.first_in(&row))?;
                let calls =
                    [call(*deed, work), call(other.deed, &other.work)].into_iter().flatten();
                Some(((address, Vec::new(), calls.collect()), identity(&other.work)))
            });
        let with_kernel = || {
            let (address, part) =
                region.rows().find_map(|row| self.history.rival_of((work, *writes), row, sites))?;
            let other = identity(&part.block.as_ref()?.launch);
            Some(((address, vec![part], Vec::from_iter(call(*deed, work))), other))
        };
        let found = with_touch
            .or_else(with_kernel)
            .filter(|(_, other)| self.known.insert([identity(work), *other]));
        object.add_touch(touch);
        found.map(|((address, parts, calls), _)| Clash { address, gap: Gap::Streams, parts, calls })
    }

    /// Enters a wave's access, as far as it does not race.
    pub fn enter(
        &mut self,
        access: &Access<'_>,
        order: &mut BlockOrder,
        records: &mut BlockRecords,
        memory: &Memory,
    ) -> Option<Clash> {
        if let Some(clash) = self.rival_touch(access, &order.trace.launch) {
            return Some(clash);
        }
        if access.role == Role::Poll {
            self.history.observe(access.data, order);
            return None;
        }
        self.history.enter(access, order, records, memory)
    }

    /// The same for a block that runs ahead. Returns false unless the access is a harmless read.
    pub fn enter_later(
        &self,
        access: &Access<'_>,
        order: &BlockOrder,
        records: &mut BlockRecords,
    ) -> bool {
        let object = access.data.iter().next().and_then(|(_, first)| self.heap.find(first));
        access.role == Role::Read
            && object.is_none_or(|it| it.is_cleared_for(&order.trace.launch))
            && self.history.put_off(access, order, records)
    }

    /// A copy may well set a flag that a kernel polls.
    fn rival_touch(&mut self, access: &Access<'_>, launch: &Issued) -> Option<Clash> {
        let (_, first) = access.data.iter().next()?;
        let object = self.heap.find_mut(first)?;
        if !object.has_rivals(launch)
            || access.known.has_single(Check::Races, access.sites.call_stack(access.site))
        {
            return None;
        }
        let matters = |touch: &&Touch| match access.role {
            Role::Poll => touch.deed == Deed::Free,
            _ => touch.writes || access.data.kind != AccessKind::Read,
        };
        object.rivals(launch).filter(matters).find_map(|touch| {
            let is_hit = |(_, at): &(_, u64)| {
                touch.region.first_in(&(*at..at + access.data.size as u64)).is_some()
            };
            let (lane, address) = access.data.iter().find(is_hit)?;
            let parts = vec![access.actor.part(access.data.kind.into(), lane)];
            Some(Clash {
                address,
                gap: Gap::Streams,
                parts,
                calls: Vec::from_iter(call(touch.deed, &touch.work)),
            })
        })
    }

    /// For an allocation that a stream makes or frees.
    pub fn touch_whole(
        &mut self,
        it: Allocation,
        deed: Deed,
        work: &Arc<Issued>,
        sites: &Sites,
    ) -> Option<Clash> {
        let region = Region::of(it.start..it.end());
        self.touch(Touch { work: Arc::clone(work), deed, region, writes: true }, sites)
    }
}

/// The shadows, as a block has them.
pub enum Reach<'a> {
    InOrder(&'a mut Shadows),
    Ahead(&'a Shadows),
}

impl Reach<'_> {
    #[inline]
    pub fn view(&self) -> &Shadows {
        match self {
            Self::InOrder(shadows) => shadows,
            Self::Ahead(shadows) => shadows,
        }
    }

    #[inline]
    pub fn in_order(&mut self) -> Option<&mut Shadows> {
        if let Self::InOrder(shadows) = self { Some(shadows) } else { None }
    }
}

impl Clash {
    /// `place` names the address.
    pub fn into_defect(self, place: &str) -> Defect {
        let why = match self.gap {
            Gap::Barrier => "with no barrier between two waves",
            Gap::Fence => "with no fence for the device between two blocks",
            Gap::Blocks => "with nothing to order two blocks",
            Gap::Streams => "with nothing to order the work of two streams",
        };
        let text = format!("race on {place}, {why}");
        Defect { calls: self.calls, ..Defect::new(Check::Races, text, self.parts) }
    }
}

fn call(deed: Deed, work: &Issued) -> Option<(Deed, Arc<HostStack>)> {
    work.caller.clone().map(|stack| (deed, stack))
}
