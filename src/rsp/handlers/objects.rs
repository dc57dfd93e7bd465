//! The objects that a client reads in pieces with `qXfer`.

use std::fmt::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use super::context::Context;
use super::threads;
use crate::diagnosis::describe;
use crate::host::libraries::Library;
use crate::host::{Pid, tables};
use crate::rsp::codec::framing::{escape, unescape};
use crate::rsp::codec::reply::{Failure, Reply, Required, refusal, say};
use crate::rsp::codec::text::{number, numbers, xml};
use crate::rsp::codec::thread_ids::parse_pid;
use crate::rsp::stub::{Target, name_for_client};

/// The objects that gdbstub serves.
const KNOWN_TO_STUB: [&str; 5] = ["features", "auxv", "exec-file", "libraries-svr4", "memory-map"];

pub fn read_object(context: &mut Context, packet: &str, arguments: &str) -> Reply {
    let fields: Vec<_> = arguments.split(':').collect();
    let [object, "read", annex, range] = fields[..] else { return Err(Failure::Unknown) };
    let [offset, length] = numbers(range).required()?;
    // The pieces must fit together, though the program may run in between.
    let name = format!("{object}:{annex}");
    if offset == 0 || context.target.object_name != name {
        context.target.object = make_object(context, object, annex)?;
        context.target.object_name = name;
    }
    let is_last = offset.saturating_add(length) >= context.target.object.len() as u64;
    let mut reply = if KNOWN_TO_STUB.contains(&object) {
        context.ask_stub(packet.as_bytes())?.required()?
    } else {
        let mut reply = b"m".to_vec();
        escape(&mut reply, context.target.piece(offset, length as usize));
        reply
    };
    // Saying that a piece is the last saves a round trip.
    if is_last && let Some(mark @ b'm') = reply.first_mut() {
        *mark = b'l';
    }
    say(reply)
}

fn make_object(context: &mut Context, object: &str, annex: &str) -> Result<Vec<u8>, Failure> {
    let thread = context.target.selected();
    Ok(match (object, annex) {
        ("features", "target.xml") => {
            context.target.debugger.description(thread.ok().map(|t| t.pid)).xml.clone().into()
        }
        ("features", _) => return Err(refusal("there is no such description")),
        ("threads", "") => threads::thread_list_xml(context).into(),
        ("auxv", "") => context.target.debugger.host().auxiliary_vector(thread?.pid)?,
        ("siginfo", "") => context.target.debugger.host().signal_info(thread?)?,
        ("libraries-svr4", "") => library_list_xml(context, thread?.pid)?.into(),
        // lldb 19 would take the region around the vDSO for its size, and run out of memory.
        ("memory-map", "") if context.connection.features.is_lldb => return Err(Failure::Unknown),
        ("memory-map", "") => memory_map_xml(&mut context.target, thread?.pid)?.into(),
        ("osdata", _) => os_data_xml(annex).into(),
        ("exec-file", _) => {
            let pid = if annex.is_empty() { thread?.pid } else { parse_pid(annex).required()? };
            context.target.debugger.host().executable(pid)?.into_os_string().into_vec()
        }
        _ => return Err(Failure::Unknown),
    })
}

/// Copies the shadows among some libraries to files of this machine, and renames them to match.
fn store_shadows(
    Context { target, connection, .. }: &mut Context,
    libraries: &mut [Library],
) -> std::io::Result<()> {
    let copies = &mut connection.local_shadows;
    copies.retain(|pid| target.debugger.gpu(pid).is_some());
    for library in libraries {
        let name = library.name.to_str().and_then(|name| name.strip_prefix("target:"));
        let Some(name) = name.map(Path::new) else { continue };
        if let Some(copy) = copies.find(name) {
            library.name = copy;
        } else if let Some(file) = target.client.shadow_file(&mut target.debugger, name) {
            library.name = copies.store(name, &file)?;
        }
    }
    Ok(())
}

fn library_list_xml(context: &mut Context, pid: Pid) -> Result<String, Failure> {
    let mut list = context.target.client.list_libraries(&mut context.target.debugger, pid)?;
    let is_lldb = context.connection.features.is_lldb;
    // gdb can still fetch the shadows that have no copy.
    if (is_lldb || context.startup.is_local)
        && let Err(error) = store_shadows(context, &mut list.libraries)
        && is_lldb
    {
        let why = describe(&error);
        log::error!("cannot store GPU symbols for lldb: {why}; set TMPDIR elsewhere");
        return Err(refusal(why));
    }
    let mut text = String::from("<library-list-svr4 version=\"1.0\"");
    if let Some(main) = list.main {
        let _ = write!(text, " main-lm=\"{main:#x}\"");
    }
    text += ">\n";
    for library in list.libraries {
        // gdb 13 and 16 throw the whole list away if one entry lacks `lmid`.
        let _ = writeln!(
            text,
            "<library name=\"{}\" lm=\"{:#x}\" l_addr=\"{:#x}\" l_ld=\"{:#x}\" lmid=\"{:#x}\"/>",
            xml(&name_for_client(&library.name)),
            library.link_map,
            library.bias,
            library.dynamic,
            library.namespace,
        );
    }
    Ok(text + "</library-list-svr4>\n")
}

/// The memory map. gdb refuses addresses that no region has, so the host's regions fill the gaps
/// between the GPU's.
fn memory_map_xml(target: &mut Target, pid: Pid) -> Result<String, Failure> {
    let regions = target.debugger.regions(pid);
    // gdb warns of an empty map, and takes a refusal quietly.
    if regions.is_empty() {
        return Err(refusal("the program has no GPU"));
    }
    let mut starts: Vec<_> = regions.iter().flat_map(|region| [region.start, region.end]).collect();
    starts.push(0);
    starts.sort_unstable();
    starts.dedup();
    let mut text = String::from("<memory-map>\n");
    for (start, end) in starts.iter().zip(starts.iter().skip(1).chain(&[0])) {
        let length = end.wrapping_sub(*start);
        let _ =
            writeln!(text, "<memory type=\"ram\" start=\"{start:#x}\" length=\"{length:#x}\"/>");
    }
    Ok(text + "</memory-map>\n")
}

pub fn write_signal_info(target: &mut Target, arguments: &[u8]) -> Reply {
    let colon = arguments.iter().position(|byte| *byte == b':').required()?;
    let offset = str::from_utf8(&arguments[..colon]).ok().and_then(number).required()?;
    let data = unescape(&arguments[colon + 1..]);
    let thread = target.selected()?;
    let mut info = target.debugger.host().signal_info(thread)?;
    let part = info.get_mut(offset as usize..).required()?;
    let count = part.len().min(data.len());
    part[..count].copy_from_slice(&data[..count]);
    target.debugger.host().set_signal_info(thread, &info)?;
    say(format!("{count:x}"))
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
