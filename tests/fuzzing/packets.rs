//! The remote protocol: framing, and every handler.

use super::session::{self, GREETING, exchange, frame, hex};
use super::{Target, no_parts, sample};

pub const TARGET: Target = Target { name: "packets", run, seeds, parts: no_parts, quick_runs: 300 };

/// Each line is a packet's body, or after `\` bytes as they are.
fn run(input: &[u8]) {
    let lines = input.split(|byte| *byte == b'\n').take(32);
    let wire = |line: &[u8]| line.strip_prefix(b"\\").map_or_else(|| frame(line), Vec::from);
    let pieces: Vec<_> = lines.map(wire).collect();
    if !session::reaches_out(&pieces.concat()) {
        session::with_waves(|session| pieces.iter().for_each(|piece| _ = exchange(session, piece)));
    }
}

/// `@` is an address of code, `&` one of the stack, `^` a wave, `%` its process and `~` a file.
const TEMPLATES: &str = "\
    ! QStartNoAckMode \\$g#67-+\x03$m0,1#00 qC qsThreadInfo T^ Hc^ qAttached:% qSymbol:: \
    p10 p3a Pf=0100000000000000 G00 m@,200 x&,40 \
    mffff050000000000,8 mffff010000000000,40 mffff0c0000000000,8 mffff400000000000,8 \
    m1000000000000,8 M&,2:0102 X&,1:}] qCRC:&,100 \
    qSearch:memory:&;1000;ab Z0,@,1;X3,220127;cmds:1,X1,27 z0,@,1 Z1,@,1 Z2,&,4 z4,&,4 \
    c s C0b S0b vCont? vCont;r@,@:^;C02:p%.-1;t vCtrlC vStopped QNonStop:1 QThreadEvents:1 \
    QPassSignals:e;14 QProgramSignals:0;1 QCatchSyscalls:1;3c qXfer:siginfo:write::0:ab \
    qXfer:exec-file:read:%:1,8 qXfer:features:read:target.xml:ff,ff qwavestub.disassemble:@ \
    qRcmd,6c616e652d74687265616473\nqfThreadInfo \
    vFile:setfs:% vFile:open:~,0,0\nvFile:pread:3,ff,10\nvFile:fstat:3 \
    vFile:open:~,601,1b6 vFile:pwrite:3,0,ab vFile:unlink:~ vFile:readlink:~ vFile:stat:~ \
    QStartupWithShell:0 QDisableRandomization:1 QSetWorkingDir:~ QEnvironmentReset \
    QEnvironmentUnset:61 QEnvironmentHexEncoded:613d62 qExecAndArgs QTinit \
    !\nvRun;~;61 !\nvAttach;% !\nR00 vKill;% D;% k";

fn seeds(_: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let session = &mut session::open(sample::AMD).unwrap();
    let tour = session::tour(session);
    let wave = tour.iter().rev().find_map(|packet| packet.strip_prefix("Hg")).unwrap();
    let [code, stack] = [16, 7].map(|number| format!("{:x}", session::register(session, number)));
    let file = hex(&session::ask(session, "qXfer:exec-file:read::0,fff").as_bytes()[1..]);
    let process = wave[1..].split('.').next().unwrap();
    let fill = |template: &str| {
        let values = [('@', &*code), ('&', &stack), ('^', wave), ('%', process), ('~', &file)];
        values.iter().fold(template.to_owned(), |text, (mark, value)| text.replace(*mark, value))
    };
    let packets = TEMPLATES.split(' ').map(fill).chain(tour.iter().cloned());
    packets.map(|packet| format!("{GREETING}\nHg{wave}\n{packet}").into()).collect()
}
