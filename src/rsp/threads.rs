//! Thread ids, and the packets that select and list threads.

use std::fmt::Write;

use super::text::{hex, number, xml};
use super::{Failure, Reply, Required, Session, ok, refusal, say};
use crate::debugger::Selector;
use crate::host::{Pid, ThreadId};

const THREADS_IN_A_PACKET: usize = 512;

pub fn parse_pid(digits: &str) -> Result<Pid, Failure> {
    number(digits)
        .and_then(|pid| pid.try_into().ok())
        .filter(|pid| *pid > 0)
        .map(Pid::from_raw)
        .required()
}

impl Session {
    pub(super) fn thread_name(&self, thread: ThreadId) -> String {
        let (pid, tid) = (thread.pid.as_raw(), thread.tid.as_raw());
        if self.connection.multiprocess { format!("p{pid:x}.{tid:x}") } else { format!("{tid:x}") }
    }

    /// Zero, for any thread, comes out as all of them.
    pub(super) fn parse_selector(&mut self, text: &str) -> Result<Selector, Failure> {
        let part = |digits| match digits {
            "-1" | "0" => Ok(None),
            _ => parse_pid(digits).map(Some),
        };
        let (pid, tid) = match text.strip_prefix('p') {
            Some(both) => {
                let (pid, tid) = both.split_once('.').unwrap_or((both, "-1"));
                (part(pid)?, part(tid)?)
            }
            None => (None, part(text)?),
        };
        Ok(match (pid, tid) {
            (None, None) => Selector::All,
            (Some(pid), None) => Selector::Process(pid),
            (_, Some(tid)) => {
                let pid =
                    pid.or_else(|| self.target.client.process_of(&mut self.target.debugger, tid));
                Selector::Thread(ThreadId {
                    pid: pid.ok_or_else(|| refusal("there is no such thread"))?,
                    tid,
                })
            }
        })
    }

    pub(super) fn parse_thread(&mut self, text: &str) -> Result<ThreadId, Failure> {
        match self.parse_selector(text)? {
            Selector::Thread(thread) => Ok(thread),
            _ => Err(Failure::Malformed),
        }
    }

    pub(super) fn select_thread(&mut self, arguments: &str) -> Reply {
        let (purpose, thread) = arguments.split_at_checked(1).required()?;
        let selector = self.parse_selector(thread)?;
        match purpose {
            "g" => self.target.client.select(&mut self.target.debugger, selector)?,
            "c" => self.connection.resumed = Some(selector),
            _ => return Err(Failure::Unknown),
        }
        ok()
    }

    pub(super) fn check_thread(&mut self, thread: &str) -> Reply {
        let thread = self.parse_thread(thread)?;
        if self.target.client.is_alive(&mut self.target.debugger, thread) {
            ok()
        } else {
            say("E01")
        }
    }

    pub(super) fn current_thread(&mut self) -> Reply {
        let thread = self.selected()?;
        say(format!("QC{}", self.thread_name(thread)))
    }

    fn refresh_threads(&mut self) {
        self.connection.threads = self.target.client.list_threads(&mut self.target.debugger);
        self.connection.threads_sent = 0;
    }

    pub(super) fn list_threads(&mut self, from_start: bool) -> Reply {
        if from_start {
            self.refresh_threads();
        }
        let rest = self.connection.threads.iter().skip(self.connection.threads_sent);
        let names: Vec<_> =
            rest.take(THREADS_IN_A_PACKET).map(|entry| self.thread_name(entry.id)).collect();
        self.connection.threads_sent += names.len();
        say(if names.is_empty() { "l".into() } else { format!("m{}", names.join(",")) })
    }

    /// For a gdb without XML. It stops asking after one empty answer, so host threads get a text
    /// too where there can be waves.
    pub(super) fn describe_thread(&mut self, thread: &str) -> Reply {
        let thread = self.parse_thread(thread)?;
        if self.debugger().regions(thread.pid).is_empty() {
            return Err(Failure::Unknown);
        }
        let entry = self.connection.threads.iter().find(|entry| entry.id == thread);
        let parts =
            entry.into_iter().flat_map(|entry| [entry.name.as_deref(), entry.remark.as_deref()]);
        let text = parts.flatten().collect::<Vec<_>>().join(", ").replace(char::is_control, "?");
        say(hex(if text.is_empty() { "new" } else { &text }.as_bytes()))
    }

    pub(super) fn thread_list_xml(&mut self) -> String {
        self.refresh_threads();
        let mut text = String::from("<threads>\n");
        for entry in &self.connection.threads {
            let _ = write!(text, "<thread id=\"{}\"", self.thread_name(entry.id));
            text.extend(entry.core.map(|core| format!(" core=\"{core}\"")));
            text.extend(entry.handle.map(|h| format!(" handle=\"{}\"", hex(&h.to_le_bytes()))));
            text.extend(entry.name.as_ref().map(|name| format!(" name=\"{}\"", xml(name))));
            let _ = match &entry.remark {
                Some(remark) => writeln!(text, ">{}</thread>", xml(remark)),
                None => writeln!(text, "/>"),
            };
        }
        text + "</threads>\n"
    }
}
