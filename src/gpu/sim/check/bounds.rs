//! Holds each access against the exact size of what it should be in.

use std::collections::BTreeMap;
use std::ops::Range;

use super::defect::{Actor, Defect, KnownSites};
use super::words::{bytes, relation};
use crate::gpu::sim::code::Code;
use crate::gpu::sim::memory::{Allocation, Kind, Memory};
use crate::gpu::{Act, Check};
use crate::isa::Space;
use crate::isa::amdgpu::decode::{Instruction, Op, Segment};
use crate::isa::amdgpu::exec::{AccessKind, DataAccess, SHARED_BASE};
use crate::isa::image::demangle;

/// An address that is further from everything is taken to have nothing to do with it.
const REACH: u64 = 1 << 30;
/// The compiler's mark of a translation unit, which nothing refers to.
const UNIT_MARK: &str = "__hip_cuid";

/// The sizes of a block's shared memory, in bytes.
#[derive(Clone, Copy)]
pub struct SharedSizes {
    pub asked: u64,
    /// What waves can reach: more than was asked for, since shared memory is handed out in pieces.
    pub reachable: u64,
}

pub struct Stray {
    pub defect: Defect,
    /// The start of the allocation that the text names.
    pub allocation: Option<u64>,
    /// The addresses past the end, if the load may only have been widened.
    pub excess: Option<Range<u64>>,
}

/// What is known of loaded code beyond its allocations.
#[derive(Default)]
pub struct Bounds {
    /// The ends and symbols of the device's variables, by their starts.
    variables: BTreeMap<u64, (u64, String)>,
    /// Addresses that hold nothing but named variables.
    named: Vec<Range<u64>>,
}

impl Bounds {
    pub fn add(&mut self, code: &Code) {
        let variables = code.variables.iter();
        let variables =
            variables.filter(|(name, at)| !at.is_empty() && !name.starts_with(UNIT_MARK));
        self.variables.extend(variables.map(|(name, at)| (at.start, (at.end, name.clone()))));
        self.named.extend(code.named_data.iter().cloned());
    }

    #[inline]
    pub fn check(
        &self,
        it: &Instruction,
        access: &DataAccess<'_>,
        actor: Actor<'_>,
        shared: SharedSizes,
        memory: &Memory,
        known: &KnownSites,
    ) -> Option<Stray> {
        let (size, is_shared) = (access.size as u64, access.space == Space::Shared);
        let room = |address: u64| match is_shared {
            true => shared.asked.saturating_sub(address),
            false => self.room(address, memory),
        };
        let start = if is_shared { 0 } else { access.iter().next()?.1 };
        let outside = access.outside(start, room(start));
        let strays = || outside.iter().map(|lane| (lane, access.addresses[usize::from(lane.0)]));
        let strays = || strays().filter(|(_, address)| room(*address) < size);
        if outside.is_empty() || self.all_fit(access, memory) {
            return None;
        }
        let (lane, address) = strays().next()?;
        let is_fatal = !is_shared && strays().any(|(_, address)| !memory.is_mapped(address, size));
        let parts = vec![actor.part(access.kind.into(), lane)];
        if !is_fatal && known.has(Check::Memory, &parts) {
            return None;
        }
        let (place, allocation) = match address.wrapping_sub(SHARED_BASE) as i64 {
            _ if is_shared => (in_shared((address as i32).into(), size, shared.asked), None),
            offset if offset.unsigned_abs() < REACH => {
                (in_shared(offset, size, shared.asked), None)
            }
            _ => {
                let (place, allocation) = self.in_global(address, size, memory);
                (format!("{address:#x}, {place}"), allocation)
            }
        };
        let text = format!("invalid {} of {} at {place}", Act::from(access.kind), bytes(size));
        // Compilers widen a scalar load to a size that the hardware has.
        let is_scalar = matches!(it.op, Op::Memory(Segment::Scalar | Segment::ScalarBuffer, _));
        let may_be_widened = is_scalar && access.kind == AccessKind::Read && !is_fatal;
        let excess =
            (may_be_widened && room(address) > 0).then(|| address + room(address)..address + size);
        Some(Stray {
            defect: Defect { is_fatal, ..Defect::new(Check::Memory, text, parts) },
            allocation,
            excess,
        })
    }

    /// Whether all lanes are in one global object, if not in the order of their addresses.
    fn all_fit(&self, access: &DataAccess<'_>, memory: &Memory) -> bool {
        let lowest = access.iter().map(|(_, address)| address).min().unwrap_or(0);
        access.space == Space::Global
            && access.outside(lowest, self.room(lowest, memory)).is_empty()
    }

    /// How many bytes from this global address on belong to one object.
    fn room(&self, address: u64, memory: &Memory) -> u64 {
        let Some(allocation) = memory.find(address) else { return 0 };
        if !matches!(allocation.kind, Kind::Code { .. }) {
            return allocation.end() - address;
        }
        match self.variables.range(..=address).next_back() {
            Some((_, (end, _))) if address < *end => end - address,
            // Strings and tables of the compiler's have no symbols.
            _ => {
                let ahead = self.named.iter().filter(|named| address < named.end);
                let end = ahead.map(|named| named.start).fold(allocation.end(), u64::min);
                end.saturating_sub(address)
            }
        }
    }

    /// Where some bytes lie, in words, and the start of the allocation that those name.
    pub fn in_global(&self, address: u64, size: u64, memory: &Memory) -> (String, Option<u64>) {
        let distance = |at: &Range<u64>| {
            at.start.saturating_sub(address).max(address.saturating_add(1).saturating_sub(at.end))
        };
        let Some((allocation, is_freed)) = (memory.neighbours(address))
            .filter(|(it, _)| {
                it.kind != Kind::Runtime && address.abs_diff(it.start) < it.size + REACH
            })
            .min_by_key(|(it, _)| distance(&(it.start..it.end())))
        else {
            return ("which is not in or near any allocation of the device's".into(), None);
        };
        let Allocation { start, kind, .. } = allocation;
        let variables = self.variables.range(start..allocation.end());
        let variable = (variables.map(|(start, (end, name))| (*start..*end, name)))
            .min_by_key(|(at, _)| distance(at))
            .filter(|_| !is_freed);
        let (at, what) = match (variable, kind) {
            (Some((at, name)), _) => (at, format!("variable `{}`", demangle(name))),
            (None, kind) => (start..allocation.end(), kind.title().into()),
        };
        let (offset, length) = (address.wrapping_sub(at.start) as i64, at.end - at.start);
        let freed = if is_freed { "freed " } else { "" };
        let relation = relation(offset, size, length);
        (format!("{relation} the {freed}{length}-byte {what} at {:#x}", at.start), Some(start))
    }
}

fn in_shared(offset: i64, size: u64, length: u64) -> String {
    let relation = relation(offset, size, length);
    format!("shared offset {offset}, {relation} the block's {} of shared memory", bytes(length))
}
