//! A process that holds the driver's library for one more program, since a copy of that serves only one.
//!
//! The helper is this executable. Its input is a socket for requests and answers, and its output is
//! the notifier.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use serde::Serialize;

use super::library::Library;
use super::live::{self, Live};
use super::request::{Answer, Driver, Request};
use crate::gpu::{Error, HELPER_VARIABLE, Result};

type Reply = std::result::Result<Vec<Answer>, String>;

/// Returns the helper's process id too. It ends when the driver is dropped.
pub fn start(vendor: &str) -> io::Result<(Live, u32)> {
    let ((ours, theirs), notifier) = (UnixStream::pair()?, live::new_notifier()?);
    let mut command = Command::new("/proc/self/exe");
    command.arg0("wavestub").env(HELPER_VARIABLE, vendor).process_group(0);
    command.stdin(OwnedFd::from(theirs)).stdout(notifier.try_clone()?).stderr(Stdio::null());
    // The host's wait for its tracees collects it.
    let pid = command.spawn()?.id();
    let mut socket = BufReader::new(ours);
    let relay = move |requests: Vec<Request>| {
        let reply =
            send(socket.get_ref(), &requests).and_then(|()| rmp_serde::from_read(&mut socket).ok());
        let answers: Reply =
            reply.unwrap_or(Err("the process that calls the driver has died".into()));
        let pairs = answers.map_err(Error::Lost)?.into_iter().zip(&requests);
        Ok(pairs.map(|(answer, request)| answer.padded(request)).collect())
    };
    Ok((Live::new(notifier, relay)?, pid))
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> Option<()> {
    socket.write_all(&rmp_serde::to_vec(message).ok()?).ok()
}

/// The helper's whole life.
pub fn serve() -> Option<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    let notifier = File::from(io::stdout().as_fd().try_clone_to_owned().ok()?);
    let (mut input, mut driver) = (BufReader::new(&socket), None);
    // The library may be started only once the program has been told of its debugger.
    let start = || -> Result<Live> {
        Library::open()?.start(Some(notifier.try_clone().map_err(live::cannot_start)?))
    };
    loop {
        let requests: Vec<Request> = rmp_serde::from_read(&mut input).ok()?;
        let answers = match driver.get_or_insert_with(start) {
            Ok(driver) => driver.call_all(requests),
            Err(error) => Err(error.clone()),
        };
        let trim = |answers: Vec<Answer>| answers.into_iter().map(Answer::trimmed).collect();
        let reply: Reply = answers.map(trim).map_err(|error| error.to_string());
        send(&socket, &reply)?;
    }
}
