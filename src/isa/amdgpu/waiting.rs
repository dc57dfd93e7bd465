//! Finds where an inactive lane will go on.
//!
//! The hardware does not know: the masks that bring a lane back are in registers and on the stack.
//! So a replica of the wave runs on with no other lane, which takes it past all that the others have
//! yet to do.

use super::decode::{Instruction, scalar};
use super::exec::{self, Original, Replica, Wave};
use super::listing::Item;
use super::target::{Target, special};
use crate::isa::call::Refusal;
use crate::isa::{FastSet, Flow, Lane, Register, Result, Role, Space, WaitingPlace, WaveState};

const MAX_INSTRUCTIONS: usize = 100_000;

/// What the search needs to know of its code object. Addresses are the image's own.
pub struct Source<'a> {
    pub target: Target,
    pub bias: u64,
    /// The instruction at an address, and whether its function has borrowed `exec` there.
    pub item_at: &'a mut dyn FnMut(u64) -> Option<(Item, bool)>,
    pub is_statement: &'a dyn Fn(u64) -> bool,
}

/// `None` if the lane has ended, or its place cannot be found.
pub fn place(source: Source<'_>, lane: Lane, wave: &mut dyn WaveState) -> Option<WaitingPlace> {
    let mut copy = Wave::new(source.target, wave.pc().ok()?, wave.stack(lane).end as u32);
    for register in (0..scalar::COUNT).map(Register::Scalar).chain([special::SCC, special::MODE]) {
        _ = wave.register(register, lane).and_then(|it| copy.set_register(register, lane, it));
    }
    let (mut replica, mut copied, mut returns) = (Replica::new(copy, None), FastSet::default(), 0);
    for _ in 0..MAX_INSTRUCTIONS {
        let pc = replica.wave.pc();
        let address = pc.wrapping_sub(source.bias);
        let (item, is_borrowed) = (source.item_at)(address)?;
        let (it, role) = (item.instruction.as_ref()?, item.outline().role);
        if !is_borrowed {
            let is_active = replica.wave.exec().contains(lane);
            if is_active && (role == Role::Effect || (source.is_statement)(address)) {
                return Some(WaitingPlace { returns, pc });
            }
            replica.wave.set_exec(u64::from(is_active) << lane.0);
        }
        copy_vectors(it, &mut replica.wave, wave, &mut copied)?;
        let is_skipped = item.flow == Flow::Call
            || match replica.step(it, &mut Stopped(wave)).ok()? {
                exec::Flow::End => return None,
                flow => matches!(flow, exec::Flow::Trap(_)),
            };
        if is_skipped {
            replica.wave.set_pc(pc + u64::from(item.length));
        }
        returns += usize::from(item.flow == Flow::Leave);
    }
    None
}

/// Gives the replica the vector registers that an instruction uses, unless it has them.
fn copy_vectors(
    it: &Instruction,
    replica: &mut Wave,
    wave: &mut dyn WaveState,
    copied: &mut FastSet<Register>,
) -> Option<()> {
    let operands = it.src.into_iter().chain(it.written());
    for register in operands.flat_map(|it| it.registers()).filter(|it| it.is_per_lane()) {
        if copied.insert(register) {
            for lane in (0..wave.info().width).map(Lane) {
                replica.set_register(register, lane, wave.register(register, lane).ok()?).ok()?;
            }
        }
    }
    Some(())
}

struct Stopped<'a>(&'a mut dyn WaveState);

impl Original for Stopped<'_> {
    fn load(&mut self, space: Space, lane: Lane, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.0.read(space, lane, address, buffer)
    }

    fn store(&mut self, address: u64, _: &[u8]) -> Result<()> {
        Err(Refusal::Stores(address).into())
    }
}
