//! Evaluates location expressions in a frame, and reads and writes what they lead to.

use gimli::DwOp;

use super::memory;
use crate::isa::expression::{Location, Op, Piece};
use crate::isa::{Code, Error, Frame, Result, WaveState};

/// An expression that has not ended after this many steps never will.
const MAX_STEPS: usize = 10_000;

pub struct Evaluator<'a> {
    pub code: &'a dyn Code,
    pub frame: &'a Frame,
    /// The expression for the base of the frame's function, if it has one here.
    pub frame_base: Option<&'a [Op]>,
    pub wave: &'a mut dyn WaveState,
}

/// A number is kept as the memory location that it would address.
#[derive(Default)]
struct Stack(Vec<Location>);

impl Stack {
    fn push(&mut self, number: u64) {
        self.0.push(Location::Memory(number));
    }

    fn pop_location(&mut self) -> Result<Location> {
        self.0.pop().ok_or_else(underflow)
    }

    fn pop(&mut self) -> Result<u64> {
        match self.pop_location()? {
            Location::Memory(number) => Ok(number),
            _ => Err(Error::Malformed("a DWARF expression computes with a location".into())),
        }
    }

    fn top(&mut self, count: usize) -> Result<&mut [Location]> {
        let start = self.0.len().checked_sub(count).ok_or_else(underflow)?;
        Ok(&mut self.0[start..])
    }
}

impl Evaluator<'_> {
    pub fn locate(&mut self, ops: &[Op]) -> Result<Location> {
        let (mut stack, mut pieces) = (Stack::default(), Vec::new());
        let mut next = 0;
        for _ in 0..MAX_STEPS {
            let Some(op) = ops.get(next) else {
                let whole = stack.0.pop().unwrap_or(Location::Undefined);
                return Ok(if pieces.is_empty() { whole } else { Location::Composite(pieces) });
            };
            next += 1;
            match *op {
                Op::Skip(target) => next = target,
                Op::Branch(target) => next = if stack.pop()? == 0 { next } else { target },
                Op::Piece { bits, offset } => {
                    let location = stack.0.pop().unwrap_or(Location::Undefined);
                    pieces.push(Piece { location, bits, offset });
                }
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
                let size = capacity(&location).min(8);
                self.number(&location, size)?.wrapping_add_signed(offset)
            }
            Op::InSpace(space) => memory::generic(self.wave, space, stack.pop()?)?,
            Op::Deref(size) => self.number(&stack.pop_location()?, size.min(8).into())?,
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
            Op::StackValue => Location::Bytes(stack.pop()?.to_le_bytes().into()),
            Op::Implicit(bytes) => Location::Bytes(bytes.to_vec()),
            Op::Mirror => {
                let copy = stack.pop_location()?;
                Location::Mirrored(Box::new([stack.pop_location()?, copy]))
            }
            Op::Pick(index) => stack.top(usize::from(*index) + 1)?[0].clone(),
            Op::Drop => return stack.pop_location().map(drop),
            Op::Swap => return stack.top(2).map(|top| top.swap(0, 1)),
            Op::Rotate => return stack.top(3).map(|top| top.rotate_right(1)),
            _ => return Err(Error::Unsupported(format!("cannot evaluate {op:?}"))),
        };
        stack.0.push(pushed);
        Ok(())
    }

    fn number(&mut self, location: &Location, size: u64) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read(location, 0, &mut bytes[..size as usize])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// The first `size` bytes of a location. Bytes of which the compiler says nothing are zero:
    /// the shadow tells gdb that they are optimized out.
    pub fn value(&mut self, location: &Location, size: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size as usize];
        self.read(location, 0, &mut bytes)?;
        Ok(bytes)
    }

    fn read(&mut self, location: &Location, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = bounds(location, offset, buffer.len())?;
        match location {
            Location::Undefined => return Err(optimized_out()),
            Location::Memory(address) => {
                let (space, at) = memory::resolve(self.wave, address.wrapping_add(offset))?;
                self.wave.read(space, self.frame.lane, at, buffer)?;
            }
            Location::Register(register) => {
                buffer
                    .copy_from_slice(&self.frame.read(*register, self.wave)?.to_le_bytes()[range]);
            }
            Location::Mirrored(both) => self.read(&both[0], offset, buffer)?,
            Location::Bytes(bytes) => buffer.copy_from_slice(&bytes[range]),
            Location::Composite(pieces) => {
                buffer.fill(0);
                for (piece, part) in parts(pieces, offset, buffer.len()) {
                    if piece.location != Location::Undefined {
                        self.read_bits(&piece.location, part, buffer)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn read_bits(&mut self, location: &Location, part: Part, buffer: &mut [u8]) -> Result<()> {
        let skipped = part.in_piece % 8;
        let mut source = vec![0; (skipped + part.bits).div_ceil(8) as usize];
        self.read(location, part.in_piece / 8, &mut source)?;
        for (from, to) in (skipped..).zip(part.in_buffer..part.in_buffer + part.bits) {
            buffer[to as usize / 8] |= (source[from as usize / 8] >> (from % 8) & 1) << (to % 8);
        }
        Ok(())
    }

    /// Writes all of `data` or, if some of it has no place, none.
    pub fn write(&mut self, location: &Location, offset: u64, data: &[u8]) -> Result<()> {
        let unwritable = || Error::Refused("the optimizer keeps this value nowhere".into());
        let range = bounds(location, offset, data.len())?;
        match location {
            Location::Undefined | Location::Bytes(_) => Err(unwritable()),
            Location::Memory(address) => {
                let (space, at) = memory::resolve(self.wave, address.wrapping_add(offset))?;
                self.wave.write(space, self.frame.lane, at, data)
            }
            Location::Register(register) => {
                let mut bytes = self.frame.read(*register, self.wave)?.to_le_bytes();
                bytes[range].copy_from_slice(data);
                self.frame.write(*register, u32::from_le_bytes(bytes), self.wave)
            }
            Location::Mirrored(both) => {
                let [old, copy] = both.each_ref().map(|location| {
                    let mut bytes = vec![0; data.len()];
                    self.read(location, offset, &mut bytes).map(|()| bytes)
                });
                self.write(&both[0], offset, data)?;
                if old.is_ok() && old == copy { self.write(&both[1], offset, data) } else { Ok(()) }
            }
            Location::Composite(pieces) => {
                let parts: Vec<_> = parts(pieces, offset, data.len()).collect();
                let is_writable = |(piece, part): &(&Piece, Part)| {
                    !matches!(
                        piece.location,
                        Location::Undefined | Location::Bytes(_) | Location::Composite(_)
                    ) && (part.in_piece | part.in_buffer | part.bits) % 8 == 0
                };
                let covered: u64 = parts.iter().map(|(_, part)| part.bits).sum();
                if covered != 8 * data.len() as u64 || !parts.iter().all(is_writable) {
                    return Err(unwritable());
                }
                parts.into_iter().try_for_each(|(piece, part)| {
                    let data = &data[part.in_buffer as usize / 8..][..part.bits as usize / 8];
                    self.write(&piece.location, part.in_piece / 8, data)
                })
            }
        }
    }
}

/// Where a piece and a buffer overlap, in bits.
#[derive(Clone, Copy)]
struct Part {
    in_piece: u64,
    in_buffer: u64,
    bits: u64,
}

fn parts(pieces: &[Piece], offset: u64, length: usize) -> impl Iterator<Item = (&Piece, Part)> {
    let wanted = 8 * offset..8 * (offset + length as u64);
    let mut next = 0u64;
    pieces.iter().filter_map(move |piece| {
        let start = next;
        next = next.saturating_add(piece.bits);
        let (from, to) = (start.max(wanted.start), next.min(wanted.end));
        (from < to).then(|| {
            let in_piece = piece.offset.saturating_add(from - start);
            (piece, Part { in_piece, in_buffer: from - wanted.start, bits: to - from })
        })
    })
}

/// How many bytes can be read from a location.
fn capacity(location: &Location) -> u64 {
    match location {
        Location::Register(_) => 4,
        Location::Bytes(bytes) => bytes.len() as u64,
        _ => u64::MAX / 8,
    }
}

fn bounds(location: &Location, offset: u64, length: usize) -> Result<std::ops::Range<usize>> {
    let end = offset.checked_add(length as u64).filter(|end| *end <= capacity(location));
    Ok(offset as usize..end.ok_or_else(optimized_out)? as usize)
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

fn optimized_out() -> Error {
    Error::Refused("the value is optimized out".into())
}
