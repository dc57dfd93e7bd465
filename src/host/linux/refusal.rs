//! Works out why the kernel would not let us trace a process, and what to do about it.

use nix::errno::Errno;
use nix::unistd::{Pid, geteuid, getpid};

use super::procfs::{is_dead, status_field};

const CAP_SYS_PTRACE: u32 = 19;

pub fn explain(pid: Pid, errno: Errno) -> String {
    match cause(pid).filter(|_| errno != Errno::ESRCH) {
        Some(cause) => format!("{}: {cause}", errno.desc()),
        None => errno.desc().to_owned(),
    }
}

fn cause(pid: Pid) -> Option<String> {
    if pid == getpid() {
        return Some("that is this server".into());
    }
    if let Some(tracer) = status_field(pid, "TracerPid").filter(|tracer| tracer != "0") {
        return Some(format!("process {tracer} is already tracing it; detach that debugger first"));
    }
    if is_dead(pid) {
        return Some("it has already ended".into());
    }
    let capabilities = u64::from_str_radix(&status_field(getpid(), "CapEff")?, 16).ok()?;
    let privileged = capabilities & 1 << CAP_SYS_PTRACE != 0;
    let owners = status_field(pid, "Uid")?;
    let me = geteuid().to_string();
    if let Some(owner) = owners.split_whitespace().find(|owner| *owner != me && !privileged) {
        return Some(format!(
            "it belongs to user {owner}; run as that user, or with CAP_SYS_PTRACE \
             (in a container: --cap-add=SYS_PTRACE)"
        ));
    }
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let cause = match (yama.trim(), privileged) {
        ("3", _) => "kernel.yama.ptrace_scope is 3, which forbids all tracing until a reboot",
        ("2", false) => "kernel.yama.ptrace_scope is 2; run with CAP_SYS_PTRACE, or set it to 0",
        ("1", false) => {
            "kernel.yama.ptrace_scope is 1, so only a parent may trace it; launch it under \
             wavestub, or run `sudo sysctl kernel.yama.ptrace_scope=0`"
        }
        _ if status_field(getpid(), "Seccomp")? == "2" => {
            "a seccomp filter may forbid ptrace; in a container, add --cap-add=SYS_PTRACE"
        }
        (_, false) => "it is not dumpable, or has more capabilities; run with CAP_SYS_PTRACE",
        _ => return None,
    };
    Some(cause.into())
}
