//! Global memory under a history: waves' accesses, live or in a replay, what must be kept before a
//! change, and the debugger's view of the past.

use std::ops::Range;

use super::journal::{Bytes, pieces};
use super::{Memory, PAGE, PastMemory, Span};
use crate::gpu::sim::wire::DEVICE_ONLY;

impl Memory {
    /// Refuses shared memory that is news to the journal, until [`Memory::catch_up`].
    #[inline]
    pub fn load(&mut self, address: u64, buffer: &mut [u8]) -> bool {
        if self.past.is_some() {
            return self.load_in_past(address, buffer);
        }
        let Some(span) = self.span_with(address, buffer.len()) else { return false };
        self.read_in(span, address, buffer)
            && (!span.is_shared() || !self.journal.is_on() || self.is_as_seen(address, buffer))
    }

    #[cold]
    fn load_in_past(&self, address: u64, buffer: &mut [u8]) -> bool {
        let present = |address, buffer: &mut [u8]| self.read_uncached(address, buffer);
        let read = |past: &PastMemory| past.read((&self.journal, &present), true, address, buffer);
        self.past.as_ref().map(read).is_some()
    }

    fn is_as_seen(&mut self, address: u64, buffer: &mut [u8]) -> bool {
        if self.unseen.is_none() {
            self.unseen = self.journal.first_unseen(address, buffer);
        }
        // A host that never stops writing must not keep an instruction from ever being executed.
        if self.unseen.is_some_and(|page| self.caught_up.contains(&page)) {
            self.unseen = pieces(address, buffer.len())
                .map(|(page, ..)| page)
                .find(|page| !self.caught_up.contains(page));
            return self.unseen.is_none() && self.journal.read_seen(address, buffer);
        }
        self.unseen.is_none()
    }

    /// After an instruction has failed or been executed: says whether it must be tried again, since
    /// a load has been refused for the journal's sake. Its wave has executed so many others.
    pub fn catch_up(&mut self, executed: u64) -> bool {
        let Some(page) = self.unseen.take() else {
            self.caught_up.clear();
            return false;
        };
        self.see(page, Some(executed));
        self.caught_up.push(page);
        true
    }

    fn see(&mut self, page: u64, executed: Option<u64>) {
        let mut bytes: Bytes = [0; _];
        self.read(page, &mut bytes);
        self.journal.see(page, &bytes, executed);
    }

    #[inline]
    pub fn can_store(&mut self, address: u64, size: usize) -> bool {
        self.past.is_some() || self.is_writable(address, size)
    }

    #[inline]
    pub fn store(&mut self, address: u64, data: &[u8]) {
        if let Some(past) = &mut self.past {
            return past.write(&self.journal, address, data);
        }
        let Some(span) = self.span_with(address, data.len()) else { return };
        if self.journal.is_on() {
            self.save_for_store(span, address, data.len());
            if span.is_shared() {
                self.journal.write_seen(address, data);
            }
        }
        self.write_in(span, address, data);
    }

    #[inline]
    pub(super) fn save_for_store(&mut self, span: Span, address: u64, size: usize) {
        for (page, ..) in pieces(address, size) {
            if span.is_shared() && !self.journal.has_seen(page) {
                self.see(page, None);
            } else if !self.journal.has_saved(page) {
                let mut bytes: Bytes = [0; _];
                self.read_in(span, page, &mut bytes);
                self.journal.save(page, &bytes);
            }
        }
    }

    /// A wave's atomic operation, as in [`Memory::update`].
    pub fn operate(
        &mut self,
        address: u64,
        size: usize,
        addend: Option<u64>,
        change: impl Fn(u64) -> u64,
    ) -> u64 {
        if let Some(past) = &mut self.past {
            let (found, mut bytes) =
                (self.journal.found_by_update(past.epoch, past.updates), [0; 8]);
            past.updates += 1;
            self.load(address, &mut bytes[..size]);
            let old = found.unwrap_or(u64::from_le_bytes(bytes));
            self.store(address, &change(old).to_le_bytes()[..size]);
            return old;
        }
        let Some(span) = self.span_with(address, size).filter(|_| self.journal.is_on()) else {
            return self.update(address, size, addend, change);
        };
        self.save_for_store(span, address, size);
        let old = self.update(address, size, addend, &change);
        let is_news = span.is_shared()
            && self.journal.first_unseen(address, &old.to_le_bytes()[..size]).is_some();
        self.journal.note_update(is_news.then_some(old));
        if span.is_shared() {
            self.journal.write_seen(address, &change(old).to_le_bytes()[..size]);
        }
        old
    }

    /// Reads within one page, and gives zeros if that is not allocated.
    fn read_uncached(&self, address: u64, buffer: &mut [u8]) {
        let span = { self.recent }.find(&self.allocations, address);
        if !span.is_some_and(|span| self.read_in(span, address, buffer)) {
            buffer.fill(0);
        }
    }

    /// What a moment of the past had. Returns how many leading bytes were allocated then.
    pub fn peek_at(
        &self,
        past: &PastMemory,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<usize, String> {
        let (mut count, journal) = (0, &self.journal);
        // The journal has the program's own memory by the addresses at which waves reach it.
        let is_known = |alias: &Range<u64>| past.knows_shared(journal, alias.start / PAGE * PAGE);
        if let Some(alias) = self.aliases(&(address..address.saturating_add(1))).find(is_known) {
            let size = buffer.len().min((PAGE - alias.start % PAGE) as usize);
            return self.peek_at(past, alias.start, &mut buffer[..size]);
        }
        for (page, _, part) in pieces(address, buffer.len()) {
            if !journal.was_allocated(page, past.epoch).unwrap_or_else(|| self.is_mapped(page, 1)) {
                break;
            } else if DEVICE_ONLY.contains(&page) || past.knows_shared(journal, page) {
                count = part.end;
            } else if count == 0 {
                return Err(format!(
                    "the history does not know what was at {address:#x}: the host can change it, and \
                     the launch has not used it"
                ));
            } else {
                break;
            }
        }
        let present = |address, buffer: &mut [u8]| self.read_uncached(address, buffer);
        past.read((journal, &present), false, address, &mut buffer[..count]);
        Ok(count)
    }

    /// Has the journal keep some of the arena, which is about to change in a way that no replay repeats.
    pub fn preserve(&mut self, range: Range<u64>) {
        if range.end - range.start > self.journal.limit {
            return self.journal.forget_all();
        }
        self.journal.is_disturbed = true;
        for page in (range.start / PAGE * PAGE..range.end).step_by(PAGE as usize) {
            if self.journal.is_on() && !self.journal.has_saved(page) {
                let mut bytes = [0; _];
                self.arena.peek(page, &mut bytes);
                self.journal.save(page, &bytes);
            }
        }
    }
}
