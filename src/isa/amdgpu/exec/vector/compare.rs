//! Comparisons, which give one bit for each lane.

use super::super::rows::{Lanes, map, mask};
use super::exact::Format;
use super::sources::Sources;
use crate::isa::amdgpu::decode::{Predicate, Type};

pub fn test(predicate: Predicate, sources: &Sources) -> u64 {
    let Predicate::Order { less, equal, greater, unordered } = predicate else {
        return class(sources);
    };
    let outcomes = [less, equal, greater, unordered];
    match sources.it.src_types[0] {
        Type::F16 | Type::F32 | Type::F64 => order(outcomes, |index| sources.real(index)),
        Type::U64 => order(outcomes, |index| sources.wide(index)),
        Type::I64 => order(outcomes, |index| map(&sources.wide(index), u64::cast_signed)),
        Type::I16 | Type::I32 => {
            order(outcomes, |index| map(&sources.word(index), u32::cast_signed))
        }
        _ => order(outcomes, |index| sources.word(index)),
    }
}

/// A predicate that holds for unordered values is the negation of one that does not.
fn order<T: PartialOrd>(outcomes: [bool; 4], source: impl Fn(usize) -> Lanes<T>) -> u64 {
    let (a, b, negated) = (source(0), source(1), outcomes[3]);
    let [less, equal, greater, _] = outcomes.map(|holds| holds != negated);
    let less = if less { mask(|lane| a[lane] < b[lane]) } else { 0 };
    let equal = if equal { mask(|lane| a[lane] == b[lane]) } else { 0 };
    let greater = if greater { mask(|lane| a[lane] > b[lane]) } else { 0 };
    if negated { !(less | equal | greater) } else { less | equal | greater }
}

/// The second source has a bit for each class: the two kinds of NaN, then -∞ up to +∞.
fn class(sources: &Sources) -> u64 {
    let of = sources.it.src_types[0];
    let values = if of == Type::F64 { sources.wide(0) } else { map(&sources.word(0), u64::from) };
    let wanted = sources.word(1);
    let sign = 1 << (of.bits() - 1);
    let least_normal = 1 << (Format::of(of).precision - 1);
    let infinity = sign - least_normal;
    mask(|lane| {
        let magnitude = values[lane] & (sign - 1);
        let rank = [1, least_normal, infinity].iter().filter(|&&least| magnitude >= least).count();
        let class = if magnitude > infinity {
            usize::from(magnitude & least_normal >> 1 != 0)
        } else if values[lane] & sign != 0 {
            5 - rank
        } else {
            6 + rank
        };
        wanted[lane] >> class & 1 != 0
    })
}
