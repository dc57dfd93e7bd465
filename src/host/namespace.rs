//! Processes that have one id in their container and another on the node.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::unistd::{Uid, geteuid};

use super::procfs::{numbers_in, status_field};
use super::{Error, Pid, Result};

/// Every process that this one can see.
pub fn processes() -> impl Iterator<Item = Pid> {
    numbers_in("/proc".as_ref()).map(Pid::from_raw)
}

/// A process's ids, from ours to that of its own container.
pub fn ids(pid: Pid) -> Vec<Pid> {
    let line = status_field(pid, "NSpid").unwrap_or(pid.to_string());
    line.split_whitespace().filter_map(|id| id.parse().ok().map(Pid::from_raw)).collect()
}

/// What tells a process's namespace of one kind, such as `net`, from all others.
pub fn identity(pid: Pid, kind: &str) -> Option<u64> {
    Some(fs::metadata(format!("/proc/{pid}/ns/{kind}")).ok()?.ino())
}

pub fn owner(pid: Pid) -> Option<Uid> {
    Some(Uid::from_raw(status_field(pid, "Uid")?.split_whitespace().nth(1)?.parse().ok()?))
}

/// The process that a field of another's status names, such as `PPid` or `TracerPid`.
pub fn relative(pid: Pid, field: &str) -> Option<Pid> {
    status_field(pid, field)?.parse().ok().filter(|id| *id > 0).map(Pid::from_raw)
}

/// The processes in containers below ours that have this id there.
fn inside_containers(id: Pid) -> Vec<Pid> {
    processes()
        .filter(|pid| is_ours(*pid) && ids(*pid).iter().skip(1).any(|own| *own == id))
        .collect()
}

fn is_ours(pid: Pid) -> bool {
    geteuid().is_root() || owner(pid) == Some(geteuid())
}

/// Nobody means init, a thread of the kernel's, or the shell that they typed the id into.
fn is_plausible(pid: Pid) -> bool {
    let mut ancestors = std::iter::successors(Some(Pid::this()), |pid| relative(*pid, "PPid"));
    is_ours(pid)
        && fs::read_link(format!("/proc/{pid}/exe")).is_ok()
        && ancestors.all(|other| other != pid)
}

/// Our id for the process that the user means by an id of ours or of a container's. One that
/// `is_preferred` goes first.
pub fn resolve(id: Pid, is_preferred: impl Fn(Pid) -> bool) -> Result<Pid> {
    let mut inner = inside_containers(id);
    if is_preferred(id) {
        return Ok(id);
    } else if inner.iter().any(|pid| is_preferred(*pid)) {
        inner.retain(|pid| is_preferred(*pid));
    } else if is_plausible(id) {
        return Ok(id);
    }
    match inner[..] {
        [] => Ok(id),
        [pid] => Ok(pid),
        _ => {
            let name =
                |pid: &Pid| format!("{pid} ({})", status_field(*pid, "Name").unwrap_or_default());
            let all = inner.iter().map(name).collect::<Vec<_>>().join(", ");
            Err(Error::request(format!(
                "several containers have a process {id}; here they are {all}"
            )))
        }
    }
}
