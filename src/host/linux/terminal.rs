//! Lends the server's terminal to a program, so that it can read input and take Ctrl-C.

use std::io::stderr;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{self, Pid};

/// Makes `group` the foreground job, if the server is that now.
pub fn give_to(group: Pid) {
    if unistd::tcgetpgrp(stderr()) == Ok(unistd::getpgrp()) {
        set_foreground(group);
    }
}

/// Takes the terminal back, if `group` has it.
pub fn take_from(group: Pid) {
    if unistd::tcgetpgrp(stderr()) == Ok(group) {
        set_foreground(unistd::getpgrp());
    }
}

fn set_foreground(group: Pid) {
    // A background job that writes to its terminal, or claims it, would be stopped by this signal.
    let _ = SigSet::from(Signal::SIGTTOU).thread_block();
    let _ = unistd::tcsetpgrp(stderr(), group);
}
