//! The core dumps that NVIDIA's driver has written of `nvidia/crashes.cu`. `scripts/gpu/core-dumps` makes them.

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use crate::snapshots::open;
use crate::support::client::Client;
use crate::support::gdb::assert_says;
use crate::support::trial::{Outcome, Skip};
use crate::support::{server, settings};
use crate::{Session, named};

pub const SESSIONS: &[Session] = named![
    each_fault_is_where_cuda_gdb_has_it,
    what_a_dump_has_is_read,
    what_a_dump_lacks_is_unavailable,
    a_warp_that_has_ended_has_its_line,
    a_damaged_dump_is_refused,
];

fn sample(name: &str) -> Result<PathBuf, Skip> {
    let path = settings::root().join(format!("tests/core-dumps/{name}.gz"));
    if settings::build_only() { Err(Skip("built only".into())) } else { Ok(path) }
}

/// The lines are those at which cuda-gdb 13.0 says that the exception was triggered.
fn each_fault_is_where_cuda_gdb_has_it(client: &Client) -> Outcome {
    for (kernel, fault, frame) in [
        ("address", "illegal address", r"#0 .*store \(.*crashes.cu:9$"),
        ("misaligned", "misaligned address", r"#0 .*misaligned \(.*crashes.cu:22$"),
        ("shared", "out of range", r"#0 .*shared \(far=1048576\).*crashes.cu:27$"),
        ("assertion", "an assertion failed", r"#1 .*assertion \(limit=32\).*crashes.cu:31$"),
        ("trap", "executed a trap", r"#1 .*trap \(\).*crashes.cu:34$"),
    ] {
        let mut gdb =
            open(client, &sample(kernel)?, &["core dump of NVIDIA", fault, "!warning: L"])?;
        gdb.check("backtrace", &[frame]);
        gdb.check(
            "info threads",
            &[&format!(r"^\* .*{kernel} block \(1,0,0\).*thread \(37,0,0\)")],
        );
        gdb.quit();
    }
    Ok(())
}

fn what_a_dump_has_is_read(client: &Client) -> Outcome {
    let mut gdb = open(client, &sample("whole")?, &["!global memory"])?;
    gdb.check("print value", &["= 1008$"]);
    gdb.check("up", &[r"address \(out=0x\w+, far=68719476736\) .*crashes.cu:18"]);
    gdb.check("print {pair[0], pair[1], tile[63], total}", &[r"= \{37, 3, 1063, 77\}$"]);
    gdb.check("print scale", &["= 3$"]);
    gdb.check("print *out@3", &[r"= \{11, 22, 33\}$"]);
    gdb.check("set var total = 1", &["Cannot access memory"]);
    gdb.check("continue", &["cannot run"]);
    Ok(())
}

fn what_a_dump_lacks_is_unavailable(client: &Client) -> Outcome {
    let lacks = "unavailable: .*global memory, shared memory, local memory";
    let mut gdb = open(client, &sample("bare")?, &[lacks])?;
    gdb.check("backtrace", &["#0 .*crashes.cu:9$", "#1 .*address .*crashes.cu:18$"]);
    gdb.run("up");
    for value in ["pair[0]", "tile[1]", "total", "*out"] {
        gdb.check(&format!("print {value}"), &["Cannot access memory|optimized out", r"!= \d"]);
    }
    Ok(())
}

fn a_warp_that_has_ended_has_its_line(client: &Client) -> Outcome {
    let mut gdb =
        open(client, &sample("ended")?, &["illegal address.*just before the warp ended"])?;
    gdb.check("backtrace", &[r"#0 .*scatter \(\) .*failing.cu:10$"]);
    Ok(())
}

fn a_damaged_dump_is_refused(_: &Client) -> Outcome {
    let (packed, mut plain) = (fs::read(sample("trap")?).unwrap(), Vec::new());
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut plain).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [&plain[..64], &plain[..plain.len() - 1], &packed[..packed.len() / 2]] {
        fs::write(&file, bytes).unwrap();
        let output = server::command().arg("open").arg(file.path()).output().unwrap();
        assert_says(&String::from_utf8_lossy(&output.stderr), &["is damaged: .*; copy it again"]);
        assert!(!output.status.success());
    }
    Ok(())
}
