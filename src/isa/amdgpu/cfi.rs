//! Finds a frame's caller from the call frame information that AMD's compiler emits.
//!
//! It holds only in a function's body. A prologue moves the frame pointer some instructions before
//! the rules say so. Of an epilogue they tell only that the CFA goes back to the stack pointer, and
//! they let that stand for whatever code follows. So those places are recognized and refused.

use std::ops::Range;

use super::convention::{Convention, RETURN_ADDRESS, STACK_POINTER};
use super::decode::scalar;
use super::{heterogeneous, numbering};
use crate::isa::cfi::{Cfa, Row, Rule};
use crate::isa::expression::{Location, Op};
use crate::isa::{
    Code, Error, Evaluator, Frame, Home, Lane, LaneMask, Register, Registers, Result, Saved,
    Storage, WaveState, expression_parser,
};

/// An epilogue has no more bytes of code than this after it has moved the CFA back.
const EPILOGUE_TAIL: u64 = 32;
/// The scalar registers that do not survive a call, `vcc` and `exec` among them.
const SPECIAL: Range<u16> = scalar::VCC..scalar::COUNT;

/// A row, ready to be evaluated.
pub struct Rules {
    cfa: Vec<Op>,
    /// Whether the CFA is the stack pointer. A frame pointer may have been aligned since the call.
    is_by_stack_pointer: bool,
    /// Whether the frame may have been given up, unless a call is under way.
    pub may_be_leaving: bool,
    is_in_prologue: bool,
    lost: Registers,
    /// The rules for saved registers by DWARF number, each with the CFA as its operand. The rule
    /// for `exec` is first.
    saved: Vec<(u64, Vec<Op>)>,
}

impl Rules {
    /// The rules of a row, or `None` for an empty row, which is all that upstream clang emits.
    pub fn new(code: &dyn Code, row: Row<'_>) -> Result<Option<Self>> {
        let parse = |bytes| expression_parser::parse(code, None, bytes).map(heterogeneous::literal);
        let ops = |cfa| match cfa {
            Cfa::Expression(bytes) => parse(bytes),
            Cfa::Register { number, offset, space } => Ok(vec![
                Op::RegisterValue(number, offset),
                Op::Constant(space),
                Op::InNumberedSpace,
            ]),
        };
        let uses_stack_pointer = |ops: &[Op]| {
            let register = match ops.first() {
                Some(Op::Lanes(number) | Op::RegisterValue(number, _)) => Some(*number),
                _ => None,
            };
            register.map(numbering::register) == Some(Ok(Register::Scalar(STACK_POINTER)))
        };
        let Some(mut cfa) = row.cfa.map(ops).transpose()? else { return Ok(None) };
        let mut may_be_leaving = false;
        if let Some((former, distance)) = row.former_cfa.filter(|_| uses_stack_pointer(&cfa)) {
            cfa = ops(former)?;
            may_be_leaving = distance < EPILOGUE_TAIL;
        }
        let (mut lost, mut saved) = (Registers::NONE, Vec::new());
        for (number, rule) in row.registers {
            match rule {
                Rule::Unchanged => {}
                Rule::Lost | Rule::Value(_) => {
                    if let Ok(one) = numbering::register(number) {
                        lost.set(one, true);
                    }
                }
                Rule::In(other) => saved.push((number, vec![Op::Lanes(other)])),
                Rule::Saved(at) => saved.push((number, vec![Op::Constant(at as u64), Op::Offset])),
                Rule::Expression(bytes) => saved.push((number, parse(bytes)?)),
            }
        }
        saved.sort_by_key(|(number, _)| !is_exec(*number));
        let is_by_stack_pointer = uses_stack_pointer(&cfa);
        Ok(Some(Self {
            cfa,
            is_by_stack_pointer,
            may_be_leaving,
            is_in_prologue: row.is_in_prologue,
            lost,
            saved,
        }))
    }
}

pub fn caller(
    code: &dyn Code,
    convention: Convention,
    rules: &Rules,
    frame: &Frame,
    wave: &mut dyn WaveState,
) -> Result<Frame> {
    if frame.is_innermost && (rules.is_in_prologue || rules.may_be_leaving) {
        return Err(unsettled(frame));
    }
    let caller = Frame { is_innermost: false, ..frame.clone() };
    let mut unwinder = Unwinder {
        code,
        convention,
        frame,
        wave,
        cfa: Location::Undefined,
        caller,
        callers: None,
        spills: Vec::new(),
        holders: Vec::new(),
    };
    // A function that keeps nothing on the stack can be unwound without it.
    unwinder.cfa = unwinder.evaluator().locate(&rules.cfa).unwrap_or(Location::Undefined);
    unwinder.run(rules)?;
    Ok(unwinder.caller)
}

struct Unwinder<'a> {
    code: &'a dyn Code,
    convention: Convention,
    frame: &'a Frame,
    wave: &'a mut dyn WaveState,
    cfa: Location,
    caller: Frame,
    /// The lanes that made the call, if the function has noted them.
    callers: Option<LaneMask>,
    /// The vector registers that are saved regardless of the mask, and where.
    spills: Vec<(Register, Storage)>,
    /// The lanes of vector registers that are said to hold the caller's scalars.
    holders: Vec<(Register, Lane)>,
}

impl Unwinder<'_> {
    fn run(&mut self, rules: &Rules) -> Result<()> {
        self.caller.lose(rules.lost);
        self.set_mask(self.frame.active);
        let mut pc = None;
        for (number, ops) in &rules.saved {
            let cfa = Some(self.cfa.clone());
            let location = self.evaluator().locate_from(cfa, ops).unwrap_or(Location::Undefined);
            match numbering::register(*number) {
                _ if *number == numbering::PC => pc = self.read(&location, 2),
                _ if is_exec(*number) => self.entry_mask(&location)?,
                Ok(register) if register.is_per_lane() => {
                    let saved = self.vector(register, &location);
                    self.caller.set_saved(register, saved);
                }
                Ok(register) => {
                    let saved = self.scalar(&location, 0);
                    self.caller.set_saved(register, saved);
                }
                Err(_) => {}
            }
        }
        if self.frame.is_innermost && self.has_reloaded() {
            return Err(unsettled(self.frame));
        }
        let unknown = || Error::Refused(format!("the caller of {:#x} is not known", self.frame.pc));
        self.caller.pc = pc.ok_or_else(unknown)?;
        let links = [RETURN_ADDRESS, RETURN_ADDRESS + 1];
        self.caller.lose(SPECIAL.chain(links).map(Register::Scalar).collect());
        let pointer = Register::Scalar(STACK_POINTER);
        self.caller
            .set_saved(pointer, self.frame.saved(pointer).filter(|_| rules.is_by_stack_pointer));
        Ok(())
    }

    fn evaluator(&mut self) -> Evaluator<'_> {
        let (code, frame, caller) = (self.code, self.frame, Some(&self.caller));
        Evaluator { code, frame, frame_base: None, caller, wave: self.wave }
    }

    /// Rules for vector registers ask for the mask at the call.
    fn set_mask(&mut self, mask: LaneMask) {
        let halves = numbering::pair(numbering::EXEC_64).into_iter().flatten();
        for (half, value) in halves.zip([mask.0 as u32, (mask.0 >> 32) as u32]) {
            self.caller.set_saved(Register::Scalar(half), Some(Saved::at(Storage::Known(value))));
        }
    }

    fn entry_mask(&mut self, location: &Location) -> Result<()> {
        let words = u64::from(self.wave.info().width) / 32;
        self.callers = self.read(location, words).map(LaneMask);
        let callers = self.callers.unwrap_or(self.frame.active);
        self.set_mask(callers);
        // Only by decoding could one tell where the function keeps the true mask meanwhile.
        let borrowed = || Error::Refused("the function has switched on idle lanes; step on".into());
        (self.frame.active.0 & !callers.0 == 0).then_some(()).ok_or_else(borrowed)
    }

    fn read(&mut self, location: &Location, words: u64) -> Option<u64> {
        (0..words).try_fold(0, |value, word| {
            let saved = self.scalar(location, word)?;
            Some(value | u64::from(self.frame.read_saved(saved, self.wave).ok()?) << (32 * word))
        })
    }

    fn home(&mut self, location: &Location, word: u64) -> Option<Home> {
        self.evaluator().word_at(location, 4 * word).filter(|(_, byte)| *byte == 0).map(|one| one.0)
    }

    fn scalar(&mut self, location: &Location, word: u64) -> Option<Saved> {
        let home = self.home(location, word)?;
        match (home.storage, home.lane) {
            (Storage::Register(register), Some(lane)) => self.holders.push((register, lane)),
            // It goes to the stack by way of a vector register, and so only in the active lanes.
            (Storage::Private(_), Some(lane)) => {
                self.callers.unwrap_or(self.frame.active).contains(lane).then_some(())?;
            }
            _ => {}
        }
        self.frame.follow(home)
    }

    fn vector(&mut self, register: Register, location: &Location) -> Option<Saved> {
        let (mut copy, mut is_partial) = (None, false);
        for lane in (0..self.wave.info().width).map(Lane) {
            let home = self.home(location, lane.0.into()).filter(|home| home.lane == Some(lane))?;
            if home.storage == Storage::Register(register) {
                is_partial = true;
            } else if *copy.get_or_insert(home.storage) != home.storage {
                return None;
            }
        }
        let Some(storage) = copy else { return self.frame.saved(register) };
        let saved = self.frame.follow(Home { storage, lane: None })?;
        if is_partial {
            return Some(saved.partly(self.frame.saved(register)?, self.callers));
        }
        self.spills.push((register, storage));
        // Of a register that it may overwrite, a function saves only the lanes that are not its
        // own, though the rule speaks of all.
        self.convention.is_callee_saved(register).then_some(saved)
    }

    /// Whether an epilogue has put the caller's contents back into a register that held scalars.
    fn has_reloaded(&mut self) -> bool {
        let all = LaneMask(u64::MAX >> (64 - self.wave.info().width.clamp(1, 64)));
        self.spills.iter().any(|&(register, copy)| {
            let is_whole = self.convention.is_callee_saved(register);
            let saved = if is_whole { all } else { LaneMask(all.0 & !self.frame.active.0) };
            let is_back = |lane| {
                let mut read = |storage| Home { storage, lane: None }.read(lane, self.wave).ok();
                read(Storage::Register(register)) == read(copy)
            };
            self.holders.iter().any(|(holder, lane)| *holder == register && saved.contains(*lane))
                && saved.iter().all(is_back)
        })
    }
}

fn is_exec(number: u64) -> bool {
    [numbering::EXEC_32, numbering::EXEC_64].contains(&number)
}

fn unsettled(frame: &Frame) -> Error {
    Error::Refused(format!("at {:#x} a frame is being set up or taken down; step on", frame.pc))
}
