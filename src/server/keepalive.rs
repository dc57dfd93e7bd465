//! Keeps a client waiting while the server is busy.
//!
//! gdb gives up on a reply after three silences of `remotetimeout`, and then takes it for the next
//! packet's. Large code objects and slow drivers can take longer. A byte outside any packet means
//! nothing to a client, and ends a silence.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// The first beat comes within two of these, and gdb's shortest timeout is a second.
const INTERVAL: Duration = Duration::from_millis(400);

/// Has a thread only while the server works, or has just done so.
#[derive(Clone, Default)]
pub struct KeepAlive(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The client's connection, and when the work began.
    work: Option<(Arc<File>, Instant)>,
    has_thread: bool,
}

impl KeepAlive {
    /// `work` must not write to `output`.
    pub fn during<T>(&self, output: &Arc<File>, work: impl FnOnce() -> T) -> T {
        let mut state = self.state();
        state.work = Some((Arc::clone(output), Instant::now()));
        if !state.has_thread {
            let keepalive = self.clone();
            state.has_thread = thread::Builder::new().spawn(move || keepalive.beat()).is_ok();
        }
        drop(state);
        let result = work();
        self.state().work = None;
        result
    }

    fn beat(&self) {
        loop {
            thread::sleep(INTERVAL);
            let mut state = self.state();
            let Some((output, since)) = &state.work else {
                state.has_thread = false;
                return;
            };
            if since.elapsed() >= INTERVAL {
                // The server learns of a broken connection when it replies.
                let _ = output.as_ref().write(b" ");
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
