//! The events on which the runtime's threads sleep.
//!
//! An event for a signal has a slot in a page that the runtime allocates. A queue or a wave sets the
//! event by storing to the slot. Several threads may wait for one event, and the first to wake resets
//! it. So each also says at what age it has last seen the event, and wakes if that has changed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::ioctl::{Arguments, MAP_OFFSET, record};
use crate::bytes::little_endian;
use crate::gpu::sim::memory::Memory;
use crate::gpu::sim::wire::Action;

const SLOTS: u32 = 4096;
const EMPTY_SLOT: u64 = u64::MAX;
/// The types of event that have a slot.
const SIGNAL_TYPES: [u32; 2] = [0, 5];
const FOREVER: u32 = u32::MAX;
/// The size of a `kfd_event_data`, and where it has the event's id. It begins with the age.
const ENTRY: (usize, usize) = (48, 40);
/// How many ages one reply has room for.
const MAX_AGES: usize = 32;
/// Where a wait's arguments have its result.
const RESULT: u64 = 20;

#[derive(Clone, Copy)]
enum WaitResult {
    Complete,
    TimedOut,
    Failed,
}

#[derive(Default)]
struct Event {
    /// The end of a wait resets the event.
    resets_itself: bool,
    is_set: bool,
    times_set: u64,
}

impl Event {
    /// An age of zero is a thread's way not to use ages.
    fn age(&self) -> u64 {
        self.times_set + 1
    }
}

struct Awaited {
    id: u32,
    /// The [`Event::times_set`] that satisfies the wait.
    times_set: u64,
    /// Where the thread wants to hear the event's age.
    age: Option<u64>,
}

#[derive(Default)]
pub struct Events {
    page: Option<u64>,
    all: BTreeMap<u32, Event>,
}

/// A thread's wait for some events.
pub struct Wait {
    events: Vec<Awaited>,
    needs_all: bool,
    pub deadline: Option<Instant>,
    arguments: u64,
}

impl Events {
    pub fn create(&mut self, arguments: &mut Arguments, memory: &mut Memory) -> Result<(), Errno> {
        if arguments.u64(0) != 0 && memory.write(arguments.u64(0), &[0xff; 8 * SLOTS as usize]) {
            self.page = Some(arguments.u64(0));
        }
        let has_slot = SIGNAL_TYPES.contains(&arguments.u32(12));
        let mut ids = if has_slot { 1..SLOTS } else { SLOTS..2 * SLOTS };
        let id = ids.find(|id| !self.all.contains_key(id)).ok_or(Errno::ENOSPC)?;
        self.take_mark(id, memory);
        self.all.insert(id, Event { resets_itself: arguments.u32(16) != 0, ..Event::default() });
        arguments.set(0, &record(&[if has_slot { MAP_OFFSET } else { 0 }], &[id]));
        arguments.set(24, &[id, id]);
        Ok(())
    }

    pub fn destroy(&mut self, id: u32) -> Result<(), Errno> {
        self.all.remove(&id).map(drop).ok_or(Errno::EINVAL)
    }

    pub fn set(&mut self, id: u32) -> Result<(), Errno> {
        let event = self.all.get_mut(&id).ok_or(Errno::EINVAL)?;
        event.is_set = true;
        event.times_set += 1;
        Ok(())
    }

    pub fn reset(&mut self, id: u32) -> Result<(), Errno> {
        self.all.get_mut(&id).map(|event| event.is_set = false).ok_or(Errno::EINVAL)
    }

    /// Empties an event's slot, and returns whether something was there.
    fn take_mark(&self, id: u32, memory: &mut Memory) -> bool {
        let Some(slot) = self.page.filter(|_| id < SLOTS).map(|page| page + 8 * u64::from(id))
        else {
            return false;
        };
        memory.words(slot).is_some_and(|[mark]| mark != EMPTY_SLOT)
            && memory.write(slot, &EMPTY_SLOT.to_le_bytes())
    }

    /// `address` is where the program has the arguments.
    pub fn begin_wait(
        &self,
        arguments: &Arguments,
        address: u64,
        memory: &mut Memory,
    ) -> Result<Wait, Errno> {
        let size = ENTRY.0 * arguments.u32(8).min(2 * SLOTS) as usize;
        let entries = memory.program.read_some(arguments.u64(0), size);
        let awaited = |(entry, index): (&[u8], u64)| {
            let id = little_endian(&entry[ENTRY.1..][..4]) as u32;
            let event = self.all.get(&id).ok_or(Errno::EINVAL)?;
            let age = Some(little_endian(&entry[..8])).filter(|age| *age != 0 && id < SLOTS);
            let is_due = event.is_set || age.is_some_and(|age| age != event.age());
            let age = age.map(|_| arguments.u64(0) + index * ENTRY.0 as u64);
            Ok(Awaited { id, times_set: event.times_set + u64::from(!is_due), age })
        };
        let limit = Some(arguments.u32(16)).filter(|limit| *limit != FOREVER);
        Ok(Wait {
            events: entries
                .chunks_exact(ENTRY.0)
                .zip(0..)
                .map(awaited)
                .collect::<Result<_, Errno>>()?,
            needs_all: arguments.u32(12) != 0,
            deadline: limit.map(|limit| Instant::now() + Duration::from_millis(limit.into())),
            arguments: address,
        })
    }

    /// The stores of a wait's result and of the events' ages, once it has a result.
    pub fn end_wait(&mut self, wait: &Wait, memory: &mut Memory) -> Option<Vec<Action>> {
        let bytes = (self.result(wait, memory)? as u32).to_le_bytes().to_vec();
        let age = |awaited: &Awaited| {
            let event = self.all.get(&awaited.id).filter(|it| it.times_set >= awaited.times_set)?;
            Some(Action::Store { address: awaited.age?, bytes: event.age().to_le_bytes().into() })
        };
        // A thread whose other events keep their old ages merely wakes again.
        let ages = wait.events.iter().filter_map(age).take(MAX_AGES);
        Some(ages.chain([Action::Store { address: wait.arguments + RESULT, bytes }]).collect())
    }

    fn result(&mut self, wait: &Wait, memory: &mut Memory) -> Option<WaitResult> {
        let mut satisfied = Vec::new();
        for &Awaited { id, times_set: times, .. } in &wait.events {
            if self.take_mark(id, memory) {
                let _ = self.set(id);
            }
            let Some(event) = self.all.get(&id) else { return Some(WaitResult::Failed) };
            satisfied.extend((event.times_set >= times).then_some(id));
        }
        if satisfied.len() < if wait.needs_all { wait.events.len() } else { 1 } {
            return wait.deadline.filter(|at| *at <= Instant::now()).map(|_| WaitResult::TimedOut);
        }
        for id in satisfied {
            self.all.entry(id).and_modify(|event| event.is_set &= !event.resets_itself);
        }
        Some(WaitResult::Complete)
    }
}
