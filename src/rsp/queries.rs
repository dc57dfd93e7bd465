//! What the two sides can do, and the client's settings.

use super::framing::PACKET_SIZE;
use super::text::{number, numbers};
use super::{Reply, Required, Session, ok, refusal, say, signals};

use crate::client::Client;

const ALWAYS: &str = "QPassSignals+;QProgramSignals+;QStartupWithShell+;QEnvironmentHexEncoded+;\
    QEnvironmentReset+;QEnvironmentUnset+;QSetWorkingDir+;QCatchSyscalls+;QStartNoAckMode+;\
    QNonStop+;QDisableRandomization+;QThreadEvents+;qXfer:features:read+;qXfer:auxv:read+;\
    qXfer:exec-file:read+;qXfer:libraries-svr4:read+;qXfer:siginfo:read+;\
    qXfer:siginfo:write+;qXfer:osdata:read+;ConditionalBreakpoints+;BreakpointCommands+;\
    multiprocess+;swbreak+;hwbreak+;vContSupported+;no-resumed+;binary-upload+";

/// Those that are on only if the client offers them.
const MUTUAL: [&str; 5] =
    ["fork-events+", "vfork-events+", "exec-events+", "error-message+", "single-inf-arg+"];

impl Session {
    pub(super) fn negotiate(&mut self, offers: &str) -> Reply {
        let has = |feature: &str| offers.split(';').any(|offer| offer == feature);
        let client = &mut self.connection;
        client.multiprocess = has("multiprocess+");
        client.swbreak = has("swbreak+");
        client.hwbreak = has("hwbreak+");
        client.error_text = has("error-message+");
        client.one_argument_string = has("single-inf-arg+");
        let quirks = &mut self.target.client.quirks;
        quirks.reads_xml = offers.split(';').any(|offer| offer.starts_with("xmlRegisters="));
        // gdb gained both in version 11.
        quirks.knows_bfloat16 = has("memory-tagging+");
        self.target.client.greet(&mut self.target.debugger);
        let settings = self.debugger().settings_mut();
        settings.fork_events = has("fork-events+");
        settings.vfork_events = has("vfork-events+");
        settings.exec_events = has("exec-events+");
        settings.nothing_runs_events = has("no-resumed+");
        let mut reply = format!("PacketSize={PACKET_SIZE:x};{ALWAYS}");
        reply.extend(MUTUAL.into_iter().filter(|feature| has(feature)).flat_map(|f| [";", f]));
        // A gdb that is offered this list but cannot read it asks for no thread's name either.
        if self.target.client.quirks.reads_xml {
            reply += ";qXfer:threads:read+";
        }
        if self.debugger().may_have_gpu() {
            reply += ";qXfer:memory-map:read+";
        }
        say(reply)
    }

    pub(super) fn set_mode(&mut self, name: &str, value: &str) -> Reply {
        let enabled = number(value).filter(|value| *value <= 1).required()? == 1;
        if name == "QNonStop" {
            // gdb 13 and 18 fail an assertion when they connect to a snapshot in that mode.
            if enabled && self.debugger().refusal_to_run().is_some() {
                return Err(refusal("a snapshot has no non-stop mode; use `set non-stop off`"));
            }
            self.target.client.set_non_stop(&mut self.target.debugger, enabled);
        } else {
            self.target.client.set_thread_events(&mut self.target.debugger, enabled);
        }
        ok()
    }

    pub(super) fn set_signals(&mut self, name: &str, list: &str) -> Reply {
        let numbers = list.split(';').filter(|item| !item.is_empty()).map(number);
        let numbers = numbers.collect::<Option<Vec<_>>>().required()?;
        let signals = numbers.into_iter().filter_map(signals::from_gdb).collect();
        let settings = self.debugger().settings_mut();
        match name {
            "QPassSignals" => settings.passed_signals = signals,
            _ => settings.program_signals = Some(signals),
        }
        ok()
    }

    pub(super) fn thread_local_address(&mut self, arguments: &str) -> Reply {
        let (thread, rest) = arguments.split_once(',').required()?;
        let [offset, link_map] = numbers(rest).required()?;
        let thread = self.parse_thread(thread)?;
        say(format!(
            "{:x}",
            Client::thread_local_address(self.debugger(), thread, link_map, offset)?
        ))
    }
}
