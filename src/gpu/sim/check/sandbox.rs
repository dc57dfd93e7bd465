//! Runs copies of waves, on a memory whose changes are thrown away.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::gpu::sim::code::{CodeObjects, Guess};
use crate::gpu::sim::memory::Memory;
use crate::isa::Space;
use crate::isa::amdgpu::decode::Instruction;
use crate::isa::amdgpu::exec::{self, Flow, Wave};

/// The most bytes that a sandbox keeps changed. Further stores fault.
const MAX_CHANGED_BYTES: usize = 1 << 18;

pub struct Sandbox<'a> {
    pub(super) code: &'a mut CodeObjects,
    original: &'a [u8],
    pub(super) shared: Vec<u8>,
    pub(super) global: Overlay<'a>,
}

impl<'a> Sandbox<'a> {
    /// `shared` is the block's shared memory. [`Sandbox::reset`] must come before a run.
    pub fn new(memory: &'a mut Memory, code: &'a mut CodeObjects, shared: &'a [u8]) -> Self {
        let (changed, history) = Default::default();
        let global = Overlay { memory, changed, history, was_consulted: false };
        Self { code, original: shared, shared: Vec::new(), global }
    }

    pub(super) fn reset(&mut self) {
        self.original.clone_into(&mut self.shared);
        (self.global.changed, self.global.history) = Default::default();
    }

    /// Changes what waves read, and leaves the digest as it is.
    pub(super) fn plant(&mut self, space: Space, address: u64, byte: u8) {
        if space != Space::Shared {
            self.global.changed.insert(address, byte);
        } else if let Some(old) = self.shared.get_mut(address as usize) {
            *old = byte;
        }
    }

    /// Shows `look` the wave's next instruction, and executes that. `None` stands for any fault.
    pub(super) fn step(
        &mut self,
        wave: &mut Wave,
        look: impl FnOnce(&Instruction, &Wave),
    ) -> Option<Flow> {
        let text = self.code.text_at(wave.pc())?;
        let slot = text.slot(wave.pc())?;
        if text.decoded(slot, &mut Guess::default()).is_none() {
            text.decode(slot, self.global.memory).ok()?;
        }
        let it = text.decoded(slot, &mut Guess::default())?;
        look(it.instruction(), wave);
        let flow = it.execute(wave, &mut self.shared, &mut self.global).ok()?;
        Some(flow).filter(|flow| !matches!(flow, Flow::Trap(_)))
    }
}

pub struct Overlay<'a> {
    pub memory: &'a mut Memory,
    changed: BTreeMap<u64, u8>,
    history: DefaultHasher,
    /// Something has been read that another block or the host could change.
    pub was_consulted: bool,
}

impl Overlay<'_> {
    /// Stands for all stores so far that have changed anything.
    pub fn digest(&self) -> u64 {
        self.history.finish()
    }
}

impl exec::Memory for Overlay<'_> {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> bool {
        if !self.memory.read(address, buffer) {
            return false;
        }
        self.was_consulted |= self.memory.is_writable(address, 1);
        for (at, byte) in self.changed.range(address..address + buffer.len() as u64) {
            buffer[(at - address) as usize] = *byte;
        }
        true
    }

    fn is_writable(&mut self, address: u64, size: usize) -> bool {
        self.changed.len() < MAX_CHANGED_BYTES && self.memory.is_writable(address, size)
    }

    fn write(&mut self, address: u64, data: &[u8]) {
        let (mut old, was_consulted) = (vec![0; data.len()], self.was_consulted);
        if self.read(address, &mut old) && old != data {
            (address, data).hash(&mut self.history);
            self.changed.extend((address..).zip(data.iter().copied()));
        }
        self.was_consulted = was_consulted;
    }
}
