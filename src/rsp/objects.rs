//! The objects that a client reads in pieces with `qXfer`.

use std::fmt::Write;
use std::os::unix::ffi::OsStringExt;

use super::framing::{escape, unescape};
use super::text::{number, numbers, xml};
use super::threads::parse_pid;
use super::{Failure, Reply, Required, Session, files, refusal, say};
use crate::host::{Pid, tables};

/// Those that gdbstub serves.
const KNOWN_TO_STUB: [&str; 5] = ["features", "auxv", "exec-file", "libraries-svr4", "memory-map"];

impl Session {
    pub(super) fn read_object(&mut self, packet: &str, arguments: &str) -> Reply {
        let fields: Vec<_> = arguments.split(':').collect();
        let [object, "read", annex, range] = fields[..] else { return Err(Failure::Unknown) };
        let [offset, length] = numbers(range).required()?;
        // The pieces must fit together, though the program may run in between.
        let name = format!("{object}:{annex}");
        if offset == 0 || self.target.object_name != name {
            self.target.object = self.make_object(object, annex)?;
            self.target.object_name = name;
        }
        let is_last = offset.saturating_add(length) >= self.target.object.len() as u64;
        let mut reply = if KNOWN_TO_STUB.contains(&object) {
            self.ask_stub(packet.as_bytes())?.required()?
        } else {
            let mut reply = b"m".to_vec();
            escape(&mut reply, self.target.piece(offset, length as usize));
            reply
        };
        // Saying that a piece is the last saves a round trip.
        if let Some(mark @ b'm') = reply.first_mut().filter(|_| is_last) {
            *mark = b'l';
        }
        say(reply)
    }

    fn make_object(&mut self, object: &str, annex: &str) -> Result<Vec<u8>, Failure> {
        let thread = self.selected();
        Ok(match (object, annex) {
            ("features", "target.xml") => {
                self.debugger().description(thread.ok().map(|t| t.pid)).xml.clone().into()
            }
            ("features", _) => return Err(refusal("there is no such description")),
            ("threads", "") => self.thread_list_xml().into(),
            ("auxv", "") => self.debugger().host().auxiliary_vector(thread?.pid)?,
            ("siginfo", "") => self.debugger().host().signal_info(thread?)?,
            ("libraries-svr4", "") => self.library_list_xml(thread?.pid)?.into(),
            // lldb 19 would take the region around the vDSO for its size, and run out of memory.
            ("memory-map", "") if self.connection.lldb.is_some() => return Err(Failure::Unknown),
            ("memory-map", "") => self.memory_map_xml(thread?.pid)?.into(),
            ("osdata", _) => os_data_xml(annex).into(),
            ("exec-file", _) => {
                let pid = if annex.is_empty() { thread?.pid } else { parse_pid(annex)? };
                self.debugger().host().executable(pid)?.into_os_string().into_vec()
            }
            _ => return Err(Failure::Unknown),
        })
    }

    fn library_list_xml(&mut self, pid: Pid) -> Result<String, Failure> {
        let mut list = self.target.client.list_libraries(&mut self.target.debugger, pid)?;
        self.store_shadows(&mut list.libraries)?;
        let mut text = String::from("<library-list-svr4 version=\"1.0\"");
        text.extend(list.main.map(|main| format!(" main-lm=\"{main:#x}\"")));
        text += ">\n";
        for library in list.libraries {
            // gdb 13 and 16 throw the whole list away if one entry lacks `lmid`.
            let _ = writeln!(
                text,
                "<library name=\"{}\" lm=\"{:#x}\" l_addr=\"{:#x}\" l_ld=\"{:#x}\" lmid=\"{:#x}\"/>",
                xml(&files::name_for_client(&library.name)),
                library.link_map,
                library.bias,
                library.dynamic,
                library.namespace,
            );
        }
        Ok(text + "</library-list-svr4>\n")
    }

    /// gdb refuses addresses that no region has, so the host's fill the gaps between the GPU's.
    fn memory_map_xml(&mut self, pid: Pid) -> Result<String, Failure> {
        let regions = self.debugger().regions(pid);
        // gdb warns of an empty map, and takes a refusal quietly.
        if regions.is_empty() {
            return Err(refusal("the program has no GPU"));
        }
        let mut starts: Vec<_> =
            regions.iter().flat_map(|region| [region.start, region.end]).collect();
        starts.push(0);
        starts.sort_unstable();
        starts.dedup();
        let mut text = String::from("<memory-map>\n");
        for (start, end) in starts.iter().zip(starts.iter().skip(1).chain(&[0])) {
            let length = end.wrapping_sub(*start);
            let _ = writeln!(
                text,
                "<memory type=\"ram\" start=\"{start:#x}\" length=\"{length:#x}\"/>"
            );
        }
        Ok(text + "</memory-map>\n")
    }

    pub(super) fn write_signal_info(&mut self, arguments: &[u8]) -> Reply {
        let colon = arguments.iter().position(|byte| *byte == b':').required()?;
        let offset = str::from_utf8(&arguments[..colon]).ok().and_then(number).required()?;
        let data = unescape(&arguments[colon + 1..]);
        let thread = self.selected()?;
        let mut info = self.debugger().host().signal_info(thread)?;
        let part = info.get_mut(offset as usize..).required()?;
        let count = part.len().min(data.len());
        part[..count].copy_from_slice(&data[..count]);
        self.debugger().host().set_signal_info(thread, &info)?;
        say(format!("{count:x}"))
    }
}

fn os_data_xml(kind: &str) -> String {
    let kind = if kind.is_empty() { "types" } else { kind };
    // gdb has its own words for a kind that yields nothing.
    let Some(table) = tables::table(kind) else { return String::new() };
    let mut text = format!("<osdata type=\"{kind}\">\n");
    for row in table {
        let column = |(name, value): &(String, String)| {
            format!("<column name=\"{}\">{}</column>", xml(name), xml(value))
        };
        let _ = writeln!(text, "<item>{}</item>", row.iter().map(column).collect::<String>());
    }
    text + "</osdata>\n"
}
