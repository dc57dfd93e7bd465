//! Adds blobs to an archive for as long as they fit, and keeps the user informed.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::host::Pid;
use crate::host::procfs::{is_killed, is_told_to_end};
use crate::snapshot::archive::{Blob, CHUNK, Writer};
use crate::snapshot::index::{BlobId, Index};
use crate::snapshot::{Error, Result, size_text};

/// gdb waits two seconds for a reply.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// Zeros take no room but much time. So at most this many times the limit is read.
const MAX_READ_FACTOR: u64 = 32;
/// Unless the user sets a limit: a size that leaves room for the index within 100 MiB, and a time.
const DEFAULT_MAX_SIZE: u64 = 96 << 20;
const DEFAULT_MAX_TIME: Duration = Duration::from_secs(5);
/// Nothing more is tried once the room is below this, or below one part in so many of the limit.
const MIN_ROOM: u64 = 256;
const MIN_ROOM_PARTS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Without the blob nothing could be shown, or something would be shown wrong. It may break the
    /// limit.
    Required,
    Wanted,
}

pub struct Store<'a> {
    writer: Writer,
    blobs: Vec<Blob>,
    limit: u64,
    deadline: Option<Instant>,
    read: u64,
    pid: Pid,
    tell: &'a mut dyn FnMut(&str),
    last_told: Instant,
}

impl<'a> Store<'a> {
    pub fn create(
        path: &Path,
        limit: Option<u64>,
        pid: Pid,
        tell: &'a mut dyn FnMut(&str),
    ) -> Result<Self> {
        let (writer, last_told) = (Writer::create(path)?, Instant::now());
        let deadline = limit.is_none().then(|| Instant::now() + DEFAULT_MAX_TIME);
        let limit = limit.unwrap_or(DEFAULT_MAX_SIZE);
        Ok(Self { writer, blobs: Vec::new(), limit, deadline, read: 0, pid, tell, last_told })
    }

    /// Lets some work use one part in so many of the room and the time that are left.
    pub fn within_part(
        &mut self,
        parts: u32,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (whole, now) = ((self.limit, self.deadline), Instant::now());
        self.limit = self.limit.min(self.writer.size() + self.room() / u64::from(parts));
        self.deadline = self.deadline.map(|end| now + end.saturating_duration_since(now) / parts);
        let result = work(self);
        (self.limit, self.deadline) = whole;
        result
    }

    pub fn room(&self) -> u64 {
        self.limit.saturating_sub(self.writer.size())
    }

    pub fn is_full(&self) -> bool {
        let least = MIN_ROOM.max(self.limit / MIN_ROOM_PARTS);
        self.writer.size().max(self.read / MAX_READ_FACTOR) + least > self.limit
            || self.deadline.is_some_and(|end| end <= Instant::now())
    }

    /// Whether a file is worth trying. Few shrink to less than a third.
    pub fn may_fit(&self, size: u64) -> bool {
        size / 3 <= self.room()
    }

    /// How many more bytes can be read at most.
    pub fn room_to_read(&self) -> u64 {
        if self.is_full() { 0 } else { self.limit.saturating_mul(MAX_READ_FACTOR) - self.read }
    }

    /// Notes that so many more bytes have been read.
    pub fn count(&mut self, bytes: u64) -> Result<()> {
        self.read += bytes;
        self.show_progress()
    }

    /// Tells the user how far the work is, and is to be called often. Fails if the work should be
    /// given up.
    pub fn show_progress(&mut self) -> Result<()> {
        if self.last_told.elapsed() < PROGRESS_INTERVAL {
            return Ok(());
        }
        self.check_signals()?;
        let (read, written) = (size_text(self.read), size_text(self.writer.size()));
        (self.tell)(&format!("taking a snapshot: {read} read, {written} written"));
        self.last_told = Instant::now();
        Ok(())
    }

    fn check_signals(&self) -> Result<()> {
        if is_killed(self.pid) || is_told_to_end(Pid::this()) {
            return Err(Error("the snapshot was cut off by a signal, and is not kept".into()));
        }
        Ok(())
    }

    /// Adds a chunk to a blob, and says whether it has fitted.
    pub fn extend(&mut self, blob: &mut Blob, bytes: &[u8], need: Need) -> Result<bool> {
        if need == Need::Wanted && self.is_full() {
            return Ok(false);
        }
        let (before, added) = (self.writer.size(), self.writer.add(bytes)?);
        self.count(bytes.len() as u64)?;
        let fits = need == Need::Required || self.writer.size() <= self.limit;
        if fits {
            blob.append(added)
        } else {
            self.writer.rewind(before)
        }
        Ok(fits)
    }

    pub fn keep(&mut self, blob: Blob) -> BlobId {
        self.blobs.push(blob);
        self.blobs.len() - 1
    }

    /// Stores all that `fill` gives until it leaves its buffer short, or none of it.
    pub fn add_all(
        &mut self,
        need: Need,
        mut fill: impl FnMut(u64, &mut [u8]) -> Option<usize>,
    ) -> Result<Option<BlobId>> {
        let (before, mut blob, mut buffer) = (self.writer.size(), Blob::default(), vec![0; CHUNK]);
        while let Some(count) = fill(blob.size, &mut buffer) {
            if !self.extend(&mut blob, &buffer[..count], need)? {
                break;
            } else if count < CHUNK {
                return Ok(Some(self.keep(blob)));
            }
        }
        self.writer.rewind(before);
        Ok(None)
    }

    /// Stores all of the bytes or none.
    pub fn add(&mut self, mut bytes: &[u8], need: Need) -> Result<Option<BlobId>> {
        self.add_all(need, |_, buffer| std::io::Read::read(&mut bytes, buffer).ok())
    }

    /// Returns the file's size.
    pub fn finish(self, index: Index) -> Result<u64> {
        // What could not be read of a program that has been killed would be missing without a word.
        self.check_signals()?;
        self.writer.finish(&Index { blobs: self.blobs, ..index })
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use nix::sys::wait::{Id, WaitPidFlag, waitid};

    use super::*;

    #[test]
    fn a_snapshot_whose_program_is_killed_is_given_up_and_leaves_the_old_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("snapshot");
        std::fs::write(&path, "WAVESNAP, but an older one").unwrap();
        let mut program = Command::new("sleep").arg("1000").spawn().unwrap();
        let (pid, mut told) = (Pid::from_raw(program.id() as i32), 0);
        let mut tell = |_: &str| told += 1;
        let mut store = Store::create(&path, Some(u64::MAX), pid, &mut tell).unwrap();
        let mut add_later = || {
            store.last_told -= PROGRESS_INTERVAL;
            store.add(b"some memory", Need::Required)
        };
        let before = add_later();
        program.kill().unwrap();
        waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
        let errors = [add_later().err(), store.finish(Index::default()).err()];
        program.wait().unwrap();

        assert!(before.is_ok() && told > 0);
        assert!(errors.iter().all(|it| it.as_ref().is_some_and(|it| it.0.contains("cut off"))));
        assert_eq!(std::fs::read_dir(directory.path()).unwrap().count(), 1);
        assert_eq!(std::fs::read(&path).unwrap(), b"WAVESNAP, but an older one");
    }
}
