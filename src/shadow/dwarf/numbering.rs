//! Gives the entries that are copied consecutive numbers, which are found without a search.

use gimli::UnitOffset;

use super::draft::Id;

/// The numbers of one unit's entries.
#[derive(Default)]
pub struct Numbering {
    blocks: Vec<Block>,
}

/// Stands for 32 bytes of the unit.
#[derive(Clone, Copy)]
struct Block {
    /// A bit for each byte at which an entry starts.
    starts: u32,
    /// The number of the first of them.
    first: u32,
}

impl Numbering {
    /// Entries must come in order, with no gaps between their numbers.
    pub fn push(&mut self, offset: UnitOffset, id: Id) {
        let (block, bit) = split(offset);
        self.blocks.resize(block + 1, Block { starts: 0, first: id.0 });
        self.blocks[block].starts |= bit;
    }

    pub fn get(&self, offset: UnitOffset) -> Option<Id> {
        let (block, bit) = split(offset);
        let Block { starts, first } = *self.blocks.get(block)?;
        (starts & bit != 0).then(|| Id(first + (starts & (bit - 1)).count_ones()))
    }
}

fn split(offset: UnitOffset) -> (usize, u32) {
    (offset.0 / 32, 1 << (offset.0 % 32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_starts_of_entries_have_numbers() {
        let (starts, mut numbering) = ([11, 12, 31, 32, 63, 200, 223], Numbering::default());
        starts.into_iter().zip(5..).for_each(|(at, id)| numbering.push(UnitOffset(at), Id(id)));
        for offset in (0..300).chain([usize::MAX]) {
            let expected = starts.iter().position(|start| *start == offset);
            assert_eq!(numbering.get(UnitOffset(offset)), expected.map(|n| Id(5 + n as u32)));
        }
    }
}
