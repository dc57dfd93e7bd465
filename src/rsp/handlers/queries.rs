//! What the two sides can do, and the client's settings.

use crate::rsp::codec::framing::PACKET_SIZE;
use crate::rsp::codec::reply::{Reply, Required, ok, refusal, say};
use crate::rsp::codec::signals;
use crate::rsp::codec::text::number;
use crate::rsp::connection::Features;
use crate::rsp::stub::Target;

/// The features that every client is offered.
const ALWAYS: &str = "QPassSignals+;QProgramSignals+;QStartupWithShell+;QEnvironmentHexEncoded+;\
    QEnvironmentReset+;QEnvironmentUnset+;QSetWorkingDir+;QCatchSyscalls+;QStartNoAckMode+;\
    QNonStop+;QDisableRandomization+;QThreadEvents+;qXfer:features:read+;qXfer:auxv:read+;\
    qXfer:exec-file:read+;qXfer:libraries-svr4:read+;qXfer:siginfo:read+;\
    qXfer:siginfo:write+;qXfer:osdata:read+;ConditionalBreakpoints+;BreakpointCommands+;\
    multiprocess+;swbreak+;hwbreak+;vContSupported+;no-resumed+;binary-upload+";

/// The features that are on only if the client offers them.
const MUTUAL: [&str; 5] =
    ["fork-events+", "vfork-events+", "exec-events+", "error-message+", "single-inf-arg+"];

pub fn negotiate(target: &mut Target, features: &mut Features, offers: &str) -> Reply {
    let has = |feature: &str| offers.split(';').any(|offer| offer == feature);
    features.multiprocess = has("multiprocess+");
    features.swbreak = has("swbreak+");
    features.hwbreak = has("hwbreak+");
    features.error_text = has("error-message+");
    features.one_argument_string = has("single-inf-arg+");
    let quirks = &mut target.client.quirks;
    quirks.reads_xml = offers.split(';').any(|offer| offer.starts_with("xmlRegisters="));
    // gdb gained both in version 11.
    quirks.knows_bfloat16 = has("memory-tagging+");
    target.client.greet(&mut target.debugger);
    let settings = target.debugger.settings_mut();
    settings.fork_events = has("fork-events+");
    settings.vfork_events = has("vfork-events+");
    settings.exec_events = has("exec-events+");
    settings.nothing_runs_events = has("no-resumed+");
    let mut reply = format!("PacketSize={PACKET_SIZE:x};{ALWAYS}");
    for feature in MUTUAL {
        if has(feature) {
            reply += ";";
            reply += feature;
        }
    }
    // A gdb that is offered this list but cannot read it asks for no thread's name either.
    if target.client.quirks.reads_xml {
        reply += ";qXfer:threads:read+";
    }
    if target.debugger.may_have_gpu() {
        reply += ";qXfer:memory-map:read+;ReverseContinue+;ReverseStep+";
    }
    say(reply)
}

pub fn set_mode(target: &mut Target, name: &str, value: &str) -> Reply {
    let enabled = number(value).filter(|value| *value <= 1).required()? == 1;
    if name == "QNonStop" {
        // gdb 13 and 18 fail an assertion when they connect to a snapshot in that mode.
        if enabled && target.debugger.refusal_to_run().is_some() {
            return Err(refusal("a snapshot has no non-stop mode; use `set non-stop off`"));
        }
        target.client.set_non_stop(&mut target.debugger, enabled);
    } else {
        target.client.set_thread_events(&mut target.debugger, enabled);
    }
    ok()
}

pub fn set_signals(target: &mut Target, name: &str, list: &str) -> Reply {
    let numbers = list.split(';').filter(|item| !item.is_empty()).map(number);
    let numbers = numbers.collect::<Option<Vec<_>>>().required()?;
    let signals = numbers.into_iter().filter_map(signals::from_gdb).collect();
    let settings = target.debugger.settings_mut();
    match name {
        "QPassSignals" => settings.passed_signals = signals,
        _ => settings.program_signals = Some(signals),
    }
    ok()
}
