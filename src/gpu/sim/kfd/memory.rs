//! The runtime's allocations. It first reserves addresses, which it gets from the arena, and then asks
//! for memory at some of them. An allocation's handle is its address.

use nix::errno::Errno;

use super::ioctl::{Arguments, MAP_OFFSET, USER_POINTER, record};
use crate::gpu::sim::machine::Machine;
use crate::gpu::sim::memory::{Allocation, Kind, Memory, PAGE};
use crate::gpu::sim::wire::Action;
use crate::gpu::sim::wire::kfd::{self, Purpose};

/// The flag of memory that the host and waves may use at the same time.
const COHERENT: u32 = 1 << 26;

fn heap_kind([kind, ..]: Purpose) -> Option<Kind> {
    match kind {
        kfd::DEVICE => Some(Kind::Device),
        kfd::PINNED => Some(Kind::Pinned),
        _ => None,
    }
}

pub fn reserve(size: u64, purpose: Purpose, memory: &mut Memory) -> Result<u64, Errno> {
    // The host's side of the runtime must be able to reach its own blocks.
    memory.find_room(heap_kind(purpose).unwrap_or(Kind::Static), size).ok_or(Errno::ENOMEM)
}

/// Returns what the calling thread must do besides.
pub fn allocate(
    arguments: &mut Arguments,
    purpose: Purpose,
    machine: &mut Machine,
) -> Result<Option<Action>, Errno> {
    let flags = arguments.u32(36);
    let [start, size, host] = [0, 8, 24].map(|offset| arguments.u64(offset));
    let is_alias = flags & USER_POINTER != 0 && host != start;
    if [start, host].iter().any(|at| at.checked_add(size).is_none()) {
        return Err(Errno::EINVAL);
    }
    let kind = if is_alias { Kind::Alias { host } } else { Kind::Runtime };
    let allocation = narrow(Allocation { start, size, kind, flags }, purpose);
    if !machine.memory.allocate_at(allocation) {
        return Err(Errno::ENOMEM);
    }
    if allocation.kind.is_heap() {
        let shadows = &mut machine.scheduler.shadows;
        // The runtime pins memory for itself, and keeps it, within the program's first allocation.
        shadows.caller.take_if(|_| shadows.checks.leaks && allocation.kind == Kind::Pinned);
        shadows.add(allocation);
    }
    arguments.set(16, &record(&[allocation.start, MAP_OFFSET], &[]));
    if !is_alias {
        return Ok(None);
    }
    machine.review_watchpoints();
    let mailbox = (flags & COHERENT != 0).then(|| machine.memory.first_mailbox()).flatten();
    Ok(mailbox.map(|mailbox| Action::StartAtomicsThread { mailbox }))
}

/// The part of some whole pages that the program has asked for.
fn narrow(pages: Allocation, purpose: Purpose) -> Allocation {
    let [wanted, size, address] = purpose;
    let (offset, kind) = match (pages.kind, heap_kind(purpose)) {
        (Kind::Alias { host }, _) if wanted == kfd::REGISTERED && address / PAGE == host / PAGE => {
            (address % PAGE, Kind::Alias { host: address })
        }
        (Kind::Runtime, Some(kind)) => (0, kind),
        _ => return pages,
    };
    match offset.saturating_add(size) <= pages.size {
        true => Allocation { start: pages.start + offset, size, kind, ..pages },
        false => pages,
    }
}

/// Returns whether code has been unloaded.
pub fn free(handle: u64, machine: &mut Machine) -> Result<bool, Errno> {
    let allocation = machine.memory.find(handle).filter(|found| found.start == handle);
    let kind = allocation.ok_or(Errno::EINVAL)?.kind;
    if let Some(code) = machine.code.at(handle) {
        machine.unload(code.id);
        return Ok(true);
    }
    machine.free(handle);
    if let Kind::Alias { .. } = kind {
        machine.review_watchpoints();
    }
    Ok(false)
}
