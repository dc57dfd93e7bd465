//! No run of packets, however senseless, makes a session panic or stop answering.
//!
//! The packets can name only the test's own program, and files in a directory of its own.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::client::Client;
use crate::support::process::Process;
use crate::support::server::{self, Debuggee};
use crate::support::settings::is_thorough;
use crate::support::trial::Outcome;
use crate::{Test, debuggee, named};

pub const TESTS: &[Test] =
    named![with_a_host_program, with_a_stopped_wave, impatience_gets_no_reply];

/// `@` is a number, `%` a thread, `&` bytes in hex, and `^` a process.
const SHAPES: &str = "? g G& p@ P@=& m@,@ x@,@ M@,@:& X@,@:& M@,1:00 Z0,@,1 z0,@,1 Z1,@,1 z1,@,1 \
    Z2,@,@ z2,@,@ Z3,@,@ Z4,@,@ z4,@,@ Z0,@,1;X@,&;cmds:1,X@,& Z0,@,1;X3,220027 c s C@ S@ Hg% Hc% \
    T% qC vCont? vCont;c vCont;s:% vCont;t:% vCont;r@,@:%;c vCont;C@:% vCtrlC vStopped QNonStop:@ \
    QNonStop:1 QThreadEvents:@ QPassSignals:@;@ QProgramSignals:@ QCatchSyscalls:1;@ qCRC:@,@ \
    qSearch:memory:@;@;& qGetTLSAddr:%,@,@ qfThreadInfo qsThreadInfo qThreadExtraInfo,% \
    qXfer:threads:read::@,@ qXfer:features:read:target.xml:@,@ qXfer:auxv:read::@,@ \
    qXfer:libraries-svr4:read::@,@ qXfer:siginfo:read::@,@ qXfer:siginfo:write::@:& \
    qXfer:memory-map:read::@,@ qXfer:osdata:read:&:@,@ qRcmd,& qRcmd,6c616e6573 qRcmd,7761766573 \
    qwavestub.disassemble:@ qSupported:& qAttached:^ qExecAndArgs QEnvironmentHexEncoded:& \
    QEnvironmentUnset:& vFile:open:66,@,@ vFile:open:66,202,1a4 vFile:pread:3,@,@ vFile:close:@ \
    vFile:pwrite:3,@,& vFile:fstat:@ vFile:stat:66 vFile:readlink:66 vFile:unlink:66";
/// These are rare, and never cut short.
const DRASTIC: [&str; 6] = ["vKill;^", "k", "R00", "vRun;;&", "vAttach;^", "vFile:setfs:^"];

/// The last are in a GPU's address spaces, and at the edges of the windows.
const NUMBERS: &str = "0 1 2 3 8 10 3f 101 ffff 20001 7fffffff ffffffff 100000000 -1 zz é \
    7fffffffe000 555555555000 7fffffffffffffff ffffffffffffffff fffffffffffffff8 \
    10000000000000000 ffff030000000000 1000000000000 10000fffffffe 2000000000000 680100000000 \
    ffff040000000000 ffff04000003fffe ffff050000000000 ffff010000000000 ffff060000000000 \
    ffff080000000000 ffff0c0000000000 ffff400000000000 fffffeffffffffff ";
const THREADS: &str = "p^.^ p^.40000000 p^.40000001 p^.7fffffff p^.-1 p^ ^ -1 0 p-1.-1 p0.0 p. ";
const BYTES: &str = "00 0 ff 3d 413d42 0500000000000000 05000000 } zz 2200 ";

pub fn frame(body: &str) -> String {
    format!("${body}#{:02x}", body.bytes().fold(0u8, u8::wrapping_add))
}

/// With `^` still standing for the process.
fn packet() -> impl Strategy<Value = String> {
    let fill = |shape: &str, picks: Vec<Index>| -> String {
        let mut picks = picks.into_iter();
        let mut pick = |list: &str| {
            picks.next().unwrap().get(&list.split(' ').collect::<Vec<_>>()).to_string()
        };
        let part = |mark| match mark {
            '@' => pick(NUMBERS),
            '%' => pick(THREADS),
            '&' => pick(BYTES),
            other => other.into(),
        };
        shape.chars().map(part).collect()
    };
    let picks = || prop::collection::vec(any::<Index>(), 5);
    let shapes: Vec<_> = SHAPES.split(' ').collect();
    let whole = (select(shapes), picks()).prop_map(move |(shape, picks)| fill(shape, picks));
    let cut = (whole.clone(), any::<Index>())
        .prop_map(|(text, at)| text.chars().take(at.index(text.len())).collect());
    let drastic = (select(&DRASTIC[..]), picks()).prop_map(move |(s, picks)| fill(s, picks));
    prop_oneof![160 => whole, 40 => cut, 1 => drastic]
}

fn survives(program: &Debuggee, prepare: fn(&mut Process)) -> Outcome {
    let config = Config {
        cases: if is_thorough() { 120 } else { 12 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&prop::collection::vec(packet(), 400), |packets| {
        let directory = tempfile::tempdir().unwrap();
        let mut command = server::command();
        command.args(program.launch("-")).current_dir(directory.path());
        let mut server = Process::spawn(command);
        let pid: u32 = server.capture(r"pid = (\d+)\n").parse().unwrap();
        server.descendants();
        let opening = ["qSupported:multiprocess+;swbreak+;xmlRegisters=i386", "!", "?"];
        server.send_line(&opening.map(frame).concat());
        server.expect(r"\$T05");
        prepare(&mut server);
        for packet in packets {
            // The second packet's refusal shows that the first is done with.
            let packet = packet.replace('^', &format!("{pid:x}"));
            server.send_line(&(frame(&packet) + &frame("QTinit")));
            let said = server.expect("E.tracepoints|panicked at.*\n.*\n");
            prop_assert!(!said.contains("panicked"), "{packet}: {said}");
        }
        server.close_input();
        prop_assert!(server.wait().success());
        Ok(())
    });
    result
        .unwrap_or_else(|error| panic!("{}", &error.to_string().split("minimal").next().unwrap()));
    Ok(())
}

fn with_a_host_program(_: &Client) -> Outcome {
    survives(&debuggee("host/threads.c")?, |_| {})
}

fn with_a_stopped_wave(_: &Client) -> Outcome {
    survives(&debuggee("loop.hip")?, |server| {
        let command: String = "break-on-launch".bytes().map(|byte| format!("{byte:02x}")).collect();
        server.send_line(&frame(&format!("qRcmd,{command}")));
        let resume = frame("qXfer:libraries-svr4:read::0,1000") + &frame("vCont;c");
        loop {
            server.send_line(&resume);
            if server.capture(r"\$T0(\d)") == "5" {
                break;
            }
        }
    })
}

/// gdb sends `-` when a reply takes two seconds, even after it has turned acknowledgements off.
fn impatience_gets_no_reply(_: &Client) -> Outcome {
    let mut command = server::command();
    command.args(debuggee("host/basics.c")?.launch("-"));
    let mut server = Process::spawn(command);
    server.send_line(&(frame("vMustReplyEmpty") + &frame("QStartNoAckMode")));
    server.expect(r"\$OK#9a");
    server.send_line(&format!("-{}", frame("qC")));
    assert_eq!(server.capture(r"\$(QC|[^#]*#)"), "QC");
    Ok(())
}
