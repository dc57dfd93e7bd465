//! `--seed`: another order of blocks and turns, which is the same in every run with that seed.

/// A number that changes wholly with any of these. The steps are SplitMix64's.
fn mix(words: [u64; 3]) -> u64 {
    words.into_iter().fold(0_u64, |sum, word| {
        let value = (sum ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        value ^ value >> 31
    })
}

/// The block that starts in this `place`, of `count`. Blocks change places only within groups that
/// can be resident together, since a kernel may wait for the blocks before its own.
pub fn block(seed: u64, place: u64, count: u64, group: u64) -> u64 {
    let first = place / group * group;
    let mut members: Vec<u64> = (first..count.min(first + group)).collect();
    let by_chance = |member: &u64| mix([seed, 0, *member]);
    *members.select_nth_unstable_by_key((place - first) as usize, by_chance).1
}

/// How many instructions a wave gets in a round. Half of all turns are passed over.
pub fn turn(seed: u64, round: u64, wave: u64, most: u32) -> u32 {
    let chance = mix([seed, round + 1, wave]);
    (chance & 1) as u32 * (most >> ((chance >> 1) % u64::from(most.ilog2())))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_block_starts_once_and_near_its_place() {
        let order = Vec::from_iter((0..21).map(|place| super::block(7, place, 21, 8)));
        assert!(!order.is_sorted() && order.iter().map(|block| block / 8).is_sorted());
        assert_eq!(std::collections::BTreeSet::from_iter(order), (0..21).collect());
    }
}
