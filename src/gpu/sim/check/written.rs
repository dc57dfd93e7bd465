//! Which bytes of a device allocation have been written.

use std::ops::Range;

use crate::gpu::sim::memory::PAGE;

const CHUNKS: usize = PAGE as usize / 64;

#[derive(Clone)]
enum Page {
    Unwritten,
    /// A bit for each written byte, and how many those are.
    Mixed(Box<([u64; CHUNKS], u32)>),
    Written,
}

/// Its ranges count from the allocation's start, and may reach beyond its end.
pub struct Written {
    /// As far as any has been written.
    pages: Vec<Page>,
    size: u64,
    missing: u64,
}

impl Written {
    pub fn none(size: u64) -> Self {
        Self { pages: Vec::new(), size, missing: size }
    }

    #[inline]
    pub fn is_whole(&self) -> bool {
        self.missing == 0
    }

    /// The parts of a range, each within one of the pieces of this size.
    #[inline]
    fn split(range: Range<u64>, size: u64) -> impl Iterator<Item = (usize, Range<u64>)> {
        let pieces =
            range.start / size..if range.is_empty() { 0 } else { range.end.div_ceil(size) };
        pieces.map(move |piece| {
            let start = piece * size;
            (piece as usize, range.start.max(start) - start..range.end.min(start + size) - start)
        })
    }

    #[inline]
    fn chunks(within: Range<u64>) -> impl Iterator<Item = (usize, u64)> {
        let bits = |it: Range<u64>| u64::MAX >> (64 - (it.end - it.start)) << it.start;
        Self::split(within, 64).map(move |(chunk, part)| (chunk, bits(part)))
    }

    pub fn has(&self, range: Range<u64>) -> bool {
        self.is_whole()
            || Self::split(range.start..range.end.min(self.size), PAGE).all(|(page, within)| {
                match self.pages.get(page) {
                    Some(Page::Written) => true,
                    Some(Page::Mixed(it)) => {
                        Self::chunks(within).all(|(at, bits)| !it.0[at] & bits == 0)
                    }
                    _ => false,
                }
            })
    }

    pub fn set(&mut self, range: Range<u64>, is_written: bool) {
        if is_written && self.is_whole() {
            return;
        }
        for (number, within) in Self::split(range.start..range.end.min(self.size), PAGE) {
            self.pages.resize(self.pages.len().max(number + 1), Page::Unwritten);
            let page = &mut self.pages[number];
            let (mut bits, before) = match std::mem::replace(page, Page::Unwritten) {
                Page::Mixed(it) => {
                    let count = it.1;
                    (it, count)
                }
                Page::Written if is_written => {
                    *page = Page::Written;
                    continue;
                }
                Page::Written => (Box::new(([u64::MAX; CHUNKS], PAGE as u32)), PAGE as u32),
                Page::Unwritten if !is_written => continue,
                Page::Unwritten => (Box::new(([0; CHUNKS], 0)), 0),
            };
            for (at, changed) in Self::chunks(within) {
                let old = bits.0[at];
                bits.0[at] = if is_written { old | changed } else { old & !changed };
                bits.1 = bits.1 + bits.0[at].count_ones() - old.count_ones();
            }
            self.missing = self.missing + u64::from(before) - u64::from(bits.1);
            *page = match u64::from(bits.1) {
                0 => Page::Unwritten,
                PAGE => Page::Written,
                _ => Page::Mixed(bits),
            };
        }
    }

    /// The parts of a range that have not been written, lowest first.
    pub fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut gaps: Vec<Range<u64>> = Vec::new();
        let mut add = |gap: Range<u64>| match gaps.last_mut() {
            Some(last) if last.end == gap.start => last.end = gap.end,
            _ => gaps.push(gap),
        };
        for (page, within) in Self::split(range.start..range.end.min(self.size), PAGE) {
            let start = page as u64 * PAGE;
            match self.pages.get(page) {
                Some(Page::Written) => {}
                Some(Page::Mixed(it)) => within
                    .filter(|byte| it.0[*byte as usize / 64] >> (byte % 64) & 1 == 0)
                    .for_each(|byte| add(start + byte..start + byte + 1)),
                _ => add(start + within.start..start + within.end),
            }
        }
        gaps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_flag_for_each_byte() {
        let size = 2 * PAGE + 100;
        let (mut written, mut flags, mut seed) =
            (Written::none(size), vec![false; size as usize], 1_u64);
        let mut random = |limit: u64| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) % limit
        };
        for _ in 0..500 {
            let (start, length) = (random(size), 1 << random(15));
            let (range, is_written) = (start..start + random(length), random(4) != 0);
            let part = &mut flags[start as usize..range.end.min(size) as usize];
            assert_eq!(written.has(range.clone()), !part.contains(&false));
            written.set(range, is_written);
            part.fill(is_written);
            let gaps: Vec<_> = written.gaps(0..size).into_iter().flatten().collect();
            assert_eq!(gaps, Vec::from_iter((0..size).filter(|at| !flags[*at as usize])));
            assert_eq!(written.is_whole(), gaps.is_empty());
        }
    }
}
