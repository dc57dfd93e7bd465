//! What a function has just returned, in the registers where x86-64 would have it.

use gimli::X86_64;

use super::address_map::Content;
use super::calls::Call;
use super::classes::{Class, MAX_BYTES, Passing};
use super::delivery::{Delivery, PADDED_SIZE};
use super::naming::Naming;
use crate::bytes::little_endian;
use crate::isa::shape::ResultPlace;
use crate::isa::{Error, FastMap, Lane, Result, Space, WaveState, call, memory};

/// The calls that the client has seen a wave in. It sees one before it finishes it, and afterwards
/// nothing in the wave tells where an indirect call or a tail call went.
#[derive(Debug, Default)]
pub struct Callees {
    /// By the caller's depth and a lane: the return address, and an address in the callee.
    calls: FastMap<(usize, Lane), (u64, u64)>,
}

impl Callees {
    /// `calls` are all of a lane's, innermost first.
    pub(super) fn note(&mut self, lane: Lane, calls: &[Call]) {
        for (depth, pair) in calls.windows(2).rev().enumerate() {
            self.calls.insert((depth, lane), (pair[1].frame.pc, pair[0].frame.site()));
        }
    }

    /// An address in the function that has just returned to the innermost of these calls.
    pub(super) fn returned(&self, lane: Lane, calls: &[Call]) -> Option<u64> {
        let (depth, pc) = (calls.len().checked_sub(1)?, calls[0].frame.pc);
        let seen = |lane| self.calls.get(&(depth, lane)).filter(|(back, _)| *back == pc);
        let (_, callee) = seen(lane).or_else(|| (0..64).map(Lane).find_map(seen))?;
        Some(*callee)
    }
}

/// `rax`, `rdx` or the low half of `xmm0` or `xmm1`, for the result with this index.
pub(super) fn register(
    register: gimli::Register,
    index: usize,
    caller: &Call,
    wave: &mut dyn WaveState,
    naming: &Naming,
) -> Option<u64> {
    let lane = caller.frame.lane;
    let delivery = delivery(index, caller).ok()?;
    let Passing::Registers(classes) = delivery.passing else {
        return match delivery.place {
            _ if register != X86_64::RAX => None,
            ResultPlace::Memory if delivery.size > MAX_BYTES => {
                let generic = address(caller, wave).ok()?;
                naming.memory(wave, lane, generic).ok()
            }
            _ => naming.content(wave, lane, Content::Result { index }).ok(),
        };
    };
    Some(little_endian(
        &contents(index, caller, wave).ok()?[8 * half_in(register, classes)?..][..8],
    ))
}

/// The half of a result that one of the registers for results holds.
pub(super) fn half_in(register: gimli::Register, classes: [Class; 2]) -> Option<usize> {
    let (class, position) = match register {
        X86_64::RAX => (Class::Integer, 0),
        X86_64::RDX => (Class::Integer, 1),
        X86_64::XMM0 => (Class::Float, 0),
        _ => (Class::Float, 1),
    };
    // The registers of an unused class get the value too, in case gdb sees another class.
    let is_used = classes.contains(&class);
    let is_held = |half: &usize| {
        if is_used { classes[*half] == class } else { classes[*half] != Class::Empty }
    };
    (0..2).filter(is_held).nth(position)
}

/// The bytes of the result with this index, and zeros up to [`PADDED_SIZE`].
pub(super) fn contents(index: usize, caller: &Call, wave: &mut dyn WaveState) -> Result<Vec<u8>> {
    let (delivery, code) = (delivery(index, caller)?, &caller.shadow()?.code);
    let mut bytes = vec![0; PADDED_SIZE as usize];
    match &delivery.place {
        ResultPlace::Registers(parts) => {
            let read = |part: &_| code.read_result(part, &caller.frame, wave);
            bytes = call::gather(parts, delivery.size.max(PADDED_SIZE), read)?;
        }
        ResultPlace::Memory => {
            let offset = code.result_offset(&caller.frame, wave)?;
            let room = &mut bytes[..delivery.size.min(PADDED_SIZE) as usize];
            wave.read(Space::Private, caller.frame.lane, offset, room)?;
        }
    }
    if let Some(format) = delivery.widened {
        let wide = format.widen(&bytes[..format.size().into()]);
        bytes[..wide.len()].copy_from_slice(&wide);
    }
    Ok(bytes)
}

fn delivery(index: usize, caller: &Call) -> Result<&Delivery> {
    let (_, delivery) = (caller.shadow()?.tables.results.get(index))
        .ok_or_else(|| Error::Refused("no function has just returned this".into()))?;
    Ok(delivery)
}

fn address(caller: &Call, wave: &mut dyn WaveState) -> Result<u64> {
    let offset = caller.shadow()?.code.result_offset(&caller.frame, wave)?;
    memory::generic(wave, Space::Private, offset)
}
