//! The thread that makes a kernel's atomic operations on the program's own memory. From outside, the
//! server could only read and then write.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::arch::{number, system_call};
use crate::wire::Mailbox;

const FUTEX_WAIT: u64 = 0;
const FUTEX_WAKE: u64 = 1;
const SIG_BLOCK: u64 = 0;

/// Makes no call of the C library, where a breakpoint could keep the server waiting.
pub fn serve(mailbox: &Mailbox) -> ! {
    let state = mailbox.state.as_ptr() as u64;
    // SAFETY: the calls read one mask and one word, and the server has checked each operation's address.
    unsafe {
        system_call(
            number::RT_SIGPROCMASK,
            [SIG_BLOCK, std::ptr::from_ref(&u64::MAX) as u64, 0, 8, 0, 0],
        );
        mailbox.thread.store(system_call(number::GETTID, [0; 6]) as u32, SeqCst);
        loop {
            match mailbox.state.compare_exchange(Mailbox::ASKED, Mailbox::BUSY, SeqCst, SeqCst) {
                Ok(_) => {
                    mailbox.old.store(operate(mailbox), SeqCst);
                    mailbox.state.store(Mailbox::IDLE, SeqCst);
                    system_call(number::FUTEX, [state, FUTEX_WAKE, 1, 0, 0, 0])
                }
                Err(now) => system_call(number::FUTEX, [state, FUTEX_WAIT, now.into(), 0, 0, 0]),
            };
        }
    }
}

/// Returns the value that was there.
///
/// # Safety
/// The mailbox's address must be aligned, and have as many bytes as it says.
unsafe fn operate(mailbox: &Mailbox) -> u64 {
    let [address, size, is_sum, old, operand] =
        [&mailbox.address, &mailbox.size, &mailbox.is_sum, &mailbox.old, &mailbox.operand]
            .map(|it| it.load(SeqCst));
    // SAFETY: passed on to the caller.
    let (Ok(found) | Err(found)) = unsafe {
        match (size, is_sum != 0) {
            (4, true) => {
                Ok(AtomicU32::from_ptr(address as *mut _).fetch_add(operand as u32, SeqCst).into())
            }
            (_, true) => Ok(AtomicU64::from_ptr(address as *mut _).fetch_add(operand, SeqCst)),
            (4, false) => AtomicU32::from_ptr(address as *mut _)
                .compare_exchange(old as u32, operand as u32, SeqCst, SeqCst)
                .map(u64::from)
                .map_err(u64::from),
            (_, false) => AtomicU64::from_ptr(address as *mut _)
                .compare_exchange(old, operand, SeqCst, SeqCst),
        }
    };
    found
}
