//! Which bits of a register, or of a word of each lane's private memory, are undefined.

use std::sync::Arc;

use super::super::rows::{Lanes, Row, blend, each, has, mask};
use crate::isa::{LaneMask, Space};

/// Where undefined bits have come from.
#[derive(Debug)]
pub struct Source {
    /// `None` stands for a shuffle from a lane that is not there.
    pub space: Option<Space>,
    pub call_stack: Vec<u64>,
    /// The wave's place in its block.
    pub wave: usize,
    pub lanes: LaneMask,
    pub addresses: Option<Box<Lanes<u64>>>,
}

/// The way that undefined bits have taken.
#[derive(Clone, Debug)]
pub struct Trace {
    pub source: Arc<Source>,
    /// They have been through more than copies.
    pub is_computed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Shade {
    /// The lanes that have any.
    pub lanes: u64,
    /// Which they are in those lanes, unless they are all.
    bits: Option<Box<Row>>,
    /// Memory that nothing has written has none.
    pub trace: Option<Trace>,
}

impl Shade {
    pub const DEFINED: Self = Self { lanes: 0, bits: None, trace: None };
    pub const UNWRITTEN: Self = Self { lanes: u64::MAX, bits: None, trace: None };

    pub fn of(bits: &Row, trace: Option<Trace>) -> Self {
        let lanes = mask(|lane| bits[lane] != 0);
        let is_whole = lanes & mask(|lane| bits[lane] != u32::MAX) == 0;
        Self { lanes, bits: (!is_whole).then(|| Box::new(*bits)), trace }
    }

    #[inline]
    pub fn bits(&self, lane: usize) -> u32 {
        match has(self.lanes, lane) {
            true => self.bits.as_ref().map_or(u32::MAX, |bits| bits[lane]),
            false => 0,
        }
    }

    pub fn row(&self) -> Row {
        each(|lane| self.bits(lane))
    }

    pub fn set_bits(&mut self, lane: usize, bits: u32) {
        self.lanes = self.lanes & !(1 << lane) | u64::from(bits != 0) << lane;
        if bits != 0 && (bits != u32::MAX || self.bits.is_some()) {
            self.bits.get_or_insert_with(|| Box::new([u32::MAX; _]))[lane] = bits;
        }
    }

    /// Becomes as another in some lanes. All lanes share the latest trace.
    #[inline]
    pub fn take(&mut self, other: &Self, lanes: u64) {
        let (kept, new) = (self.lanes & !lanes, other.lanes & lanes);
        if new != 0 {
            if kept == 0 {
                self.bits.clone_from(&other.bits);
            } else if self.bits.is_some() || other.bits.is_some() {
                let mut row = self.row();
                blend(&mut row, &other.row(), lanes);
                self.bits = Some(Box::new(row));
            }
            self.trace.clone_from(&other.trace);
        }
        self.lanes = kept | new;
    }
}
