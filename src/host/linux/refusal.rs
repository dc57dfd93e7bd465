//! Whether the kernel lets us trace a process, and if not, why not and what to do about it.

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, getegid, geteuid, getpid};

use crate::diagnosis::{Check, Finding, Machine, Status};
use crate::host::procfs::{is_dead, status_field};

const CAP_SYS_PTRACE: u32 = 19;
const WITH_CAPABILITY: &str = "with CAP_SYS_PTRACE (in a container: --cap-add=SYS_PTRACE)";

const PROCESS: Check<'_> = Check { name: "ptrace.process", needed: "a running process" };
const TRACER: Check<'_> =
    Check { name: "ptrace.tracer", needed: "a process that nothing else traces" };
const OWNER: Check<'_> =
    Check { name: "ptrace.owner", needed: "the same user and group, or CAP_SYS_PTRACE" };
const CAPABILITY: Check<'_> = Check { name: "ptrace.capability", needed: "CAP_SYS_PTRACE" };
const YAMA: Check<'_> =
    Check { name: "ptrace.yama", needed: "a kernel.yama.ptrace_scope that allows it" };
const SECCOMP: Check<'_> =
    Check { name: "ptrace.seccomp", needed: "a seccomp profile that allows ptrace" };
const PERMISSION: Check<'_> =
    Check { name: "ptrace.permission", needed: "the kernel's leave to use ptrace" };

/// Why an attach has failed, and the remedy, for its message.
pub fn explain(pid: Pid, errno: Errno) -> String {
    match cause(Some(pid), errno) {
        _ if errno == Errno::ESRCH => errno.desc().to_owned(),
        Finding { found, remedy, .. } => {
            format!("{}: {found}; {}", errno.desc(), remedy.unwrap_or_default())
        }
    }
}

/// Tries ptrace on this process, or else on a child of ours. The process is not stopped.
pub fn check(pid: Option<Pid>) -> Vec<Finding> {
    let attempt = || pid.map_or_else(ptrace::traceme, |pid| ptrace::seize(pid, Options::empty()));
    if let Err(errno) = in_a_child(attempt) {
        return vec![cause(pid, errno)];
    }
    let what = pid.map_or("a program that wavestub starts".into(), |pid| format!("process {pid}"));
    let limit = yama(false).filter(|_| pid.is_none());
    let works = limit.as_ref().is_none_or(|limit| limit.status != Status::Problem);
    works.then(|| PERMISSION.ok(format!("{what} can be traced"))).into_iter().chain(limit).collect()
}

/// A seccomp filter may answer by killing the caller.
#[allow(unsafe_code)]
fn in_a_child(call: impl Fn() -> nix::Result<()>) -> nix::Result<()> {
    // SAFETY: the child makes one system call and exits, touching no lock.
    match unsafe { nix::unistd::fork() }? {
        // SAFETY: `_exit` runs nothing of the parent's.
        ForkResult::Child => unsafe {
            libc::_exit(call().map_or_else(|errno| errno as i32, |()| 0))
        },
        ForkResult::Parent { child } => match waitpid(child, None)? {
            WaitStatus::Exited(_, 0) => Ok(()),
            WaitStatus::Exited(_, errno) => Err(Errno::from_raw(errno)),
            _ => Err(Errno::ENOSYS),
        },
    }
}

fn is_privileged() -> bool {
    capabilities(getpid(), "CapEff") & 1 << CAP_SYS_PTRACE != 0
}

fn capabilities(pid: Pid, set: &str) -> u64 {
    status_field(pid, set).and_then(|bits| u64::from_str_radix(&bits, 16).ok()).unwrap_or(0)
}

/// Why ptrace has been refused. With no process given, a new child was refused.
fn cause(pid: Option<Pid>, errno: Errno) -> Finding {
    let subject = pid.unwrap_or_else(getpid);
    let known = filtered()
        .or_else(|| pid.and_then(absent))
        .or_else(|| traced(subject, pid.is_none()))
        .or_else(|| pid.filter(|_| !is_privileged()).and_then(foreign))
        .or_else(|| pid.filter(|_| !is_privileged()).and_then(undumpable))
        .or_else(|| yama(pid.is_some()).filter(|limit| limit.status == Status::Problem));
    known.unwrap_or_else(|| {
        PERMISSION.problem(
            format!("the kernel refuses ptrace ({})", errno.desc()),
            "look for a denial by SELinux (deny_ptrace) or AppArmor in `dmesg`",
        )
    })
}

/// Left alone, the kernel answers that there is no process 0.
fn filtered() -> Option<Finding> {
    let has_filter = status_field(getpid(), "Seccomp").is_some_and(|mode| mode != "0");
    let attempt = || ptrace::seize(Pid::from_raw(0), Options::empty());
    (has_filter && in_a_child(attempt) != Err(Errno::ESRCH)).then(|| {
        SECCOMP.problem(
            "a seccomp filter forbids ptrace",
            "in a container add --cap-add=SYS_PTRACE or --security-opt seccomp=unconfined; in a \
             systemd unit, SystemCallFilter=@debug",
        )
    })
}

fn absent(pid: Pid) -> Option<Finding> {
    let remedy = "name another; in a container, its PID is not the node's";
    if pid == getpid() {
        return Some(PROCESS.problem("that is this server", remedy));
    }
    is_dead(pid)
        .then(|| PROCESS.problem(format!("process {pid} does not exist, or has ended"), remedy))
}

fn traced(pid: Pid, is_ourselves: bool) -> Option<Finding> {
    let tracer = status_field(pid, "TracerPid").filter(|tracer| tracer != "0")?;
    let what = if is_ourselves { "wavestub and its children" } else { "it" };
    let found = format!("process {tracer} is already tracing {what}");
    Some(TRACER.problem(found, "detach that debugger first"))
}

fn foreign(pid: Pid) -> Option<Finding> {
    for (field, kind, mine) in
        [("Uid", "user", geteuid().as_raw()), ("Gid", "group", getegid().as_raw())]
    {
        let ids = status_field(pid, field)?;
        if let Some(other) = ids.split_whitespace().take(3).find(|id| id.parse() != Ok(mine)) {
            let remedy = format!("run as that {kind}, or {WITH_CAPABILITY}");
            return Some(OWNER.problem(format!("it belongs to {kind} {other}"), remedy));
        }
    }
    (capabilities(pid, "CapPrm") & !capabilities(getpid(), "CapPrm") != 0).then(|| {
        let found = "it has capabilities that we lack, and we lack CAP_SYS_PTRACE";
        CAPABILITY.problem(found, format!("run {WITH_CAPABILITY}"))
    })
}

/// Yama does not guard this file, so relaxing Yama would not help.
fn undumpable(pid: Pid) -> Option<Finding> {
    std::fs::File::open(format!("/proc/{pid}/auxv")).is_err().then(|| {
        let found = "it is not dumpable, and we lack CAP_SYS_PTRACE";
        CAPABILITY.problem(found, format!("run {WITH_CAPABILITY}"))
    })
}

/// What Yama has against launching, or against attaching.
fn yama(is_attach: bool) -> Option<Finding> {
    let scope = Machine::here().read("/proc/sys/kernel/yama/ptrace_scope")?;
    let found = |what| format!("kernel.yama.ptrace_scope is {scope}, {what}");
    let lower = "have an administrator run `sysctl kernel.yama.ptrace_scope=0`";
    match scope.as_str() {
        "3" => Some(YAMA.problem(
            found("which forbids all tracing"),
            "have it lowered in /etc/sysctl.d; only a reboot makes that take effect",
        )),
        _ if is_privileged() => None,
        "2" => {
            let remedy = format!("run {WITH_CAPABILITY}, or {lower}");
            Some(YAMA.problem(found("so tracing needs CAP_SYS_PTRACE"), remedy))
        }
        "1" => {
            let remedy =
                format!("run {WITH_CAPABILITY}, or launch the program under wavestub, or {lower}");
            let limit = YAMA.warning(found("so a running program cannot be attached to"), remedy);
            Some(if is_attach { Finding { status: Status::Problem, ..limit } } else { limit })
        }
        _ => None,
    }
}
