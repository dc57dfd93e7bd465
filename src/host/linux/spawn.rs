//! Starts a program under ptrace, through the shell and wrapper that were asked for.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::ptr;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::personality::{self, Persona};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{self, SigSet};
use nix::unistd::{self, ForkResult, Pid};

use super::sys::{self, Status};
use super::{refusal, terminal};
use crate::host::{Argument, Console, Error, Exit, Launch, Result, ResumeMode};

/// Returns the new process, stopped at the program's first instruction.
pub fn spawn(launch: &Launch, options: Options) -> Result<Pid> {
    let image = Image::new(launch)?;
    let system = |what: &str, errno: Errno| {
        Error::process(format!("Cannot {what}: {}", errno.desc())).with_errno(errno)
    };
    let (gate, opener) = unistd::pipe2(OFlag::O_CLOEXEC).map_err(|e| system("make a pipe", e))?;
    let null = File::open("/dev/null").ok().filter(|_| launch.console == Console::Stderr);
    // SAFETY: the child allocates nothing and takes no lock before it calls `exec` or `_exit`.
    let pid = match unsafe { unistd::fork() }.map_err(|e| system("start a process", e))? {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            drop(opener);
            image.become_program(launch, &gate, null.as_ref())
        }
    };
    // Only exec matters until the program proper begins: the shell's children are not ours.
    let startup = Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL;
    if let Err(errno) = ptrace::seize(pid, startup) {
        let reason = refusal::explain(pid, errno);
        drop(opener);
        sys::wait(Some(pid), true);
        return Err(
            Error::process(format!("Cannot trace the new program: {reason}")).with_errno(errno)
        );
    }
    if launch.console == Console::Foreground && unistd::setpgid(pid, pid).is_ok() {
        terminal::give_to(pid);
    }
    unistd::write(&opener, b"!").map_err(|e| system("release the new process", e))?;
    let execs = 1 + usize::from(launch.through_shell) + usize::from(!launch.wrapper.is_empty());
    run_through_execs(pid, execs)?;
    ptrace::setoptions(pid, options | startup).map_err(|e| system("trace the new program", e))?;
    Ok(pid)
}

/// Runs to the end of the last `execve`, so that registers written now are not overwritten.
fn run_through_execs(pid: Pid, mut execs: usize) -> Result<()> {
    loop {
        let signal = match sys::wait(Some(pid), true).map(|(_, status)| status) {
            Some(Status::Gone(Exit::Status(code))) => {
                return Err(Error::process(format!(
                    "During startup program exited with code {code}."
                )));
            }
            Some(Status::Gone(Exit::Signal(signal))) => {
                return Err(Error::process(format!(
                    "During startup program terminated with {signal}."
                )));
            }
            None => return Err(Error::process("During startup program vanished.")),
            Some(_) if execs == 0 => return Ok(()),
            Some(Status::Event(libc::PTRACE_EVENT_EXEC, _)) => {
                execs -= 1;
                None
            }
            Some(Status::Signal(signal)) => Some(signal),
            Some(_) => None,
        };
        let mode = if execs == 0 { ResumeMode::Step } else { ResumeMode::Run };
        // If this fails the process was killed, which the next wait reports.
        let _ = sys::resume(pid, mode, signal);
    }
}

/// Everything that the child needs, made before the fork.
struct Image {
    arguments: CStrings,
    environment: CStrings,
    directory: Option<CString>,
}

/// Strings, and the null-terminated array of pointers to them that `exec` takes.
struct CStrings {
    strings: Vec<CString>,
    pointers: Vec<*const libc::c_char>,
}

impl CStrings {
    fn new(words: impl IntoIterator<Item = OsString>) -> Result<Self> {
        let strings = words.into_iter().map(c_string).collect::<Result<Vec<_>>>()?;
        let pointers = strings.iter().map(|s| s.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { strings, pointers })
    }
}

fn c_string(text: OsString) -> Result<CString> {
    CString::new(text.into_vec())
        .map_err(|_| Error::process("An argument, variable or directory contains a NUL byte."))
}

impl Image {
    fn new(launch: &Launch) -> Result<Self> {
        let assignment =
            |(name, value): &(OsString, OsString)| [name.as_os_str(), value].join(OsStr::new("="));
        Ok(Self {
            arguments: CStrings::new(command_line(launch))?,
            environment: CStrings::new(launch.environment.iter().map(assignment))?,
            directory: launch.directory.clone().map(|d| c_string(d.into())).transpose()?,
        })
    }

    fn become_program(&self, launch: &Launch, gate: &OwnedFd, null: Option<&File>) -> ! {
        if unistd::read(gate, &mut [0]) != Ok(1) {
            // SAFETY: `_exit` has no preconditions.
            unsafe { libc::_exit(127) }
        }
        // None of these is worth refusing to start for.
        let _ = SigSet::empty().thread_set_mask();
        crate::host::limits::restore_descriptor_limit();
        // SAFETY: the default action runs none of our code. Rust's runtime ignores this signal.
        let _ = unsafe { signal::signal(signal::SIGPIPE, signal::SigHandler::SigDfl) };
        match launch.console {
            Console::Foreground => {}
            Console::Shared => drop(unistd::setsid()),
            // SAFETY: these replace the child's own standard descriptors.
            Console::Stderr => unsafe {
                libc::setpgid(0, 0);
                libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
                match null {
                    Some(null) => libc::dup2(null.as_raw_fd(), libc::STDIN_FILENO),
                    None => libc::close(libc::STDIN_FILENO),
                };
            },
        }
        let fixed = |persona: Persona| personality::set(persona | Persona::ADDR_NO_RANDOMIZE);
        if !launch.randomize_addresses && personality::get().and_then(fixed).is_err() {
            complain(&[b"warning: cannot turn address randomization off"]);
        }
        if let Some(directory) = &self.directory
            && unistd::chdir(directory.as_c_str()).is_err()
        {
            complain(&[b"Error changing to ", directory.as_bytes()]);
        } else {
            let (arguments, environment) = (&self.arguments.pointers, &self.environment.pointers);
            // SAFETY: both arrays end in null, and point into strings that `self` keeps alive.
            unsafe { libc::execvpe(arguments[0], arguments.as_ptr(), environment.as_ptr()) };
            complain(&[b"Cannot exec ", self.arguments.strings[0].as_bytes()]);
        }
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(127) }
    }
}

/// Prints a message, less its control characters, and `errno`, without allocating.
fn complain(parts: &[&[u8]]) {
    let reason = Errno::last().desc().as_bytes();
    let pieces = parts.iter().flat_map(|part| part.split(u8::is_ascii_control));
    for piece in pieces.chain([b": ", reason, b"\n"]) {
        let _ = unistd::write(std::io::stderr(), piece);
    }
}

fn command_line(launch: &Launch) -> Vec<OsString> {
    let wrapper = launch.wrapper.iter().cloned();
    if !launch.through_shell {
        let arguments = launch.arguments.iter().flat_map(Argument::words);
        return wrapper.chain([launch.program.clone()]).chain(arguments).collect();
    }
    let arguments = launch.arguments.iter().map(|argument| match argument {
        Argument::Literal(word) => quote(word),
        Argument::Shell(text) => text.clone(),
    });
    let script: Vec<OsString> = std::iter::once("exec".into())
        .chain(wrapper)
        .chain([quote(&launch.program)])
        .chain(arguments)
        .collect();
    let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty());
    vec![shell.unwrap_or_else(|| "/bin/sh".into()), "-c".into(), script.join(OsStr::new(" "))]
}

/// Makes one word that a shell takes as it is.
pub fn quote(word: &OsStr) -> OsString {
    let pieces: Vec<_> = word.as_bytes().split(|byte| *byte == b'\'').collect();
    OsString::from_vec([&b"'"[..], &pieces.join(&b"'\\''"[..]), b"'"].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_word_survives_the_shell() {
        let word = OsStr::from_bytes(b"it's $HOME; `x` \"*\" \\ \n\xff");
        let script = [OsStr::new("printf %s"), &quote(word)].join(OsStr::new(" "));
        let output = std::process::Command::new("sh").arg("-c").arg(script).output().unwrap();
        assert_eq!(output.stdout, word.as_bytes());
    }
}
