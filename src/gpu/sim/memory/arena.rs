//! The sparse file that holds a GPU's memory, as the server maps it.
//!
//! The program maps it too and may write at any time, so no Rust reference to its bytes is made.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use memmap2::{Advice, MmapRaw};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::time::TimeSpec;

use crate::gpu::sim::wire::{ARENA_SIZE, Mailbox};

/// Addresses are the program's. Every method panics on a range that runs past the file's end.
pub struct Arena {
    file: File,
    map: MmapRaw,
}

impl Arena {
    pub fn new() -> io::Result<Self> {
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let file = File::from(memfd_create("wavestub-gpu-memory", flags)?);
        file.set_len(ARENA_SIZE)?;
        // Or the program could shorten the file, and the server would get SIGBUS.
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK))?;
        let map = MmapRaw::map_raw(&file)?;
        let _ = map.advise(Advice::DontDump);
        Ok(Self { file, map })
    }

    #[inline]
    fn pointer(&self, address: u64, size: usize) -> *mut u8 {
        let offset = address % ARENA_SIZE;
        assert!(size as u64 <= ARENA_SIZE - offset);
        self.map.as_mut_ptr().wrapping_add(offset as usize)
    }

    #[inline]
    pub fn read(&self, address: u64, buffer: &mut [u8]) {
        let from = self.pointer(address, buffer.len());
        // SAFETY: the range lies in the mapping, which no reference points into.
        unsafe {
            match buffer.len() {
                // A gather reads word by word, for which a call to `memcpy` is slow.
                4 => from.copy_to_nonoverlapping(buffer.as_mut_ptr(), 4),
                size => from.copy_to_nonoverlapping(buffer.as_mut_ptr(), size),
            }
        }
    }

    #[inline]
    pub fn write(&self, address: u64, data: &[u8]) {
        let to = self.pointer(address, data.len());
        // SAFETY: the range lies in the mapping, which no reference points into.
        unsafe { to.copy_from_nonoverlapping(data.as_ptr(), data.len()) };
    }

    /// As [`Arena::read`], but slower. A page that was never touched takes no memory for it.
    pub fn peek(&self, address: u64, buffer: &mut [u8]) {
        if self.file.read_exact_at(buffer, address % ARENA_SIZE).is_err() {
            self.read(address, buffer);
        }
    }

    pub fn mailbox(&self, address: u64) -> &Mailbox {
        assert!(address.is_multiple_of(align_of::<Mailbox>() as u64));
        // SAFETY: the place is aligned and lies in the mapping, and a mailbox is all atomics.
        unsafe { &*self.pointer(address, size_of::<Mailbox>()).cast() }
    }

    /// Wakes a thread of the program that waits on a word.
    pub fn wake(word: &AtomicU32) {
        // SAFETY: the kernel only looks at the word.
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, 1) };
    }

    /// Waits while a word has a value. Returns false if the time has run out.
    pub fn wait(word: &AtomicU32, value: u32, limit: Duration) -> bool {
        let limit = TimeSpec::from_duration(limit);
        // SAFETY: the kernel only reads the word and the time.
        let result = unsafe {
            libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, limit.as_ref())
        };
        Errno::result(result) != Err(Errno::ETIMEDOUT)
    }

    /// Atomically changes an aligned value of 4 or 8 bytes, and returns the old one.
    pub fn update(&self, address: u64, size: usize, change: impl Fn(u64) -> u64) -> u64 {
        assert!(matches!(size, 4 | 8) && address.is_multiple_of(size as u64));
        let place = self.pointer(address, size);
        let (Ok(old) | Err(old)) = if size == 4 {
            // SAFETY: the place is aligned and lies in the mapping.
            let value = unsafe { AtomicU32::from_ptr(place.cast()) };
            let change = |old: u32| Some(change(old.into()) as u32);
            value.fetch_update(SeqCst, SeqCst, change).map(u64::from).map_err(u64::from)
        } else {
            // SAFETY: the place is aligned and lies in the mapping.
            let value = unsafe { AtomicU64::from_ptr(place.cast()) };
            value.fetch_update(SeqCst, SeqCst, |old| Some(change(old)))
        };
        old
    }

    /// Gives these pages back to the system. They then read as zeros.
    pub fn release(&self, pages: Range<u64>) {
        let mode = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        let (offset, size) = (pages.start % ARENA_SIZE, pages.end - pages.start);
        if let Err(error) = fallocate(&self.file, mode, offset as i64, size as i64) {
            log::warn!("cannot release GPU memory: {error}");
        }
    }
}

impl AsFd for Arena {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
