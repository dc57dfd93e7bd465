//! An expression whose names and types have been resolved, and its evaluation in a lane.

use gimli::{EvaluationResult, Location, Piece};

use super::number::{Number, Value, extend};
use super::operator::Operator;
use super::symbols::Reader;
use crate::bytes::little_endian;

/// A location has no loops, unless it is damaged.
const MAX_OPERATIONS: u32 = 1000;

/// One frame of a lane, in its disguise as x86-64.
pub trait Context {
    /// The register with this DWARF number.
    fn register(&mut self, number: u16) -> Option<u64>;

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()>;
}

/// What becomes of a result that is too small for all its digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    /// The evaluation fails, since gdb's result may be another.
    AsGdb,
}

#[derive(Clone, Debug)]
pub(super) enum Place {
    Variable {
        location: gimli::Expression<Reader>,
        encoding: gimli::Encoding,
        bias: u64,
    },
    At(Box<Node>),
    /// So many bytes further on.
    Within(Box<Place>, Box<Node>),
}

#[derive(Clone, Debug)]
pub(super) enum Node {
    Constant(Value),
    Load(Place, Number),
    BitField { place: Place, start: u32, size: u32, is_signed: bool },
    Address(Place),
    Convert(Number, Box<Node>),
    Binary(Operator, Number, Box<[Node; 2]>),
    Choice(Box<[Node; 3]>),
    IsNan(Box<Node>),
    IsInfinite(Box<Node>),
}

/// Where a value is in one lane.
enum Found {
    Memory(u64),
    /// At an offset in a variable that is not in one piece of memory.
    Pieces(Vec<Piece<Reader>>, u64),
}

pub(super) struct Evaluation<'a> {
    pub context: &'a mut dyn Context,
    pub rounding: Rounding,
}

impl Evaluation<'_> {
    /// `None` if something cannot be read or computed.
    pub fn value(&mut self, node: &Node) -> Option<Value> {
        Some(match node {
            Node::Constant(value) => *value,
            Node::Load(place, number) => number.decode(self.load(place, number.size())?),
            Node::BitField { place, start, size, is_signed } => extend(
                self.load(place, (start + size).div_ceil(8) as usize)? >> start,
                *size,
                *is_signed,
            ),
            Node::Address(place) => Value::Integer(self.address(place)?.into()),
            Node::Convert(number, inner) => {
                let value = number.convert(self.value(inner)?)?;
                self.rounded(*number, value)?
            }
            Node::Binary(operator, number, operands) => {
                let (left, right) = (self.value(&operands[0])?, self.value(&operands[1])?);
                self.rounded(*number, number.combine(*operator, left, right)?)?
            }
            Node::Choice(parts) => {
                let holds = self.value(&parts[0])?.is_true();
                self.value(&parts[if holds { 1 } else { 2 }])?
            }
            Node::IsNan(inner) => self.value(inner)?.real().is_nan().into(),
            Node::IsInfinite(inner) => self.value(inner)?.real().is_infinite().into(),
        })
    }

    fn rounded(&self, number: Number, value: Value) -> Option<Value> {
        (self.rounding == Rounding::Nearest || !number.is_subnormal(value)).then_some(value)
    }

    pub fn address(&mut self, place: &Place) -> Option<u64> {
        if let Found::Memory(address) = self.find(place)? { Some(address) } else { None }
    }

    fn find(&mut self, place: &Place) -> Option<Found> {
        match place {
            Place::Variable { location, encoding, bias } => {
                let pieces = self.pieces(location.clone().evaluation(*encoding), *bias)?;
                Some(match pieces[..] {
                    [
                        Piece {
                            location: Location::Address { address }, size_in_bits: None, ..
                        },
                    ] => Found::Memory(address),
                    _ => Found::Pieces(pieces, 0),
                })
            }
            Place::At(pointer) => self.value(pointer)?.bits().map(Found::Memory),
            Place::Within(outer, offset) => {
                Some(match (self.find(outer)?, self.value(offset)?.bits()?) {
                    (Found::Memory(address), offset) => Found::Memory(address.wrapping_add(offset)),
                    (Found::Pieces(pieces, start), offset) => {
                        Found::Pieces(pieces, start.wrapping_add(offset))
                    }
                })
            }
        }
    }

    fn pieces(
        &mut self,
        mut location: gimli::Evaluation<Reader>,
        bias: u64,
    ) -> Option<Vec<Piece<Reader>>> {
        location.set_max_iterations(MAX_OPERATIONS);
        let mut state = location.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return Some(location.result()),
                EvaluationResult::RequiresMemory { address, size, .. } => location
                    .resume_with_memory(gimli::Value::Generic(self.read(address, size.into())?)),
                EvaluationResult::RequiresRegister { register, .. } => location
                    .resume_with_register(gimli::Value::Generic(
                        self.context.register(register.0)?,
                    )),
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    location.resume_with_relocated_address(address.wrapping_add(bias))
                }
                _ => return None,
            };
        }
    }

    fn read(&mut self, address: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        self.context.read(address, bytes.get_mut(..size)?).map(|()| u64::from_le_bytes(bytes))
    }

    fn load(&mut self, place: &Place, size: usize) -> Option<u64> {
        let (pieces, mut offset) = match self.find(place)? {
            Found::Memory(address) => return self.read(address, size),
            Found::Pieces(pieces, offset) => (pieces, offset),
        };
        for piece in pieces {
            let length = piece.size_in_bits.map_or(u64::MAX, |bits| bits / 8);
            if offset >= length {
                offset -= length;
                continue;
            }
            let within =
                |bytes: &[u8]| Some(little_endian(bytes.get(offset as usize..)?.get(..size)?));
            return match piece.location {
                _ if length - offset < size as u64 => None,
                Location::Address { address } => self.read(address.wrapping_add(offset), size),
                Location::Value { value } => within(&value.to_u64(u64::MAX).ok()?.to_le_bytes()),
                Location::Bytes { value } => within(value.bytes()),
                _ => None,
            };
        }
        None
    }
}
