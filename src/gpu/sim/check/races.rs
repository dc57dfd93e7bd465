//! An access as the checks of races see it.

use std::cell::OnceCell;

use super::block_order::{BlockOrder, Role};
use super::defect::{Actor, KnownSites};
use super::load_purpose::Purpose;
use super::sites::{SiteId, Sites};
use crate::isa::amdgpu::decode::Instruction;
use crate::isa::amdgpu::exec::{AccessKind, DataAccess, Stored};
use crate::isa::{Lane, Space};

pub struct Access<'a> {
    pub it: &'a Instruction,
    pub data: &'a DataAccess<'a>,
    /// How many accesses of the instruction come before this one.
    pub visits: usize,
    pub actor: Actor<'a>,
    pub site: SiteId,
    pub role: Role,
    pub sites: &'a Sites,
    pub known: &'a KnownSites,
    pub stored: OnceCell<Box<Stored>>,
}

impl Access<'_> {
    /// What a lane of a store would write.
    pub fn stored(&self, lane: Lane) -> [u8; 16] {
        let all = || Box::new(Stored::by(self.it, self.actor.wave, self.visits));
        self.stored.get_or_init(all).bytes(lane, self.data.size)
    }

    /// Whether a lane's store leaves these bytes as they are.
    pub fn repeats(&self, lane: Lane, old: &[u8]) -> bool {
        self.data.kind == AccessKind::Write && self.stored(lane).starts_with(old)
    }
}

pub fn role(
    it: &Instruction,
    access: &DataAccess<'_>,
    purpose: &Purpose,
    (order, wave): (&BlockOrder, usize),
) -> Role {
    // Compilers mark volatile and atomic accesses with the flags that bypass caches.
    let flags = it.modifiers.memory;
    let is_marked = (flags.glc || flags.dlc) && !flags.slc && access.space == Space::Global;
    match (access.kind, purpose) {
        (AccessKind::Read, Purpose::StartsAtomic) | (AccessKind::Update, _) => Role::Atomic,
        (AccessKind::Read, _) if is_marked || *purpose == Purpose::Polls => Role::Poll,
        (AccessKind::Read, _) => Role::Read,
        (AccessKind::Write, _) if is_marked || order.is_signal(access, wave) => Role::Signal,
        (AccessKind::Write, _) => Role::Write,
    }
}
