//! gdb numbers signals in its own way, whatever the system.

use crate::host::Signal;

const UNKNOWN: u8 = 143;

/// Linux's signals from 1 to 31. gdb has no name for SIGSTKFLT.
const CLASSIC: [u8; 31] = [
    1, 2, 3, 4, 5, 6, 10, 8, 9, 30, 11, 31, 13, 14, 15, UNKNOWN, 20, 19, 17, 18, 21, 22, 16, 24,
    25, 26, 27, 28, 23, 32, 12,
];

pub fn to_gdb(signal: Signal) -> u8 {
    match signal.0 {
        number @ 1..=31 => CLASSIC[number as usize - 1],
        32 => 77,
        number @ 33..=63 => number as u8 + 12,
        64 => 78,
        _ => UNKNOWN,
    }
}

/// The signal that is reported under one of gdb's numbers.
pub fn from_gdb(number: u64) -> Option<Signal> {
    (1..=64).map(Signal).find(|signal| u64::from(to_gdb(*signal)) == number)
}

/// The signal to send for one of gdb's numbers.
pub fn to_send(number: u64) -> Option<Signal> {
    /// Another name for SIGIO.
    const POLL: u64 = 33;
    if number == POLL { Some(Signal(libc::SIGIO)) } else { from_gdb(number) }
}
