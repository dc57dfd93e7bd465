//! Evaluates location expressions in a frame.

mod access;

use gimli::DwOp;

use super::expression::{Location, Op, Piece};
use crate::isa::{Code, Error, Frame, Result, WaveState, memory};

/// An expression that has not ended after this many steps never will.
const MAX_STEPS: usize = 10_000;
/// Bounds the parts of all the locations that one expression builds, and so how deeply they nest.
const MAX_PARTS: u64 = 1 << 11;

pub struct Evaluator<'a> {
    pub code: &'a dyn Code,
    pub frame: &'a Frame,
    /// The expression for the base of the frame's function, if it has one here.
    pub frame_base: Option<&'a [Op]>,
    /// While the frame is being unwound, what is known of its caller so far.
    pub caller: Option<&'a Frame>,
    pub wave: &'a mut dyn WaveState,
}

#[derive(Default)]
struct Stack {
    /// A number is kept as the memory location that it would address.
    locations: Vec<Location>,
    /// The composites that can still grow, each with the count of the locations below it.
    open: Vec<(usize, Vec<Piece>)>,
    parts: u64,
}

impl Stack {
    fn push(&mut self, number: u64) {
        self.locations.push(Location::Memory(number));
    }

    fn pop_location(&mut self) -> Result<Location> {
        self.top(1)?;
        self.locations.pop().ok_or_else(underflow)
    }

    fn pop(&mut self) -> Result<u64> {
        match self.pop_location()? {
            Location::Memory(number) => Ok(number),
            _ => Err(Error::Malformed("a DWARF expression computes with a location".into())),
        }
    }

    fn top(&mut self, count: usize) -> Result<&mut [Location]> {
        let floor = self.open.last().map_or(0, |(below, _)| *below);
        let start = self.locations.len().checked_sub(count).filter(|start| *start >= floor);
        Ok(&mut self.locations[start.ok_or_else(underflow)?..])
    }

    fn add_piece(&mut self, bits: u64, offset: u64) -> Result<()> {
        self.spend(1)?;
        let piece =
            Piece { location: self.pop_location().unwrap_or(Location::Undefined), bits, offset };
        match self.open.last_mut() {
            Some((below, pieces)) if *below == self.locations.len() => pieces.push(piece),
            _ => self.open.push((self.locations.len(), vec![piece])),
        }
        Ok(())
    }

    fn close(&mut self) {
        let closed = self.open.pop_if(|(below, _)| *below == self.locations.len());
        self.locations.extend(closed.map(|(_, pieces)| Location::Composite(pieces)));
    }

    fn copy(&mut self, location: &Location) -> Result<Location> {
        self.spend(parts(location))?;
        Ok(location.clone())
    }

    /// A composite whose elements are each cut from the location and offset given for its index.
    fn vector<'l>(
        &mut self,
        bits: u64,
        count: u64,
        element: impl Fn(u64) -> (&'l Location, u64),
    ) -> Result<Location> {
        let piece = |(location, offset)| {
            self.spend(1)?;
            Ok(Piece { location: self.copy(location)?, bits, offset })
        };
        (0..count).map(element).map(piece).collect::<Result<_>>().map(Location::Composite)
    }

    fn spend(&mut self, parts: u64) -> Result<()> {
        self.parts += parts;
        let too_big = || Error::Unsupported("a DWARF location has too many parts".into());
        (self.parts <= MAX_PARTS).then_some(()).ok_or_else(too_big)
    }
}

fn parts(location: &Location) -> u64 {
    match location {
        Location::Composite(pieces) => pieces.iter().map(|piece| 1 + parts(&piece.location)).sum(),
        Location::Mirrored(both) => both.iter().map(|one| 1 + parts(one)).sum(),
        _ => 0,
    }
}

impl Evaluator<'_> {
    pub fn locate(&mut self, ops: &[Op]) -> Result<Location> {
        self.locate_from(None, ops)
    }

    /// Evaluates an expression, with a location on the stack to begin with.
    pub fn locate_from(&mut self, first: Option<Location>, ops: &[Op]) -> Result<Location> {
        let mut stack = Stack { locations: Vec::from_iter(first), ..Stack::default() };
        let mut next = 0;
        for _ in 0..MAX_STEPS {
            let Some(op) = ops.get(next) else {
                stack.close();
                return Ok(stack.locations.pop().unwrap_or(Location::Undefined));
            };
            next += 1;
            match *op {
                Op::Skip(target) => next = target,
                Op::Branch(target) => next = if stack.pop()? == 0 { next } else { target },
                Op::Piece { bits, offset } => stack.add_piece(bits, offset)?,
                Op::PieceEnd => stack.close(),
                Op::Nothing => {}
                _ => self.step(op, &mut stack)?,
            }
        }
        Err(Error::Malformed("a DWARF expression does not end".into()))
    }

    /// The generic address of the frame's base.
    pub fn base(&mut self) -> Result<u64> {
        // It is taken away meanwhile, so that a base cannot be defined by itself.
        let ops = self.frame_base.take();
        let location = ops.map(|ops| self.locate(ops));
        self.frame_base = ops;
        match location.transpose()? {
            Some(Location::Memory(address)) => Ok(address),
            _ => Err(Error::Refused("the function has no frame here".into())),
        }
    }

    fn step(&mut self, op: &Op, stack: &mut Stack) -> Result<()> {
        let number = match *op {
            Op::Constant(value) => value,
            Op::Address(address) => address.wrapping_add(self.frame.bias),
            Op::Lane => self.frame.lane.0.into(),
            Op::FrameBase(offset) => self.base()?.wrapping_add_signed(offset),
            Op::RegisterValue(number, offset) => {
                let location = self.code.locate(number, self.frame, self.wave)?;
                let size = self.capacity(&location).min(8);
                self.number(&location, size)?.wrapping_add_signed(offset)
            }
            Op::InSpace(space) => memory::generic(self.wave, space, stack.pop()?)?,
            Op::Deref(size) => self.number(&stack.pop_location()?, size.min(8).into())?,
            Op::Contents => {
                let location = stack.pop_location()?;
                self.number(&location, self.capacity(&location).min(8))?
            }
            Op::Unary(op) => unary(op, stack.pop()?)?,
            Op::Binary(op) => {
                let right = stack.pop()?;
                binary(op, stack.pop()?, right)?
            }
            Op::Convert { bits, signed } => {
                let spare = 64 - bits.clamp(1, 64);
                let high = stack.pop()? << spare;
                if signed { (high as i64 >> spare) as u64 } else { high >> spare }
            }
            _ => return self.arrange(op, stack),
        };
        stack.push(number);
        Ok(())
    }

    /// Does the operations whose result need not be a number.
    fn arrange(&mut self, op: &Op, stack: &mut Stack) -> Result<()> {
        let pushed = match op {
            Op::Register(number) => self.code.locate(*number, self.frame, self.wave)?,
            Op::Lanes(number) => self.whole_register(*number)?,
            Op::RegisterPart => {
                let (bits, offset) = (stack.pop()?, stack.pop()?);
                self.register_part(stack.pop()?, offset, bits)?
            }
            Op::EntryRegister(number) => self.entry_register(*number)?,
            Op::InNumberedSpace => {
                let space = stack.pop()?;
                self.code.in_space(space, stack.pop()?, self.wave)?
            }
            Op::Offset | Op::BitOffset => {
                let unit = if *op == Op::Offset { 8 } else { 1 };
                let bits = i128::from(stack.pop()? as i64) * unit;
                stack.spend(1)?;
                self.moved(stack.pop_location()?, bits)?
            }
            Op::Undefined => Location::Undefined,
            &Op::Extend { bits, count } => {
                let element = stack.pop_location()?;
                stack.vector(bits, count, |_| (&element, 0))?
            }
            &Op::Select { bits, count: count @ ..=64 } => {
                let (mask, one, zero) =
                    (stack.pop()?, stack.pop_location()?, stack.pop_location()?);
                let source = |index| if mask >> index & 1 == 1u64 { &one } else { &zero };
                stack.vector(bits, count, |index| (source(index), index.saturating_mul(bits)))?
            }
            Op::StackValue => Location::Bytes(stack.pop()?.to_le_bytes().into()),
            Op::Implicit(bytes) => Location::Bytes(bytes.to_vec()),
            Op::Mirror => {
                let copy = stack.pop_location()?;
                Location::Mirrored(Box::new([stack.pop_location()?, copy]))
            }
            Op::Pick(index) => {
                let picked = stack.top(usize::from(*index) + 1)?[0].clone();
                stack.spend(parts(&picked))?;
                picked
            }
            Op::Drop => return stack.pop_location().map(drop),
            Op::Swap => return stack.top(2).map(|top| top.swap(0, 1)),
            Op::Rotate => return stack.top(3).map(|top| top.rotate_right(1)),
            _ => return Err(Error::Unsupported(format!("cannot evaluate {op:?}"))),
        };
        stack.locations.push(pushed);
        Ok(())
    }

    fn whole_register(&mut self, number: u64) -> Result<Location> {
        Ok(match self.code.locate(number, self.frame, self.wave)? {
            Location::Register(register) if register.is_per_lane() => Location::Lanes(register),
            location => location,
        })
    }

    fn register_part(&mut self, number: u64, offset: u64, bits: u64) -> Result<Location> {
        let location = self.code.locate(number, self.frame, self.wave)?;
        let fits = offset.saturating_add(bits) <= 8 * self.capacity(&location);
        if !fits || !(8..=64).contains(&bits) || !bits.is_multiple_of(8) {
            return Err(Error::Malformed(format!("a register has no {bits} bits at {offset}")));
        }
        Ok(Location::Composite(vec![Piece { location, bits, offset }]))
    }

    fn entry_register(&mut self, number: u64) -> Result<Location> {
        let unwound = match self.caller {
            Some(_) => None,
            None => self.code.caller(self.frame, self.wave)?,
        };
        let Some(frame) = self.caller.or(unwound.as_ref()) else { return Ok(Location::Undefined) };
        let mut caller =
            Evaluator { code: self.code, frame, frame_base: None, caller: None, wave: self.wave };
        let location = caller.whole_register(number)?;
        let mut bytes = vec![0; caller.capacity(&location) as usize];
        caller.read(&location, 0, &mut bytes)?;
        Ok(Location::Bytes(bytes))
    }

    fn moved(&self, location: Location, bits: i128) -> Result<Location> {
        let bytes = (bits % 8 == 0).then_some((bits / 8) as u64);
        Ok(match (location, bytes) {
            (Location::Undefined, _) => Location::Undefined,
            (Location::Memory(at), Some(bytes)) => Location::Memory(at.wrapping_add(bytes)),
            (Location::Interleaved(at), Some(bytes)) => {
                Location::Interleaved(at.wrapping_add(bytes))
            }
            (location, _) => {
                let size = 8 * self.capacity(&location);
                let outside = || Error::Malformed("a DWARF offset leaves its location".into());
                let offset = u64::try_from(bits).ok().filter(|bits| *bits < size);
                let offset = offset.ok_or_else(outside)?;
                Location::Composite(vec![Piece { location, bits: size - offset, offset }])
            }
        })
    }
}

fn unary(op: DwOp, value: u64) -> Result<u64> {
    match op {
        gimli::DW_OP_abs => Ok((value as i64).unsigned_abs()),
        gimli::DW_OP_neg => Ok(value.wrapping_neg()),
        gimli::DW_OP_not => Ok(!value),
        _ => Err(Error::Unsupported(format!("cannot evaluate {op}"))),
    }
}

fn binary(op: DwOp, left: u64, right: u64) -> Result<u64> {
    let (signed_left, signed_right) = (left as i64, right as i64);
    let shift = right.min(64) as u32;
    let result = match op {
        gimli::DW_OP_and => Some(left & right),
        gimli::DW_OP_or => Some(left | right),
        gimli::DW_OP_xor => Some(left ^ right),
        gimli::DW_OP_plus => Some(left.wrapping_add(right)),
        gimli::DW_OP_minus => Some(left.wrapping_sub(right)),
        gimli::DW_OP_mul => Some(left.wrapping_mul(right)),
        gimli::DW_OP_div => signed_left.checked_div(signed_right).map(|quotient| quotient as u64),
        gimli::DW_OP_mod => left.checked_rem(right),
        gimli::DW_OP_shl => Some(left.unbounded_shl(shift)),
        gimli::DW_OP_shr => Some(left.unbounded_shr(shift)),
        gimli::DW_OP_shra => Some(signed_left.unbounded_shr(shift) as u64),
        gimli::DW_OP_eq => Some((left == right).into()),
        gimli::DW_OP_ne => Some((left != right).into()),
        gimli::DW_OP_lt => Some((signed_left < signed_right).into()),
        gimli::DW_OP_le => Some((signed_left <= signed_right).into()),
        gimli::DW_OP_gt => Some((signed_left > signed_right).into()),
        gimli::DW_OP_ge => Some((signed_left >= signed_right).into()),
        _ => None,
    };
    result.ok_or_else(|| Error::Refused(format!("{op} has no result for {left} and {right}")))
}

fn underflow() -> Error {
    Error::Malformed("a DWARF expression pops an empty stack".into())
}
