//! Makes the driver's calls on a thread of their own, so that one which never returns costs only the GPU.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use nix::sys::eventfd::{EfdFlags, EventFd};

use super::request::{Answer, Driver, Function, Request};
use crate::gpu::{Error, Result};
use crate::interruption;

/// A call of the driver that takes longer is taken to hang.
const MAX_CALL_WAIT: Duration = Duration::from_secs(15);
/// The same, for a call that holds up Ctrl-C. On a full GPU, the slowest takes a third of a second.
const MAX_INTERRUPTED_WAIT: Duration = Duration::from_secs(2);
const INTERRUPT_CHECK: Duration = Duration::from_millis(100);
/// Most calls take less time than it takes to wake a thread, so the server spins for an answer, and
/// the driver's thread for the next request.
const ANSWER_SPIN: Duration = Duration::from_micros(500);
const REQUEST_SPIN: Duration = Duration::from_micros(50);

pub struct Live {
    requests: Sender<Vec<Request>>,
    answers: Receiver<Result<Vec<Answer>>>,
    notifier: File,
    spin: Duration,
    /// Why a call was given up. Its answer may yet come, and would be taken for a later one's.
    hang: Option<Error>,
}

/// A descriptor for the driver's callback to write to.
pub fn new_notifier() -> io::Result<File> {
    Ok(OwnedFd::from(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?).into())
}

pub fn cannot_start(error: io::Error) -> Error {
    Error::Lost(format!("cannot start to call the driver: {error}"))
}

impl Live {
    pub fn new(
        notifier: File,
        mut perform: impl FnMut(Vec<Request>) -> Result<Vec<Answer>> + Send + 'static,
    ) -> io::Result<Self> {
        let ((requests, inbox), (outbox, answers)) = (mpsc::channel(), mpsc::channel());
        let may_spin = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
        let [request_spin, spin] =
            [REQUEST_SPIN, ANSWER_SPIN].map(|spin| spin * u32::from(may_spin));
        let serve = move || {
            while let Some(batch) = spin_for(&inbox, request_spin).or_else(|| inbox.recv().ok()) {
                let _ = outbox.send(perform(batch));
            }
        };
        std::thread::Builder::new().name("nvidia".into()).spawn(serve)?;
        Ok(Self { requests, answers, notifier, spin, hang: None })
    }

    fn await_answers(&mut self, function: Function) -> Result<Vec<Answer>> {
        let start = Instant::now();
        loop {
            let is_interrupted = || interruption::has_come_since(start - MAX_INTERRUPTED_WAIT / 2);
            match self.answers.recv_timeout(INTERRUPT_CHECK) {
                Ok(answers) => return answers,
                Err(RecvTimeoutError::Timeout) if start.elapsed() < MAX_INTERRUPTED_WAIT => {}
                Err(RecvTimeoutError::Timeout)
                    if start.elapsed() < MAX_CALL_WAIT && !is_interrupted() => {}
                Err(_) => break,
            }
        }
        let seconds = start.elapsed().as_secs();
        let text = format!("the driver's {function:?} has not returned in {seconds} s");
        Err(self.hang.insert(Error::Lost(text)).clone())
    }
}

fn spin_for<T>(channel: &Receiver<T>, time: Duration) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < time {
        if let Ok(message) = channel.try_recv() {
            return Some(message);
        }
        // A yield would hand a whole time slice to any busy thread on this core.
        std::hint::spin_loop();
    }
    None
}

impl Driver for Live {
    fn call(&mut self, request: Request) -> Result<Answer> {
        Ok(self.call_all(vec![request])?.pop().unwrap_or_default())
    }

    fn call_all(&mut self, requests: Vec<Request>) -> Result<Vec<Answer>> {
        let Some(function) = requests.first().map(|it| it.function) else { return Ok(Vec::new()) };
        self.hang.clone().map_or(Ok(()), Err)?;
        let _ = self.requests.send(requests);
        spin_for(&self.answers, self.spin).unwrap_or_else(|| self.await_answers(function))
    }

    fn notifier(&self) -> Option<BorrowedFd<'_>> {
        Some(self.notifier.as_fd())
    }

    fn take_notification(&mut self) -> bool {
        self.notifier.read(&mut [0; 8]).is_ok()
    }
}
