//! The ways in which a kernel fails: an exception in a warp, one that only its SM remembers, and a
//! trap instruction.

use std::collections::BTreeSet;

use super::api::Api;
use super::code::Trap;
use super::request::Function;
use super::types::Slot;
use super::warps::{ASSERTION, WIDTH, Warp};
use crate::gpu::{self, Fault, FaultKind};
use crate::isa::{
    Apertures, Error, Lane, LaneMask, Register, Result, Space, WaveId, WaveInfo, WaveState,
};

pub const OWN_BREAKPOINT: &str = "the kernel has a breakpoint instruction of its own";

fn exception(code: u32, lanes: LaneMask) -> Fault {
    let (kind, text) = match code {
        ASSERTION => (FaultKind::Abort, "an assertion failed"),
        19 => (FaultKind::Abort, "the stack was overwritten"),
        4 | 25..=28 => (FaultKind::BadInstruction, "illegal instruction"),
        8 | 23 | 24 => (FaultKind::BadInstruction, "jump to a bad address"),
        5 | 17 => (FaultKind::BadAccess, "address out of range in shared or local memory"),
        6 => (FaultKind::BadAccess, "misaligned address"),
        7 => (FaultKind::BadAccess, "address in the wrong address space"),
        9 | 35 => (FaultKind::BadAccess, "stack overflow"),
        10 | 14 | 30 => (FaultKind::BadAccess, "illegal address"),
        18 | 34 => (FaultKind::BadAccess, "access to a block of the cluster that is not there"),
        _ => (FaultKind::BadAccess, "the warp faulted"),
    };
    Fault::new(kind, lanes, format!("{text} (CUDA exception {code})"))
}

/// The exception that a resident warp has raised.
pub fn of_warp(warp: &Warp) -> Option<Fault> {
    let code = warp.exception?;
    // A warp runs on for a while after a bad access, and all its lanes carry the code.
    let is_known = code == ASSERTION || warp.valid.iter().count() == 1;
    Some(exception(code, if is_known { warp.active } else { LaneMask(0) }))
}

/// How to look for the exceptions that SMs remember.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    /// Search by one call, which a running device answers too. The answer can lag by some
    /// milliseconds.
    Quick,
    /// Search by asking each SM of a suspended device.
    Full,
}

/// The different exceptions that a device's SMs remember, each with its instruction or else zero.
pub fn of_sms(
    api: &mut Api,
    device: u32,
    sm_count: u32,
    search: Search,
) -> gpu::Result<Vec<(Fault, u64)>> {
    if !api.interface.has(Function::ReadSmException) {
        let text = "a warp has faulted and ended, and drivers before 555 do not say where";
        let fault = Fault::new(FaultKind::BadAccess, LaneMask(0), text);
        return Ok(Vec::from_iter(api.faulted_sms(device, sm_count)?.first().map(|_| (fault, 0))));
    }
    let sms = match search {
        Search::Quick => api.faulted_sms(device, sm_count)?,
        Search::Full => (0..sm_count).collect(),
    };
    let mut exceptions = BTreeSet::new();
    for sm in sms {
        exceptions.extend(api.sm_exception(device, sm)?);
    }
    Ok(exceptions.into_iter().map(|(code, pc)| (of_ended_warp(code), pc.unwrap_or(0))).collect())
}

pub fn of_ended_warp(code: u32) -> Fault {
    let mut fault = exception(code, LaneMask(0));
    fault.text += ", just before the warp ended";
    fault
}

/// The fault of a warp that is at a trap or just behind it. The predicates decide, since a warp that
/// has only branched over the trap can be shown in the same place.
pub fn of_trap(api: &mut Api, slot: Slot, warp: &Warp, trap: Trap) -> gpu::Result<Option<Fault>> {
    log::debug!("{slot:x?} is at a trap: {warp:x?}");
    of_trap_with(warp, trap, |lane| api.predicates(slot, Some(lane)))
}

pub fn of_trap_with(
    warp: &Warp,
    trap: Trap,
    mut predicates: impl FnMut(Lane) -> gpu::Result<u32>,
) -> gpu::Result<Option<Fault>> {
    let mut lanes = warp.active;
    for lane in warp.active.iter() {
        if !trap.catches(predicates(lane)?) {
            lanes = lanes.without(lane);
        }
    }
    let fault = Fault::new(FaultKind::Abort, lanes, "the kernel executed a trap");
    Ok((!lanes.is_empty()).then_some(fault))
}

/// A warp that has faulted and ended. Only the faulting instruction is known.
#[derive(Clone, Copy, Debug)]
pub struct EndedWarp {
    pub info: WaveInfo,
    pub pc: u64,
}

impl EndedWarp {
    pub fn new(id: WaveId, pc: u64) -> Self {
        Self { info: WaveInfo { entry: pc, ..WaveInfo::unplaced(id, WIDTH) }, pc }
    }
}

fn gone<T>() -> Result<T> {
    Err(Error::Refused("the warp ended before the GPU noticed its fault".into()))
}

impl WaveState for EndedWarp {
    fn info(&self) -> WaveInfo {
        self.info
    }

    fn pc(&mut self) -> Result<u64> {
        Ok(self.pc)
    }

    fn exec(&mut self) -> Result<LaneMask> {
        Ok(self.info.lanes)
    }

    fn apertures(&mut self) -> Result<Apertures> {
        gone()
    }

    fn register(&mut self, _: Register, _: Lane) -> Result<u32> {
        gone()
    }

    fn set_register(&mut self, _: Register, _: Lane, _: u32) -> Result<()> {
        gone()
    }

    fn read(&mut self, _: Space, _: Lane, _: u64, _: &mut [u8]) -> Result<()> {
        gone()
    }

    fn write(&mut self, _: Space, _: Lane, _: u64, _: &[u8]) -> Result<()> {
        gone()
    }
}
