//! Tells what a load is for, from what its wave would go on to do.

use std::ops::Range;

use super::defect::CallStack;
use super::sandbox::Sandbox;
use crate::bytes::overlap;
use crate::isa::amdgpu::decode::{Atomic, Instruction, Op, Transfer};
use crate::isa::amdgpu::exec::{self, AccessKind, Flow, Stored, Wave};
use crate::isa::{Lane, Space};

/// How many instructions may lie between a load and the next access to its place, without
/// optimization.
const UPDATE_REACH: usize = 1 << 12;
/// How many may lie between a load and a sign of its value.
const USE_REACH: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    Plain,
    /// A compare-and-swap follows. That is how compilers and programs make the atomics that the
    /// hardware lacks.
    StartsAtomic,
    /// The wave waits for the value to change.
    Polls,
    /// A plain store puts something back that depends on the value, and would again.
    Update {
        store: CallStack,
    },
}

/// The bytes that the first active lane is about to read.
struct Place {
    space: Space,
    bytes: Range<u64>,
    lane: Lane,
}

/// The next access to a place.
#[derive(PartialEq, Eq)]
enum Sequel {
    Swap,
    /// The same load again, with no other access in between.
    Repeat,
    Store(CallStack, Vec<u8>),
    Other,
}

pub fn of_next_access(wave: &Wave, sandbox: &mut Sandbox<'_>) -> Purpose {
    let mut place = None;
    sandbox.reset();
    sandbox.step(&mut wave.clone(), |it, wave| {
        place = exec::preview_accesses(it, wave, |access| {
            let (lane, at) = access.iter().next().filter(|_| !is_swap(it))?;
            let place = Place { space: access.space, bytes: at..at + access.size as u64, lane };
            (access.kind != AccessKind::Write).then_some((place, access.kind))
        });
    });
    let Some((place, kind)) = place else { return Purpose::Plain };
    let mut sequel = |planted: &[u8]| sequel(&place, planted, wave, sandbox);
    match sequel(&[]) {
        Sequel::Swap if kind == AccessKind::Read => Purpose::StartsAtomic,
        Sequel::Store(store, once) if kind == AccessKind::Read => match sequel(&once) {
            Sequel::Store(again, twice) if again == store && twice != once => {
                Purpose::Update { store }
            }
            _ => Purpose::Plain,
        },
        // A poll of global memory is known by its bypassing the caches.
        _ if place.space == Space::Global => Purpose::Plain,
        now => {
            let others = [0, 1, 0x7f, 0xff].map(|filler| sequel(&[filler; 16]) == Sequel::Repeat);
            let depends = others.iter().any(|repeats| *repeats != (now == Sequel::Repeat));
            if depends { Purpose::Polls } else { Purpose::Plain }
        }
    }
}

fn is_swap(it: &Instruction) -> bool {
    use Atomic::{CompareStore, CompareSwap, Swap};
    matches!(it.op, Op::Memory(_, Transfer::Atomic(CompareSwap | CompareStore | Swap, _)))
}

/// What follows the wave's load if the place begins with these bytes.
fn sequel(place: &Place, planted: &[u8], wave: &Wave, sandbox: &mut Sandbox<'_>) -> Sequel {
    let (start, mut wave, mut is_next, mut sequel) = (wave, wave.clone(), true, None);
    sandbox.reset();
    place.bytes.clone().zip(planted).for_each(|(at, byte)| sandbox.plant(place.space, at, *byte));
    let mut flow = sandbox.step(&mut wave, |_, _| {});
    for _ in 0..UPDATE_REACH {
        if sequel.is_some() || !matches!(flow, Some(Flow::Next | Flow::Sleep)) {
            break;
        }
        flow = sandbox.step(&mut wave, |it, wave| {
            let mut visits = 0;
            sequel = exec::preview_accesses(it, wave, |access| {
                let was_next = std::mem::replace(&mut is_next, false);
                visits += 1;
                let is_there = |(_, at): &(Lane, u64)| {
                    access.space == place.space
                        && overlap(&place.bytes, &(*at..at.saturating_add(access.size as u64)))
                };
                let (lane, at) = access.iter().find(is_there)?;
                Some(match access.kind {
                    AccessKind::Update if is_swap(it) => Sequel::Swap,
                    AccessKind::Write if (lane, at) == (place.lane, place.bytes.start) => {
                        let bytes = Stored::by(it, wave, visits - 1).bytes(lane, access.size);
                        Sequel::Store(
                            wave.call_stack().collect(),
                            bytes[..access.size.min(16)].into(),
                        )
                    }
                    _ if was_next && wave.call_stack().eq(start.call_stack()) => Sequel::Repeat,
                    _ => Sequel::Other,
                })
            });
        });
    }
    sequel.unwrap_or(Sequel::Other)
}

/// Whether what these global addresses hold makes a difference to the wave's path or its stores.
pub fn uses(addresses: Range<u64>, wave: &Wave, sandbox: &mut Sandbox<'_>) -> bool {
    let outcome = |filler: u8| {
        let mut wave = wave.clone();
        sandbox.reset();
        addresses.clone().for_each(|address| sandbox.plant(Space::Global, address, filler));
        let mut flows = (0..USE_REACH).map(|_| sandbox.step(&mut wave, |_, _| {}));
        let last = flows.find(|flow| !matches!(flow, Some(Flow::Next | Flow::Barrier)));
        (last, wave.pc(), wave.executed(), sandbox.global.digest(), sandbox.shared.clone())
    };
    // As numbers of any type, these are zero, large, and negative or NaN.
    let [zero, large, negative] = [0, 0x7f, 0xff].map(outcome);
    zero != large || zero != negative
}
