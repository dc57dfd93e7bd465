//! A wave that runs in place of a stopped one, and copies that one's memory as it needs it.

use super::bus::{AccessKind, Memory};
use super::memory::{accesses, redirect_scratch};
use super::{FaultKind, Flow, PRIVATE_BASE, SHARED_BASE, Wave, execute};
use crate::isa::amdgpu::decode::Instruction;
use crate::isa::call::Refusal;
use crate::isa::{Error, FastSet, Lane, Result, Space};

/// The memory of the wave that a replica stands for.
pub trait Original {
    fn load(&mut self, space: Space, lane: Lane, address: u64, buffer: &mut [u8]) -> Result<()>;

    /// Stores to global memory.
    fn store(&mut self, address: u64, data: &[u8]) -> Result<()>;
}

pub struct Replica {
    pub wave: Wave,
    /// Where the private memory begins that the original lacks. If there is any, no other is changed.
    own_stack: Option<u64>,
    shared: Vec<u8>,
    /// The words of private memory that have been copied, by their lanes and offsets.
    copied: FastSet<(Lane, u64)>,
}

impl Replica {
    pub fn new(wave: Wave, own_stack: Option<u64>) -> Self {
        Self { wave, own_stack, shared: Vec::new(), copied: FastSet::default() }
    }

    /// Executes the instruction at the wave's PC. After an error the replica is of no more use.
    pub fn step(&mut self, it: &Instruction, original: &mut dyn Original) -> Result<Flow> {
        redirect_scratch(it, &mut self.wave);
        let mut wanted = Vec::new();
        accesses(it, &self.wave, |access| {
            let each = access.iter().filter(|_| access.space != Space::Global);
            wanted.extend(each.map(|place| (access.space, access.kind, place, access.size)));
            None::<()>
        });
        for (space, kind, place, size) in wanted {
            match space {
                Space::Shared => self.copy_shared(original, kind, place, size)?,
                _ => self.copy_private(original, kind, place, size)?,
            }
        }
        let (pc, mut bus) = (self.wave.pc(), Bus { original, error: None });
        let flow = execute(it, &mut self.wave, &mut self.shared, &mut bus);
        match (bus.error, flow) {
            (Some(error), _) => Err(error),
            (None, Ok(flow)) => Ok(flow),
            (None, Err(fault)) => Err(match fault.kind {
                FaultKind::BadInstruction => Refusal::UnknownInstruction(pc).into(),
                FaultKind::BadAccess => Error::Refused(format!("it makes a {}", fault.text)),
            }),
        }
    }

    fn copy_shared(
        &mut self,
        original: &mut dyn Original,
        kind: AccessKind,
        (lane, address): (Lane, u64),
        size: usize,
    ) -> Result<()> {
        if kind != AccessKind::Read {
            return Err(Refusal::Stores(SHARED_BASE + address).into());
        }
        let (mut bytes, start) = (vec![0; size], address as usize);
        original.load(Space::Shared, lane, address, &mut bytes)?;
        self.shared.resize(self.shared.len().max(start + size), 0);
        self.shared[start..][..size].copy_from_slice(&bytes);
        Ok(())
    }

    fn copy_private(
        &mut self,
        original: &mut dyn Original,
        kind: AccessKind,
        (lane, address): (Lane, u64),
        size: usize,
    ) -> Result<()> {
        match self.own_stack {
            Some(_) if address + size as u64 > self.wave.private_limit.into() => {
                return Err(Refusal::Overflows.into());
            }
            Some(start) if address >= start => return Ok(()),
            Some(_) if kind != AccessKind::Read => {
                return Err(Refusal::Stores(PRIVATE_BASE + address).into());
            }
            _ => {}
        }
        for offset in (address & !3..address + size as u64).step_by(4) {
            if self.copied.insert((lane, offset)) {
                let mut word = [0; 4];
                original.load(Space::Private, lane, offset, &mut word)?;
                self.wave.write_private(lane, offset, &word)?;
            }
        }
        Ok(())
    }
}

/// The original's global memory, and the first failure in it.
struct Bus<'a> {
    original: &'a mut dyn Original,
    error: Option<Error>,
}

impl Bus<'_> {
    fn note(&mut self, result: Result<()>) -> bool {
        result.map_err(|error| self.error.get_or_insert(error)).is_ok()
    }
}

impl Memory for Bus<'_> {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> bool {
        let result = self.original.load(Space::Global, Lane(0), address, buffer);
        self.note(result)
    }

    fn is_writable(&mut self, _: u64, _: usize) -> bool {
        true
    }

    fn write(&mut self, address: u64, data: &[u8]) {
        let result = self.original.store(address, data);
        self.note(result);
    }
}
