//! The table of packets, with the handler of each.

use super::context::Context;
use super::{
    breakpoints, files, lldb, memory, monitor, objects, programs, queries, resume, script, stops,
    surveys, threads,
};
use crate::client::TELLTALE_PACKET;
use crate::gpu::Direction;
use crate::rsp::codec::reply::{Failure, Reply, ok, refusal};

/// Carries out a packet, given its body.
pub fn dispatch(context: &mut Context, packet: &[u8]) -> Reply {
    // These are the packets that may hold binary data.
    if packet.starts_with(b"X") {
        context.ask_stub(packet)
    } else if let Some(rest) = packet.strip_prefix(b"vFile:") {
        files::file_request(context, packet, rest)
    } else if let Some(rest) = packet.strip_prefix(b"qSearch:memory:") {
        memory::search_memory(&mut context.target, rest)
    } else if let Some(rest) = packet.strip_prefix(b"qXfer:siginfo:write::") {
        objects::write_signal_info(&mut context.target, rest)
    } else {
        by_letter(context, str::from_utf8(packet).map_err(|_| Failure::Unknown)?)
    }
}

/// The packets that are named by their first character.
fn by_letter(context: &mut Context, packet: &str) -> Reply {
    let (letter, rest) = packet.split_at_checked(1).ok_or(Failure::Unknown)?;
    let Context { target, connection, .. } = context;
    match letter {
        "g" | "G" | "p" | "P" | "M" => context.ask_stub(packet.as_bytes()),
        "m" => memory::read_memory(context, packet.as_bytes(), rest),
        "x" => memory::read_binary(target, rest),

        "Z" | "z" if breakpoints::cannot_be_hit(target) => ok(),
        "Z" | "z" if rest.starts_with(['0', '1']) => {
            breakpoints::change_breakpoint(target, letter == "Z", rest)
        }
        "Z" | "z" if rest.starts_with(['2', '3', '4']) => context.ask_stub(packet.as_bytes()),

        "c" | "C" | "s" | "S" => resume::resume_plainly(context, letter, rest, Direction::Forward),
        "b" if matches!(rest, "c" | "s") => {
            resume::resume_plainly(context, rest, "", Direction::Backward)
        }
        "?" => stops::report_status(context),
        "H" => threads::select_thread(context, rest),
        "T" => threads::check_thread(target, rest),

        "D" => programs::detach(context, rest),
        "k" => programs::kill_all(context),
        "R" => programs::restart(context),
        "!" => {
            connection.features.extended = true;
            ok()
        }

        "q" | "Q" | "v" => by_name(context, packet),
        _ => Err(Failure::Unknown),
    }
}

/// The packets that are named by a word.
fn by_name(context: &mut Context, packet: &str) -> Reply {
    let (name, rest) = packet.split_once([':', ';', ',']).unwrap_or((packet, ""));
    let Context { target, connection, startup, disabled, .. } = context;
    match name {
        "qSupported" => queries::negotiate(target, &mut connection.features, rest),
        "QStartNoAckMode" => {
            connection.wire.disable_acks();
            ok()
        }
        "QNonStop" | "QThreadEvents" => queries::set_mode(target, name, rest),
        "QPassSignals" | "QProgramSignals" => queries::set_signals(target, name, rest),
        "QCatchSyscalls" => context.ask_stub(packet.as_bytes()),

        "qCRC" => memory::checksum_memory(target, rest),
        "qXfer" => objects::read_object(context, packet, rest),

        "qC" if !disabled.current_thread => threads::current_thread(context),
        "qfThreadInfo" | "qsThreadInfo" if !disabled.thread_list => {
            threads::list_threads(context, name == "qfThreadInfo")
        }
        "qThreadExtraInfo" => threads::describe_thread(context, rest),
        "qGetTLSAddr" => threads::thread_local_address(target, rest),

        "vCont?" if !disabled.vcont => resume::supported_actions(disabled),
        "vCont" if !disabled.vcont => resume::resume(context, rest),
        "vCtrlC" => {
            target.client.interrupt(&mut target.debugger);
            ok()
        }
        "vStopped" => stops::next_stop(context),

        "QStartupWithShell"
        | "QDisableRandomization"
        | "QSetWorkingDir"
        | "QEnvironmentReset"
        | "QEnvironmentUnset"
        | "QEnvironmentHexEncoded" => programs::configure_launch(&mut startup.launch, name, rest),
        "qExecAndArgs" => programs::describe_program(startup),
        "vRun" => programs::run(context, packet),
        "vAttach" => programs::attach(context, rest),
        "qAttached" => programs::was_attached(context, rest),
        "vKill" => programs::kill(context, rest),

        "qRcmd" => monitor::monitor(context, rest),
        "qwavestub.hint" => script::take_hint(target, rest),
        "qwavestub.breakpoints" => script::take_breakpoints(target, rest),
        "qwavestub.ignored" => script::tell_ignored(target),
        "qwavestub.survey" => surveys::take_slice(target, rest),
        "qwavestub.disassemble" => script::disassemble(target, rest),

        TELLTALE_PACKET => lldb::note_lldb(context),
        "qShlibInfoAddr" => lldb::debug_pointer(target),

        // gdb offers symbols at every library, unless it finds that the server knows no such packet.
        "qSymbol" => Err(Failure::Unknown),
        "QTinit" => Err(refusal("tracepoints are not supported; try dprintf")),
        _ => Err(Failure::Unknown),
    }
}
