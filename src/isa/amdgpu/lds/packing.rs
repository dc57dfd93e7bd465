//! How LLVM lays out a group of shared variables.

use std::cmp::Reverse;

use crate::isa::SharedVariable;

/// A group with its members placed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Packed {
    /// Each member's index among the variables, and its offset.
    pub members: Vec<(usize, u64)>,
    pub alignment: u64,
    /// The group's size, with the padding at the end.
    pub size: u64,
}

/// Variables are aligned beyond their need, for the widest access that fits them.
fn alignment(variable: &SharedVariable) -> u64 {
    variable.alignment.max(variable.size.min(16).next_power_of_two())
}

/// `group` is in the order that breaks ties. The most aligned and then the biggest come first,
/// but at each point one that needs less padding goes before them.
pub fn pack(variables: &[SharedVariable], group: &[usize]) -> Packed {
    let mut waiting = group.to_vec();
    waiting.sort_by_key(|&index| Reverse((alignment(&variables[index]), variables[index].size)));
    let (mut members, mut end) = (Vec::new(), 0u64);
    let start = |end: u64, index: usize| end.next_multiple_of(alignment(&variables[index]));
    while let Some(next) = (0..waiting.len()).min_by_key(|&next| start(end, waiting[next])) {
        let index = waiting.remove(next);
        members.push((index, start(end, index)));
        end = start(end, index) + variables[index].size;
    }
    let widest =
        |of: fn(&SharedVariable) -> u64| group.iter().map(|&i| of(&variables[i])).fold(1, u64::max);
    let size = end.next_multiple_of(widest(|variable| variable.natural_alignment));
    Packed { members, alignment: widest(alignment), size }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_variables_fill_the_gaps_between_big_ones() {
        let variable = |(size, alignment)| SharedVariable {
            size,
            natural_alignment: alignment,
            alignment,
            ..SharedVariable::default()
        };
        let variables = [(4, 4), (12, 4), (32, 8), (8, 8), (4, 4)].map(variable);
        let members = vec![(2, 0), (1, 32), (0, 44), (3, 48), (4, 56)];
        assert_eq!(pack(&variables, &[0, 1, 2, 3, 4]), Packed { members, alignment: 16, size: 64 });
    }
}
