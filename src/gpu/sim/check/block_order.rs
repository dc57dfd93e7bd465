//! Which accesses the barriers, atomics and fences of a kernel have put before which.
//!
//! Each wave counts ticks, and an access is before another wave's once that knows a later tick of its
//! wave. Machine code shows no fence within a block, so there every atomic releases, and acquires if it
//! returns a value. Between blocks it also takes a fence, on either side.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::fast::FixedState;

use super::stream_order::Issued;
use crate::gpu::Act;
use crate::isa::amdgpu::exec::{AccessKind, DataAccess};
use crate::isa::{LaneMask, Space, WaveId, WaveInfo};

const MAX_WAVES: usize = 32;
/// So many addresses of a block's atomics are remembered.
const MAX_HELD: usize = 1 << 13;

type Clock = [u32; MAX_WAVES];

fn join(clock: &mut Clock, other: &Clock) {
    clock.iter_mut().zip(other).for_each(|(own, other)| *own = *other.max(own));
}

/// What an access is, as far as races go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Read,
    Write,
    Atomic,
    /// A store that sets a flag or gives a lock back.
    Signal,
    /// A load that waits for one.
    Poll,
}

impl Role {
    /// Accesses of one kind do not race, unless that is [`AccessKind::Write`].
    pub fn kind(self) -> AccessKind {
        match self {
            Self::Read | Self::Poll => AccessKind::Read,
            Self::Write => AccessKind::Write,
            Self::Atomic | Self::Signal => AccessKind::Update,
        }
    }

    pub fn act(self) -> Act {
        if self == Self::Signal { Act::Write } else { self.kind().into() }
    }
}

/// What outlives a block, for as long as any of its accesses is remembered.
pub struct BlockTrace {
    /// Of its first wave.
    info: WaveInfo,
    pub launch: Arc<Issued>,
    publication: Mutex<Option<Box<Publication>>>,
}

/// What a block has let other blocks know.
#[derive(Default)]
struct Publication {
    released: Clock,
    fenced: Clock,
    channels: u64,
}

impl BlockTrace {
    pub fn new(info: WaveInfo, launch: Arc<Issued>) -> Self {
        Self { info, launch, publication: Mutex::default() }
    }

    pub fn wave(&self, index: usize) -> WaveInfo {
        WaveInfo { id: WaveId(self.info.id.0 + index as u64), index: index as u32, ..self.info }
    }

    fn publication(&self) -> MutexGuard<'_, Option<Box<Publication>>> {
        self.publication.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A store of the block's has turned out to be a signal. What came before it is no longer known.
    pub fn publish_all(&self, channels: u64) {
        let mut publication = self.publication();
        let publication = publication.get_or_insert_default();
        (publication.released, publication.channels) =
            ([u32::MAX; _], publication.channels | channels);
    }
}

/// The addresses through which blocks synchronize are hashed to 64 channels. Each has a bit for those
/// that an acquire from it learns of.
pub struct Channels([u64; 64]);

impl Default for Channels {
    fn default() -> Self {
        Self([0; 64])
    }
}

pub fn channels_of(access: &DataAccess<'_>) -> u64 {
    let channel = |address: u64| (address / 4).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58;
    access.iter().fold(0, |all, (_, address)| all | 1 << channel(address))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    Barrier,
    /// Atomics would order the two blocks, if there were a fence.
    Fence,
    Blocks,
    Streams,
}

pub struct BlockOrder {
    pub trace: Arc<BlockTrace>,
    ticks: Clock,
    /// The ticks at the last barrier.
    floor: Clock,
    /// What each wave has acquired, if any has.
    known: Vec<Clock>,
    released: Clock,
    fenced: Clock,
    /// A bit for each wave that has made an access in its current tick.
    busy: u32,
    /// And for each that has made none since a fence.
    just_fenced: u32,
    /// The addresses at which atomics have returned a value. In shared memory they are the wave's own.
    held: HashSet<(Option<u8>, u64), FixedState>,
    /// The channels that the block has acquired from, and those that a fence has followed.
    acquired: u64,
    acquired_with_fence: u64,
}

impl BlockOrder {
    pub fn new(trace: Arc<BlockTrace>) -> Self {
        let (ticks, floor, released, fenced, known, held) = Default::default();
        let (busy, just_fenced, acquired, acquired_with_fence) = Default::default();
        Self {
            trace,
            ticks,
            floor,
            known,
            released,
            fenced,
            busy,
            just_fenced,
            held,
            acquired,
            acquired_with_fence,
        }
    }

    pub fn tick(&self, wave: usize) -> u32 {
        self.ticks[wave]
    }

    /// The wave's tick at the last barrier.
    pub fn floor(&self, wave: usize) -> u32 {
        self.floor[wave]
    }

    fn advance(&mut self, wave: usize) {
        self.ticks[wave] += self.busy >> wave & 1;
        self.busy &= !(1 << wave);
    }

    fn advance_all(&mut self) {
        while self.busy != 0 {
            self.advance(self.busy.trailing_zeros() as usize);
        }
    }

    /// Ends the wave's tick, and returns all that it knows.
    fn view(&mut self, wave: usize) -> Clock {
        self.advance(wave);
        let mut view = self.floor;
        self.known.get(wave).inspect(|known| join(&mut view, known));
        view[wave] = self.ticks[wave];
        view
    }

    fn learn(&mut self, wave: usize, clock: &Clock) {
        self.known.resize(self.known.len().max(wave + 1), Clock::default());
        join(&mut self.known[wave], clock);
    }

    pub fn pass_barrier(&mut self) {
        self.advance_all();
        self.floor = self.ticks;
        self.held.retain(|(wave, _)| wave.is_none());
    }

    pub fn pass_fence(&mut self, wave: usize) {
        let view = self.view(wave);
        join(&mut self.fenced, &view);
        self.just_fenced |= 1 << wave;
        self.acquired_with_fence = self.acquired;
    }

    pub fn pass_grid_barrier(&mut self, wave: usize) {
        (self.acquired, self.acquired_with_fence) = (u64::MAX, u64::MAX);
        let view = self.view(wave);
        self.publish(&view, u64::MAX);
    }

    fn publish(&self, view: &Clock, channels: u64) {
        let mut publication = self.trace.publication();
        let publication = publication.get_or_insert_default();
        join(&mut publication.released, view);
        (publication.fenced, publication.channels) = (self.fenced, publication.channels | channels);
    }

    /// Whether a store is a [`Role::Signal`] by what has come before it.
    pub fn is_signal(&self, access: &DataAccess<'_>, wave: usize) -> bool {
        let is_held = |(_, address)| self.held.contains(&(holder(access, wave), address));
        self.just_fenced >> wave & 1 != 0 || (!self.held.is_empty() && access.iter().all(is_held))
    }

    /// Takes in an access that has been held against the earlier ones. `channels` are given for
    /// global memory.
    pub fn pass_access(
        &mut self,
        access: &DataAccess<'_>,
        (role, returns): (Role, bool),
        wave: usize,
        channels: Option<&mut Channels>,
    ) {
        self.just_fenced &= !(1 << wave);
        self.busy |= u32::from(role != Role::Poll) << wave;
        if matches!(role, Role::Read | Role::Write) {
            return;
        }
        let own = channels.as_ref().map_or(0, |_| channels_of(access));
        let each = || LaneMask(own).iter().map(|channel| usize::from(channel.0));
        if role == Role::Poll {
            // The signal may look like any other store.
            self.advance_all();
            self.learn(wave, &self.ticks.clone());
        } else if returns {
            self.learn(wave, &self.released.clone());
            if self.held.len() >= MAX_HELD {
                self.held.clear();
            }
            self.held.extend(access.iter().map(|(_, address)| (holder(access, wave), address)));
        }
        if let Some(Channels(all)) = &channels
            && (returns || role == Role::Poll)
        {
            self.acquired |= each().fold(0, |sum, channel| sum | all[channel]);
        }
        if role != Role::Poll && access.kind != AccessKind::Read {
            let view = self.view(wave);
            join(&mut self.released, &view);
            if let Some(Channels(all)) = channels {
                each().for_each(|channel| all[channel] |= self.acquired | 1 << channel);
                self.publish(&view, own);
            }
            // An atomic is not released by itself: it counts as made in the next tick.
            self.busy |= u32::from(role == Role::Atomic) << wave;
        }
    }

    pub fn acquire(&mut self, channels: u64) {
        self.acquired |= channels;
    }

    /// What is missing between an earlier access of this block and one that a wave is making. Atomics
    /// count what is not yet all there, so those take a barrier.
    #[inline]
    pub fn gap_within(
        &self,
        (earlier, tick, role): (usize, u32, Role),
        wave: usize,
    ) -> Option<Gap> {
        let is_known = || self.known.get(wave).is_some_and(|known| tick < known[earlier]);
        (earlier != wave && tick >= self.floor[earlier] && (role == Role::Atomic || !is_known()))
            .then_some(Gap::Barrier)
    }

    /// The same for an access of any block.
    pub fn gap(&self, block: &BlockTrace, earlier: (usize, u32, Role), wave: usize) -> Option<Gap> {
        if std::ptr::eq(block, &*self.trace) {
            return self.gap_within(earlier, wave);
        }
        let is_same_launch = Arc::ptr_eq(&block.launch, &self.trace.launch);
        if !is_same_launch && block.launch.is_ordered_with(&self.trace.launch) {
            return None;
        }
        let (other, tick, role) = earlier;
        let publication = block.publication();
        let told = publication
            .as_ref()
            .filter(|it| tick + u32::from(role == Role::Atomic) < it.released[other]);
        match told {
            // Another stream's kernel may have been launched by a host that has seen the signal.
            Some(it) if tick < it.fenced[other] && !is_same_launch => None,
            Some(it) if it.channels & self.acquired != 0 => {
                let is_fenced =
                    tick < it.fenced[other] || it.channels & self.acquired_with_fence != 0;
                (role == Role::Write && !is_fenced).then_some(Gap::Fence)
            }
            _ => Some(if is_same_launch { Gap::Blocks } else { Gap::Streams }),
        }
    }
}

fn holder(access: &DataAccess<'_>, wave: usize) -> Option<u8> {
    (access.space == Space::Shared).then_some(wave as u8)
}
