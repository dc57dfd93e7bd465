//! Memory at a moment of the past: what it held when an epoch began, and a replay's stores since.

use std::sync::Arc;

use super::journal::{Bytes, Journal, Page, pieces};
use crate::isa::FastMap;

/// Fills a buffer from within one page, as that is now.
pub type Present<'a> = &'a dyn Fn(u64, &mut [u8]);

#[derive(Clone, Default)]
pub struct PastMemory {
    pub epoch: u64,
    /// The last epoch of the launch that runs in this one. `None` if it runs still.
    pub last_of_launch: Option<u64>,
    changed: FastMap<u64, Page>,
    apart: Option<Apart>,
    /// How many atomic operations the epoch has had.
    pub updates: u64,
}

/// While blocks run ahead, each sees only its own stores.
#[derive(Clone, Default)]
struct Apart {
    /// What the pages that any has changed held before.
    before: FastMap<u64, Page>,
    own: FastMap<u64, Page>,
}

impl PastMemory {
    pub fn new(epoch: u64, last_of_launch: Option<u64>) -> Self {
        Self { epoch, last_of_launch, ..Self::default() }
    }

    /// The waves that follow are those of the next block that has run ahead.
    pub fn set_apart(&mut self) {
        self.apart.get_or_insert_default().own.clear();
    }

    pub fn bring_together(&mut self) {
        self.apart = None;
    }

    /// Whether the content of a page is known although the host can change it unseen. It is taken to
    /// have left alone what a launch uses, from the launch's start to the first access.
    pub fn knows_shared(&self, journal: &Journal, page: u64) -> bool {
        let saved = journal.version(page, self.epoch).map(|(epoch, _)| *epoch);
        self.last_of_launch.is_none_or(|last| saved.is_some_and(|saved| saved <= last))
    }

    fn page<'a>(&'a self, journal: &'a Journal, page: u64) -> Option<&'a Page> {
        self.changed.get(&page).or_else(|| Some(&journal.version(page, self.epoch)?.1))
    }

    /// Reads as a wave does, or else with the stores of all blocks.
    pub fn read(
        &self,
        (journal, present): (&Journal, Present<'_>),
        is_for_wave: bool,
        address: u64,
        buffer: &mut [u8],
    ) {
        let apart = self.apart.as_ref().filter(|_| is_for_wave);
        for (page, within, part) in pieces(address, buffer.len()) {
            let own = apart.and_then(|it| it.own.get(&page).or(it.before.get(&page)));
            match own.or_else(|| self.page(journal, page)) {
                Some(content) => buffer[part].copy_from_slice(&content[within]),
                None => present(page + within.start as u64, &mut buffer[part]),
            }
        }
    }

    /// The journal has every page that the epoch has changed.
    pub fn write(&mut self, journal: &Journal, address: u64, data: &[u8]) {
        for (page, within, part) in pieces(address, data.len()) {
            let Some((_, first)) = journal.version(page, self.epoch) else { continue };
            let content = self.changed.entry(page).or_insert_with(|| first.clone());
            let put = |to: &mut Page| {
                Arc::<Bytes>::make_mut(to)[within.clone()].copy_from_slice(&data[part.clone()]);
            };
            if let Some(Apart { before, own }) = &mut self.apart {
                let before = before.entry(page).or_insert_with(|| content.clone());
                put(own.entry(page).or_insert_with(|| before.clone()));
            }
            put(content);
        }
    }
}
