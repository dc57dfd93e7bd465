//! A lane as the expressions that the server evaluates see it: gdb's bytecode, and C.

use std::cell::RefCell;

use super::code::CodeObjects;
use super::inspector::Inspector;
use super::registers;
use super::router::{self, Location, Viewpoint};
use crate::bytes::little_endian;
use crate::debugger::{Description, Result, agent};
use crate::host::{Host, Pid};
use crate::isa::{Lane, LaneMask, Space, WaveId, WaveInfo, WaveState};
use crate::shadow::address_map::{AddressMap, Content, Owner, Region};
use crate::shadow::{self, LaneView, Naming, Scope, expression, read_builtin};

pub fn with_context<T>(
    inspector: &mut Inspector,
    host: &dyn Host,
    wave: WaveId,
    work: impl FnOnce(&mut LaneContext<'_>) -> T,
) -> Result<T> {
    let mut state = inspector.device.wave(wave)?;
    let view = LaneView::new(Lane(0), Naming::Relative);
    Ok(work(&mut LaneContext {
        code: &inspector.code,
        addresses: &inspector.addresses,
        description: &inspector.description,
        lane: LaneViewpoint { view, wave: state.as_mut(), host, pid: inspector.pid },
        frame: 0,
    }))
}

/// A lane of which nothing is known but `threadIdx` and its kin.
pub struct Coordinates<'a> {
    info: &'a WaveInfo,
    lane: Lane,
    has_told_lane: bool,
}

impl Coordinates<'_> {
    /// The lanes that their coordinates do not rule out.
    pub fn sift(
        info: &WaveInfo,
        lanes: LaneMask,
        is_out: impl Fn(&mut Coordinates<'_>) -> bool,
    ) -> LaneMask {
        let mut left = lanes;
        for lane in lanes.iter() {
            let mut place = Coordinates { info, lane, has_told_lane: false };
            let is_out = is_out(&mut place);
            // Whatever the evaluation came to, it would come to the same in every other lane.
            if !place.has_told_lane {
                return if is_out { LaneMask(0) } else { lanes };
            } else if is_out {
                left = left.without(lane);
            }
        }
        left
    }
}

impl agent::Context for Coordinates<'_> {
    fn register(&mut self, _number: usize) -> Option<u64> {
        None
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.has_told_lane |= read_builtin(self.info, self.lane, address, buffer)? == Scope::Lane;
        Some(())
    }
}

impl expression::Context for Coordinates<'_> {
    fn register(&mut self, _number: u16) -> Option<u64> {
        None
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        agent::Context::read(self, address, buffer)
    }
}

/// One frame of one lane.
pub struct LaneContext<'a> {
    pub code: &'a CodeObjects,
    addresses: &'a RefCell<AddressMap>,
    description: &'a Description,
    lane: LaneViewpoint<'a>,
    /// Counted from the innermost, without inlined calls.
    pub frame: usize,
}

impl LaneContext<'_> {
    pub fn info(&self) -> WaveInfo {
        self.lane.wave.info()
    }

    /// Moves to a lane's innermost frame.
    pub fn enter_lane(&mut self, lane: Lane) -> &mut Self {
        (self.lane.view, self.frame) = (LaneView::new(lane, Naming::Relative), 0);
        self
    }

    /// The address that one of the lane's own frames is at.
    pub fn site(&mut self, frame: usize) -> Option<u64> {
        self.lane.view.site(self.code.map(), self.lane.wave, frame)
    }

    pub fn wave(&mut self) -> &mut dyn WaveState {
        self.lane.wave
    }

    /// Fills a buffer, if the lane itself has all of these bytes.
    pub fn read_all(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let (info, code, lane) = (self.info(), self.code.map(), &mut self.lane);
        let is_own = |region: &Region| match region.owner {
            Owner::Lane(wave, owner) => (wave, owner) == (info.id, lane.view.lane()),
            Owner::Block { .. } => region.is_seen_by(&info),
        };
        let own = self.addresses.borrow().find(address).filter(|(region, _)| is_own(region));
        let location = match own {
            Some((region, offset)) => Location::Relative(region.content, offset),
            None => router::locate(self.code, &self.addresses.borrow(), lane, address).ok()?,
        };
        let count = match location {
            Location::Relative(content, offset) => {
                lane.view.read_content(code, lane.wave, content, offset, buffer)
            }
            Location::Window => lane.view.read_window(code, lane.wave, address, buffer),
            Location::Global { address, .. } => return lane.read_global(address, buffer),
            Location::Region(..)
            | Location::Expired
            | Location::Code
            | Location::Placeholder(_) => {
                return None;
            }
        };
        (count.ok()? == buffer.len()).then_some(())
    }
}

impl agent::Context for LaneContext<'_> {
    fn register(&mut self, number: usize) -> Option<u64> {
        let (register, lane) = (self.description.registers.get(number)?, &mut self.lane);
        Some(little_endian(&registers::read(register, &mut lane.view, self.code.map(), lane.wave)?))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.read_all(address, buffer)
    }
}

impl expression::Context for LaneContext<'_> {
    fn register(&mut self, number: u16) -> Option<u64> {
        self.lane.view.register_in(self.code.map(), self.lane.wave, self.frame, number)
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.read_all(address, buffer)
    }
}

struct LaneViewpoint<'a> {
    view: LaneView,
    wave: &'a mut dyn WaveState,
    host: &'a dyn Host,
    pid: Pid,
}

impl LaneViewpoint<'_> {
    fn read_global(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.wave.read(Space::Global, self.view.lane(), address, buffer).ok().or_else(|| {
            let is_host = self.host.can_access(self.pid, address);
            is_host.then(|| self.host.read_exact(self.pid, address, buffer).ok())?
        })
    }
}

impl Viewpoint for LaneViewpoint<'_> {
    fn content_at(&mut self, address: u64) -> Option<(Content, u64)> {
        shadow::content_at(self.wave, address)
    }

    fn read_pointer(&mut self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.read_global(address, &mut word).map(|()| u64::from_le_bytes(word))
    }
}
