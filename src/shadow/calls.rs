//! The frames of one lane, which are unwound as far as they are asked for.

use std::rc::Rc;

use super::dwarf::{Formula, Slot};
use super::window::MAX_FRAMES;
use super::{CodeMap, Shadow};
use crate::isa::expression::Location;
use crate::isa::{
    Detail, Error, Evaluator, FastSet, Frame, Lane, LaneMask, Result, WaitingPlace, WaveState,
};

/// The work-items that are really at this wave's place in the source.
pub fn active_lanes(code: &CodeMap, wave: &mut dyn WaveState) -> Result<LaneMask> {
    let pc = wave.pc()?;
    match code.find(pc) {
        Some(placed) => placed.shadow.code.active_lanes(pc.wrapping_sub(placed.bias), wave),
        None => wave.exec(),
    }
}

pub struct Calls {
    lane: Lane,
    /// The frames found so far, innermost first.
    found: Vec<Call>,
    /// False if the frames are only the wave's, because the lane's own place cannot be known.
    is_present: bool,
    /// Once there are no more frames to find, whether the last is truly the outermost.
    end: Option<Result<()>>,
}

pub struct Call {
    pub frame: Frame,
    shadow: Option<Rc<Shadow>>,
    /// For a waiting lane, the frame as an active lane has it, from which the caller is found.
    of_wave: Option<Frame>,
}

impl Call {
    fn new(code: &CodeMap, mut frame: Frame) -> Self {
        let placed = code.find(frame.site());
        frame.bias = placed.map_or(0, |placed| placed.bias);
        Self { frame, shadow: placed.map(|placed| placed.shadow.clone()), of_wave: None }
    }

    fn caller(&self, code: &CodeMap, wave: &mut dyn WaveState) -> Result<Option<Self>> {
        let frame = self.of_wave.as_ref().unwrap_or(&self.frame);
        let caller = match &self.shadow {
            Some(shadow) => shadow.code.caller(frame, wave)?,
            None => Some(frame.blind_caller(wave)?),
        };
        let caller = caller.map(|frame| Self::new(code, frame));
        Ok(if self.of_wave.is_some() {
            caller.map(|it| it.shared_with(self.frame.lane))
        } else {
            caller
        })
    }

    /// An active lane's call, as another lane has it that has taken part in it.
    fn shared_with(self, lane: Lane) -> Self {
        Self { frame: self.frame.for_lane(lane), of_wave: Some(self.frame), ..self }
    }

    /// The innermost call of an inactive lane, given that of an active one.
    fn of_waiting(&self, code: &CodeMap, lane: Lane, wave: &mut dyn WaveState) -> Option<Self> {
        let Shadow { code: own, tables, .. } =
            self.shadow().ok().filter(|it| it.tables.detail == Detail::Full)?;
        let is_statement = |address| tables.lines.is_statement(address);
        let WaitingPlace { returns, pc } =
            own.waiting_place(self.frame.bias, lane, wave, &is_statement)?;
        let mut call = Self::new(code, self.frame.clone());
        for _ in 0..returns {
            call = call.caller(code, wave).ok()??;
        }
        let mut call = call.shared_with(lane);
        call.frame = Frame { pc, is_innermost: true, later: Some(call.frame.site()), ..call.frame };
        Some(call)
    }

    pub fn shadow(&self) -> Result<&Shadow> {
        let unknown = || Error::Refused(format!("no code is known at {:#x}", self.frame.pc));
        self.shadow.as_deref().ok_or_else(unknown)
    }

    pub fn evaluator<'a>(&'a self, wave: &'a mut dyn WaveState) -> Result<Evaluator<'a>> {
        let (shadow, address) = (self.shadow()?, self.frame.address());
        let frame_base = shadow.tables.frame_base(address).filter(|_| {
            !self.frame.is_innermost
                || shadow.code.has_frame(address) && !shadow.is_in_prologue(address)
        });
        Ok(Evaluator { code: &*shadow.code, frame: &self.frame, frame_base, caller: None, wave })
    }

    /// That of a slot, if it holds here: gdb may keep the address of a value until the frame
    /// is somewhere else.
    pub fn formula(&self, index: usize) -> Result<&Formula> {
        let slot = self.shadow()?.tables.slots.get(index);
        let later = self.frame.later.map(|later| later.wrapping_sub(self.frame.bias));
        let has_lasted = |slot: &&Slot| {
            later.is_none_or(|later| slot.range.contains(&later))
                || slot.formula.ops.iter().all(|op| op.register().is_none())
        };
        slot.filter(|slot| slot.range.contains(&self.frame.address()))
            .filter(has_lasted)
            .map(|slot| &*slot.formula)
            .ok_or_else(|| Error::Refused("the variable is not here any more".into()))
    }
    /// The generic address of each variable in memory that has pointers, with their offsets in it.
    fn variables_with_pointers(&self, wave: &mut dyn WaveState) -> Result<Vec<(u64, &[u64])>> {
        let (tables, pc) = (&self.shadow()?.tables, self.frame.address());
        let (mut evaluator, mut found) = (self.evaluator(wave)?, Vec::new());
        for variable in tables.frame_pointers.iter().filter(|it| it.range.contains(&pc)) {
            found
                .push((evaluator.base()?.wrapping_add_signed(variable.start), &*variable.pointers));
        }
        for slot in tables.slots.iter().filter(|slot| slot.range.contains(&pc)) {
            if let Some(pointers) = &slot.formula.pointers
                && let Ok(Location::Memory(start)) = evaluator.locate(&slot.formula.ops)
            {
                found.push((start, &**pointers));
            }
        }
        Ok(found)
    }
}

impl Calls {
    pub fn new(lane: Lane) -> Self {
        Self { lane, found: Vec::new(), is_present: false, end: None }
    }

    /// Innermost first.
    pub fn all(&mut self, code: &CodeMap, wave: &mut dyn WaveState) -> &[Call] {
        self.get(code, wave, MAX_FRAMES);
        &self.found
    }

    /// Why the frames end before a kernel's, if they have been found to.
    pub fn end(&self) -> Result<()> {
        self.end.clone().unwrap_or(Ok(()))
    }

    /// A frame that is known to be this lane's.
    pub fn own(&mut self, code: &CodeMap, wave: &mut dyn WaveState, index: usize) -> Result<&Call> {
        self.get(code, wave, index);
        let call = self.found.get(index).filter(|_| self.is_present);
        call.ok_or_else(|| Error::Refused(format!("lane {} is not in this frame", self.lane)))
    }

    pub fn get(&mut self, code: &CodeMap, wave: &mut dyn WaveState, index: usize) -> Option<&Call> {
        while self.found.len() <= index && self.end.is_none() {
            match self.next(code, wave) {
                Ok(Some(call)) => self.found.push(call),
                Ok(None) => self.end = Some(Ok(())),
                Err(error) => self.end = Some(Err(error)),
            }
        }
        self.found.get(index)
    }

    /// The generic addresses in memory at which the variables of the lane's frames have pointers.
    pub fn pointer_places(&mut self, code: &CodeMap, wave: &mut dyn WaveState) -> FastSet<u64> {
        let mut places = FastSet::default();
        for index in 0.. {
            let Ok(call) = self.own(code, wave, index) else { break };
            for (start, pointers) in call.variables_with_pointers(wave).unwrap_or_default() {
                places.extend(pointers.iter().map(|offset| start.wrapping_add(*offset)));
            }
        }
        places
    }

    fn next(&mut self, code: &CodeMap, wave: &mut dyn WaveState) -> Result<Option<Call>> {
        if self.found.len() == MAX_FRAMES {
            return Err(Error::Unsupported(format!("more than {MAX_FRAMES} frames")));
        }
        if let Some(call) = self.found.last() {
            return call.caller(code, wave);
        }
        let pc = wave.pc()?;
        let own = match wave.lane_pc(self.lane).unwrap_or(None) {
            Some(own) if !wave.exec()?.contains(self.lane) => Some(own),
            own => own.and(Some(pc)),
        };
        let frame = match (code.find(own.unwrap_or(pc)), own) {
            (Some(placed), _) => placed.shadow.code.innermost(placed.bias, self.lane, wave)?,
            (None, Some(own)) => Some(Frame::innermost(own, 0, self.lane, wave.exec()?)),
            (None, None) => None,
        };
        if let Some(frame) = frame {
            self.is_present = true;
            return Ok(Some(Call::new(code, frame)));
        }
        let active = active_lanes(code, wave)?;
        let of_wave =
            Call::new(code, Frame::innermost(pc, 0, active.first().unwrap_or(self.lane), active));
        let own = active.first().and_then(|_| of_wave.of_waiting(code, self.lane, wave));
        self.is_present = own.is_some();
        Ok(own.or(Some(of_wave)))
    }
}
