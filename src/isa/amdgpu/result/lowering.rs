//! Redoes the type that clang gives a struct in LLVM, and that type's split into registers.
//!
//! Padding that LLVM would not insert by itself is an array of bytes there, with a register for
//! each. Where clang needs such padding depends on facts that DWARF lacks, so there may be several
//! layouts.

use std::ops::Range;

use crate::isa::shape::{self, Field, Form, ResultPart, Shape};

/// The most open questions with which a layout is tried.
const MAX_QUESTIONS: usize = 6;

/// What one register holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Slot {
    Data(Range<u64>),
    /// A byte between the result's own members, which the optimizer drops if it can.
    OuterPadding,
    InnerPadding,
}

pub fn parts(slots: &[Slot]) -> impl Iterator<Item = ResultPart> {
    slots.iter().zip(0..).filter_map(|(slot, register)| match slot {
        Slot::Data(bytes) => Some(ResultPart { bytes: bytes.clone(), register }),
        _ => None,
    })
}

/// Each way in which a type may lie in registers, or `None` if there may be others.
pub fn layouts(shape: &Shape) -> Option<Vec<Vec<Slot>>> {
    let mut lowering = Lowering { questions: Vec::new(), answers: 0 };
    let mut layouts = Vec::new();
    while lowering.answers < 1 << lowering.questions.len() {
        match lowering.lower(shape, 0, false) {
            Ok(lowered) => layouts.push(lowered.slots),
            Err(Failure::Contradiction) => {}
            Err(Failure::Unknown) => return None,
        }
        lowering.answers += 1;
    }
    Some(layouts)
}

enum Failure {
    /// The answers do not fit the offsets.
    Contradiction,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Question {
    /// Whether this struct is no plain old data, which a default initializer is enough for.
    ReusesPadding(*const Shape),
    /// Whether an empty member counts as a byte, as it does up to clang 18.
    KeepsEmptyMembers,
}

struct Lowering {
    questions: Vec<Question>,
    /// A bit for each question.
    answers: u32,
}

/// A value of one of LLVM's types.
struct Lowered {
    bytes: Range<u64>,
    alignment: u64,
    slots: Vec<Slot>,
}

impl Lowered {
    fn scalar(bytes: Range<u64>) -> Self {
        let alignment = (bytes.end - bytes.start).clamp(1, 8);
        Self { slots: shape::words(bytes.clone()).map(Slot::Data).collect(), bytes, alignment }
    }

    /// Makes the value end here.
    fn pad_to(&mut self, end: u64) {
        self.slots.extend((self.bytes.end..end).map(|_| Slot::OuterPadding));
        self.bytes.end = end;
    }
}

impl Lowering {
    fn ask(&mut self, question: Question) -> Result<bool, Failure> {
        let index = self.questions.iter().position(|known| *known == question);
        let index = index.unwrap_or(self.questions.len());
        if index == MAX_QUESTIONS {
            return Err(Failure::Unknown);
        } else if index == self.questions.len() {
            self.questions.push(question);
        }
        Ok(self.answers >> index & 1 == 1)
    }

    fn lower(&mut self, shape: &Shape, start: u64, is_base: bool) -> Result<Lowered, Failure> {
        let bytes = start..start + shape.size;
        let repeated = |size: u64, count: u64| {
            let starts = (0..count).map(move |index| start + index * size);
            starts.flat_map(move |at| shape::words(at..at + size)).map(Slot::Data).collect()
        };
        let (alignment, slots) = match &shape.form {
            Form::Integer | Form::Float => return Ok(Lowered::scalar(bytes)),
            Form::Complex => (shape.size / 2, repeated(shape.size / 2, 2)),
            // Elements of 16 bits go in pairs, but bytes singly.
            Form::Vector(element, count) if element.size == 2 => {
                (shape.size, repeated(2 * count, 1))
            }
            Form::Vector(element, count) => (shape.size, repeated(element.size, *count)),
            Form::Array(element, count) => {
                let (mut alignment, mut slots) = (1, Vec::new());
                for index in 0..*count {
                    let one = self.inner(element, start + index * element.size, false)?;
                    alignment = one.alignment;
                    slots.extend(one.slots);
                }
                (alignment, slots)
            }
            Form::Struct(fields) => return self.structure(shape, fields, start, is_base),
            Form::Union(fields) => return self.union(fields, bytes),
            Form::Pinned | Form::Large => return Err(Failure::Unknown),
        };
        Ok(Lowered { bytes, alignment: alignment.max(1), slots })
    }

    /// Lowers a member or an element.
    fn inner(&mut self, shape: &Shape, start: u64, is_base: bool) -> Result<Lowered, Failure> {
        let mut lowered = self.lower(shape, start, is_base)?;
        for slot in lowered.slots.iter_mut().filter(|slot| **slot == Slot::OuterPadding) {
            *slot = Slot::InnerPadding;
        }
        Ok(lowered)
    }

    /// A union is the largest of its most aligned members.
    fn union(&mut self, fields: &[Field], bytes: Range<u64>) -> Result<Lowered, Failure> {
        let mut best = Lowered::scalar(bytes.start..bytes.start);
        for field in fields {
            let one = match field.width {
                Some(_) => bit_fields(std::slice::from_ref(field), bytes.start)?,
                None => self.inner(&field.shape, bytes.start, false)?,
            };
            if (one.alignment, one.bytes.end) > (best.alignment, best.bytes.end) {
                best = one;
            }
        }
        if !(bytes.end - bytes.start).is_multiple_of(best.alignment) {
            best.alignment = 1;
        }
        if fields.len() > 1 && best.slots.contains(&Slot::InnerPadding) {
            return Err(Failure::Unknown);
        }
        // The rest of any longer member travels as padding does.
        let longest = fields.iter().map(|field| field.bytes().end).max().unwrap_or(0);
        let rest = best.bytes.end..best.bytes.end.max(bytes.start + longest);
        best.bytes.end = rest.end;
        best.slots.extend(rest.map(|at| Slot::Data(at..at + 1)));
        best.pad_to(bytes.end);
        Ok(best)
    }

    fn structure(
        &mut self,
        shape: &Shape,
        fields: &[Field],
        start: u64,
        is_base: bool,
    ) -> Result<Lowered, Failure> {
        let members = self.members(fields, start)?;
        let alignment = members.iter().map(|(one, _)| one.alignment).max().unwrap_or(1);
        let used = fields.iter().filter(|field| !field.is_base).map(|field| field.bytes().end);
        let bases = members.iter().filter(|(_, field)| field.is_base);
        let used = used.chain(bases.map(|(one, _)| one.bytes.end - start)).max().unwrap_or(0);
        let reuses_padding = (1..shape.size).contains(&used)
            && (fields.iter().any(|field| field.is_base)
                || self.ask(Question::ReusesPadding(shape))?);
        let data_size = if reuses_padding { used } else { shape.size };
        let is_packed = !shape.size.is_multiple_of(alignment)
            || !data_size.is_multiple_of(alignment)
            || members
                .iter()
                .any(|(one, _)| !(one.bytes.start - start).is_multiple_of(one.alignment));

        let mut whole = Lowered::scalar(start..start);
        whole.alignment = if is_packed { 1 } else { alignment };
        let reach = |whole: &mut Lowered, at: u64, alignment: u64| {
            let natural = start + (whole.bytes.end - start).next_multiple_of(alignment);
            if at != natural || is_packed {
                whole.pad_to(at);
            }
            whole.bytes.end = at;
        };
        for (one, field) in members {
            if one.bytes.start < whole.bytes.end {
                return Err(Failure::Contradiction);
            }
            reach(&mut whole, one.bytes.start, one.alignment);
            whole.slots.extend(one.slots);
            whole.bytes.end = one.bytes.end;
            if field.width.is_some() && whole.bytes.end > start + data_size {
                return Err(Failure::Unknown);
            }
        }
        let end = start + if is_base { data_size } else { shape.size };
        if end < whole.bytes.end {
            return Err(Failure::Contradiction);
        }
        reach(&mut whole, end, alignment);
        Ok(whole)
    }

    /// The members of LLVM's struct other than padding, in order, each with its first field.
    fn members<'f>(
        &mut self,
        fields: &'f [Field],
        start: u64,
    ) -> Result<Vec<(Lowered, &'f Field)>, Failure> {
        let mut members = Vec::new();
        let mut end = 0u64;
        let is_run = |one: &Field, next: &Field| {
            next.width.is_some() && one.width.is_some_and(|width| one.bit + width == next.bit)
        };
        let mut follows_bit_field = false;
        for run in fields.chunk_by(is_run) {
            let (field, offset) = (&run[0], run[0].bytes().start);
            // DWARF does not list the nameless bit-field that must be in such a gap. And from
            // clang 19 on, runs within one word may be joined.
            let is_joinable = follows_bit_field && field.width.is_some() && offset % 4 != 0;
            if offset > end.next_multiple_of(field.alignment) || is_joinable {
                return Err(Failure::Unknown);
            }
            end = run.iter().map(|field| field.bytes().end).fold(end, u64::max);
            follows_bit_field = field.width.is_some();
            if field.width.is_some() {
                members.push((bit_fields(run, start)?, field));
            } else if !field.shape.is_empty()
                || (!field.is_base && self.ask(Question::KeepsEmptyMembers)?)
            {
                members.push((self.inner(&field.shape, start + offset, field.is_base)?, field));
            }
        }
        members.sort_by_key(|(one, _)| one.bytes.start);
        Ok(members)
    }
}

/// The integer that holds a run of bit-fields, where all versions of clang agree on one.
fn bit_fields(run: &[Field], start: u64) -> Result<Lowered, Failure> {
    let offset = run[0].bytes().start;
    let size = (run[run.len() - 1].bytes().end - offset).next_power_of_two();
    let widest = run.iter().map(|field| field.shape.size).max().unwrap_or(0);
    if !run[0].bit.is_multiple_of(8 * size) || size > widest.min(8) {
        return Err(Failure::Unknown);
    }
    Ok(Lowered::scalar(start + offset..start + offset + size))
}
