//! Thread ids as packets have them: `TID`, or with multiprocess support `pPID.TID`.

use super::text::number;
use crate::host::{Pid, ThreadId};

pub fn format_thread(thread: ThreadId, multiprocess: bool) -> String {
    let (pid, tid) = (thread.pid.as_raw(), thread.tid.as_raw());
    if multiprocess { format!("p{pid:x}.{tid:x}") } else { format!("{tid:x}") }
}

pub fn parse_pid(digits: &str) -> Option<Pid> {
    number(digits).and_then(|pid| pid.try_into().ok()).filter(|pid| *pid > 0).map(Pid::from_raw)
}

/// The process and the thread that an id names. Each is `None` if the id leaves it out, or has `-1`
/// (all) or `0` (any) for it.
pub fn parse_pid_and_tid(text: &str) -> Option<(Option<Pid>, Option<Pid>)> {
    let part = |digits| match digits {
        "-1" | "0" => Some(None),
        _ => parse_pid(digits).map(Some),
    };
    let Some(both) = text.strip_prefix('p') else { return Some((None, part(text)?)) };
    let (pid, tid) = both.split_once('.').unwrap_or((both, "-1"));
    Some((part(pid)?, part(tid)?))
}
