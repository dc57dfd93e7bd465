//! One lane's view of one function call: its place, and where its registers are now.

use std::collections::BTreeMap;

use super::{Error, Lane, LaneMask, Register, Registers, Result, Space, WaveState};

/// Something that holds 32 bits for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// One of the wave's registers, as it is now.
    Register(Register),
    /// An offset in private memory.
    Private(u64),
    /// The value is known, though nothing holds it.
    Known(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home {
    pub storage: Storage,
    /// The lane whose part of the storage is meant, if not the frame's own.
    pub lane: Option<Lane>,
}

impl Home {
    pub fn read(self, lane: Lane, wave: &mut dyn WaveState) -> Result<u32> {
        let lane = self.lane.unwrap_or(lane);
        match self.storage {
            Storage::Register(register) => wave.register(register, lane),
            Storage::Private(offset) => {
                let mut bytes = [0; 4];
                wave.read(Space::Private, lane, offset, &mut bytes)?;
                Ok(u32::from_le_bytes(bytes))
            }
            Storage::Known(value) => Ok(value),
        }
    }

    fn write(self, lane: Lane, value: u32, wave: &mut dyn WaveState) -> Result<()> {
        let lane = self.lane.unwrap_or(lane);
        match self.storage {
            Storage::Register(register) => wave.set_register(register, lane, value),
            Storage::Private(at) => wave.write(Space::Private, lane, at, &value.to_le_bytes()),
            Storage::Known(_) => Err(Error::Refused("this value is not stored anywhere".into())),
        }
    }
}

/// Where a frame's value of a register is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Saved {
    pub home: Home,
    /// A callee may save only the lanes that called it. Those of the others are then here.
    pub idle: Option<Home>,
    /// The lanes that called the frame's function, if that is known.
    pub callers: Option<LaneMask>,
}

impl Saved {
    pub fn at(storage: Storage) -> Self {
        Self::only(Home { storage, lane: None })
    }

    fn only(home: Home) -> Self {
        Self { home, idle: None, callers: None }
    }

    /// One lane's part. An `active` lane has taken part in every call on the stack.
    pub fn of_lane(self, lane: Lane, active: LaneMask) -> Self {
        let pin = |home: Home| Home { lane: Some(lane), ..home };
        let (home, idle) = (pin(self.home), self.idle.filter(|_| !active.contains(lane)).map(pin));
        match (self.callers, idle) {
            (Some(callers), Some(idle)) if !callers.contains(lane) => Self::only(idle),
            (Some(_), _) => Self::only(home),
            (None, _) => Self { home, idle, callers: None },
        }
    }

    /// This place, as a copy of only the lanes that made a call, given where the `original` is.
    pub fn partly(self, original: Self, callers: Option<LaneMask>) -> Self {
        // A lane that sat out this call has sat out all the deeper ones too.
        let idle = Some(original.idle.unwrap_or(original.home));
        Self { idle, callers: callers.filter(|_| self.idle.is_none()), ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Frame {
    /// A loaded address: of the next instruction, or in a caller, the return address.
    pub pc: u64,
    /// The bias of the code which holds the PC.
    pub bias: u64,
    pub is_innermost: bool,
    /// How many return addresses the frames inside it have used, where an ISA counts them.
    pub depth: usize,
    /// The loaded address that the frame's registers are of, if the wave has run on since a fault.
    pub later: Option<u64>,
    pub lane: Lane,
    /// The lanes that are in the innermost frame.
    pub active: LaneMask,
    /// The registers that callees have saved somewhere.
    pub moved: BTreeMap<Register, Saved>,
    /// The registers that callees have overwritten, unless they are in `moved`.
    pub lost: Registers,
    /// Whether all that are not in `moved` are lost.
    pub is_blind: bool,
}

impl Frame {
    pub fn innermost(pc: u64, bias: u64, lane: Lane, active: LaneMask) -> Self {
        Self {
            pc,
            bias,
            is_innermost: true,
            depth: 0,
            later: None,
            lane,
            active,
            moved: BTreeMap::new(),
            lost: Registers::NONE,
            is_blind: false,
        }
    }

    /// The caller as the device tells it: with a place, but no registers.
    pub fn blind_caller(&self, wave: &mut dyn WaveState) -> Result<Self> {
        let unknown = || Error::Refused(format!("the caller of {:#x} is not known", self.pc));
        let returns = wave.return_addresses(self.lane)?.unwrap_or_default();
        let pc = *returns.get(self.depth).ok_or_else(unknown)?;
        let frame = Self::innermost(pc, self.bias, self.lane, self.active);
        Ok(Self { is_innermost: false, depth: self.depth + 1, is_blind: true, ..frame })
    }

    /// The frame of another lane in the same call. The wave's own registers stay where this frame's
    /// lane has saved them, since the other may have had no part in that.
    pub fn for_lane(&self, lane: Lane) -> Self {
        let mut frame = Self { lane, ..self.clone() };
        for (_, saved) in frame.moved.iter_mut().filter(|(register, _)| !register.is_per_lane()) {
            let pin = |home: Home| Home { lane: home.lane.or(Some(self.lane)), ..home };
            (saved.home, saved.idle) = (pin(saved.home), saved.idle.map(pin));
        }
        frame
    }

    /// A loaded address within the instruction that the frame is at, which in a caller is the call.
    pub fn site(&self) -> u64 {
        self.pc.wrapping_sub(u64::from(!self.is_innermost))
    }

    /// [`Self::site`], as an address of the image.
    pub fn address(&self) -> u64 {
        self.site().wrapping_sub(self.bias)
    }

    pub fn saved(&self, register: Register) -> Option<Saved> {
        let is_live = !self.is_blind && !self.lost.contains(register);
        let live = || is_live.then(|| Saved::at(Storage::Register(register)));
        self.moved.get(&register).copied().or_else(live)
    }

    /// Where something is now, that was at this home when the frame was the innermost.
    pub fn follow(&self, home: Home) -> Option<Saved> {
        let Storage::Register(register) = home.storage else { return Some(Saved::only(home)) };
        let saved = self.saved(register)?;
        Some(home.lane.map_or(saved, |lane| saved.of_lane(lane, self.active)))
    }

    /// Says where a register is, or with `None` that it is lost.
    pub fn set_saved(&mut self, register: Register, saved: Option<Saved>) {
        if let Some(saved) = saved {
            self.moved.insert(register, saved);
            return;
        }
        self.moved.remove(&register);
        self.lost.set(register, true);
    }

    pub fn lose(&mut self, registers: Registers) {
        self.moved.retain(|register, _| !registers.contains(*register));
        self.lost = self.lost.or(registers);
    }

    pub fn read(&self, register: Register, wave: &mut dyn WaveState) -> Result<u32> {
        self.read_saved(self.saved(register).ok_or_else(lost)?, wave)
    }

    pub fn read_saved(&self, saved: Saved, wave: &mut dyn WaveState) -> Result<u32> {
        let value = saved.home.read(self.lane, wave)?;
        match self.rival(saved) {
            Some(rival) if rival.read(self.lane, wave)? != value => Err(lost()),
            _ => Ok(value),
        }
    }

    pub fn write(&self, register: Register, value: u32, wave: &mut dyn WaveState) -> Result<()> {
        let saved = self.saved(register).filter(|saved| self.rival(*saved).is_none());
        saved.ok_or_else(lost)?.home.write(self.lane, value, wave)
    }

    /// A second home that may be the true one, for want of knowing whether its lane was idle.
    fn rival(&self, saved: Saved) -> Option<Home> {
        saved.idle.filter(|home| !self.active.contains(home.lane.unwrap_or(self.lane)))
    }
}

fn lost() -> Error {
    Error::Refused("a function called from this frame has overwritten the register".into())
}
