//! What is known of the program's allocations: who made and freed each, what of it has been written,
//! and which copies and fills have lately touched it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::defect::Defect;
use super::host_stacks::HostStack;
use super::stream_order::Issued;
use super::written::Written;
use crate::gpu::sim::memory::{Allocation, Kind, Region};
use crate::gpu::{Check, Deed};
use crate::isa::amdgpu::exec::DataAccess;
use crate::isa::amdgpu::exec::definedness::GlobalShades;

/// So many of an allocation's latest copies and fills are held against other streams' work.
const MAX_TOUCHES: usize = 64;
/// The calls of so many freed allocations are kept.
const MAX_FREED: usize = 1 << 16;

type Stack = Option<Arc<HostStack>>;

/// Work other than a kernel, as far as it concerns one allocation.
pub struct Touch {
    pub work: Arc<Issued>,
    pub deed: Deed,
    pub region: Region,
    pub writes: bool,
}

pub struct Object {
    pub allocation: Allocation,
    made: Stack,
    freed: Stack,
    /// Only device memory has this, since the host's stores to other kinds are not seen.
    pub written: Option<Written>,
    touches: VecDeque<Touch>,
    /// The number of a launch that all of those are ordered with.
    cleared: Option<u64>,
}

impl Object {
    pub fn add_touch(&mut self, touch: Touch) {
        self.touches.retain(|old| old.work.number > touch.work.floor());
        if self.touches.len() >= MAX_TOUCHES {
            self.touches.pop_front();
        }
        self.touches.push_back(touch);
        self.cleared = None;
    }

    /// Those that nothing orders with some work.
    pub fn rivals<'a>(&'a self, work: &'a Issued) -> impl Iterator<Item = &'a Touch> {
        self.touches.iter().filter(|touch| !touch.work.is_ordered_with(work))
    }

    pub fn is_cleared_for(&self, work: &Issued) -> bool {
        self.touches.is_empty() || self.cleared == Some(work.number)
    }

    #[inline]
    pub fn has_rivals(&mut self, work: &Issued) -> bool {
        if self.cleared != Some(work.number) && self.rivals(work).next().is_none() {
            self.cleared = Some(work.number);
        }
        self.cleared != Some(work.number)
    }
}

#[derive(Default)]
pub struct Heap {
    live: BTreeMap<u64, Object>,
    freed: BTreeMap<u64, Object>,
    oldest_freed: VecDeque<u64>,
}

impl Heap {
    pub fn add(&mut self, allocation: Allocation, made: Stack, follows_writes: bool) {
        let is_followed = follows_writes && allocation.kind == Kind::Device;
        let written = is_followed.then(|| Written::none(allocation.size));
        let (freed, touches, cleared) = Default::default();
        self.live.insert(
            allocation.start,
            Object { allocation, made, freed, written, touches, cleared },
        );
    }

    /// Takes note of the call that has asked for an allocation to be freed, unless another has.
    pub fn note_free(&mut self, start: u64, caller: Stack) -> bool {
        let Some(object) = self.live.get_mut(&start) else { return true };
        let is_first = object.freed.is_none();
        object.freed = object.freed.take().or(caller);
        is_first
    }

    pub fn remove(&mut self, start: u64) {
        let Some(object) = self.live.remove(&start) else { return };
        self.freed.insert(start, Object { written: None, touches: VecDeque::new(), ..object });
        self.oldest_freed.push_back(start);
        if self.oldest_freed.len() > MAX_FREED {
            self.oldest_freed.pop_front().map(|oldest| self.freed.remove(&oldest));
        }
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<&Object> {
        let (_, object) = self.live.range(..=address).next_back()?;
        (address < object.allocation.end()).then_some(object)
    }

    #[inline]
    pub fn find_mut(&mut self, address: u64) -> Option<&mut Object> {
        let (_, object) = self.live.range_mut(..=address).next_back()?;
        (address < object.allocation.end()).then_some(object)
    }

    /// Adds the calls that have made and freed the allocation which starts here.
    pub fn explain(&self, defect: Defect, start: Option<u64>) -> Defect {
        let object = start.and_then(|it| self.live.get(&it).or_else(|| self.freed.get(&it)));
        let Some(Object { made, freed, .. }) = object else { return defect };
        let is_new = |deed| defect.calls.iter().all(|(other, _)| *other != deed);
        let made = made.as_ref().filter(|_| is_new(Deed::Allocation));
        let freed = freed.as_ref().filter(|_| is_new(Deed::Free));
        defect.with_call(Deed::Allocation, made).with_call(Deed::Free, freed)
    }

    /// What has not been freed, once for each call that has allocated any, most first.
    pub fn leaks(&self) -> Vec<Defect> {
        let mut groups: Vec<(&Arc<HostStack>, Kind, u64, u64)> = Vec::new();
        for object in
            self.live.values().filter(|it| it.freed.is_none() && it.allocation.kind.is_heap())
        {
            let (Some(made), Allocation { kind, size, .. }) = (&object.made, object.allocation)
            else {
                continue;
            };
            match groups.iter_mut().find(|it| Arc::ptr_eq(it.0, made) && it.1 == kind) {
                Some((_, _, count, bytes)) => (*count, *bytes) = (*count + 1, *bytes + size),
                None => groups.push((made, kind, 1, size)),
            }
        }
        groups.sort_by_key(|(.., bytes)| std::cmp::Reverse(*bytes));
        let leak = |(made, kind, count, bytes): (_, Kind, u64, u64)| {
            let (bytes, plural) = (super::words::bytes(bytes), if count == 1 { "" } else { "s" });
            let text = format!("leak of {bytes} in {count} {}{plural}", kind.title());
            Defect::new(Check::Leaks, text, Vec::new()).with_call(Deed::Allocation, Some(made))
        };
        groups.into_iter().map(leak).collect()
    }

    pub fn set_written(&mut self, range: Range<u64>, is_written: bool) {
        if let Some(Object { allocation, written: Some(written), .. }) = self.find_mut(range.start)
        {
            written.set(range.start - allocation.start..range.end - allocation.start, is_written);
        }
    }

    /// Gives some bytes the state of others.
    pub fn copy_written(&mut self, to: u64, from: Range<u64>) {
        let gaps =
            self.written(from.start).filter(|(_, it)| !it.is_whole()).map(|(start, written)| {
                let gaps = written.gaps(from.start - start..from.end - start).into_iter();
                let moved = move |at: u64| to + (start + at - from.start);
                Vec::from_iter(gaps.map(|gap| moved(gap.start)..moved(gap.end)))
            });
        self.set_written(to..to + (from.end - from.start), true);
        gaps.into_iter().flatten().for_each(|gap| self.set_written(gap, false));
    }

    #[inline]
    fn written(&self, address: u64) -> Option<(u64, &Written)> {
        self.find(address).and_then(|it| Some((it.allocation.start, it.written.as_ref()?)))
    }

    /// Whether all lanes are in one allocation, of which all has been written.
    #[inline]
    pub fn is_wholly_written(&self, access: &DataAccess<'_>) -> bool {
        let object = access.iter().next().and_then(|(_, address)| self.find(address));
        object.is_some_and(|Object { allocation, written, .. }| {
            written.as_ref().is_none_or(Written::is_whole)
                && access.outside(allocation.start, allocation.size).is_empty()
        })
    }

    fn has_written(&self, range: Range<u64>) -> bool {
        self.written(range.start)
            .is_none_or(|(start, it)| it.has(range.start - start..range.end - start))
    }
}

impl GlobalShades for Heap {
    fn is_defined(&self, access: &DataAccess<'_>) -> bool {
        self.is_wholly_written(access) || access.runs().all(|run| self.has_written(run.bytes()))
    }

    fn is_byte_defined(&self, address: u64) -> bool {
        self.has_written(address..address.saturating_add(1))
    }

    fn define(&mut self, access: &DataAccess<'_>) {
        if !self.is_wholly_written(access) {
            access.runs().for_each(|run| self.set_written(run.bytes(), true));
        }
    }

    fn undefine_byte(&mut self, address: u64) {
        self.set_written(address..address.saturating_add(1), false);
    }
}
