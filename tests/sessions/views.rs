//! The script's printers and methods for libraries' views, and its commands for whole arrays.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use std::process::Command;

use tempfile::NamedTempFile;

use crate::support::client::{Client, Feature};
use crate::support::gdb::{Gdb, assert_says};
use crate::support::process::output_of;
use crate::support::program::Program;
use crate::support::server::{Debuggee, save_gdbinit};
use crate::support::toolchain::cuda_toolkit;
use crate::support::trial::{Outcome, Skip, missing};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![of_real_libraries, saved_for_numpy, stopped_by_ctrl_c];

const KOKKOS: &str = "/usr/include/trilinos";

fn stopped_at(client: &Client, debuggee: &Debuggee, place: &str) -> Result<Gdb, Skip> {
    client.require(Feature::Python)?;
    let (script, mut gdb) = (NamedTempFile::new().unwrap(), Gdb::open(client, debuggee)?);
    save_gdbinit(script.path());
    gdb.run(&format!("source {}", script.path().display()));
    gdb.run(&debuggee.target_remote());
    gdb.run(&format!("break {place}"));
    gdb.check("continue", &["Breakpoint 1"]);
    Ok(gdb)
}

fn of_real_libraries(client: &Client) -> Outcome {
    let cccl = cuda_toolkit().join("include/cccl");
    for (directory, name) in [(Path::new(KOKKOS), "libtrilinos-kokkos-dev"), (&cccl, "nvcc")] {
        directory.exists().then_some(()).ok_or_else(|| missing(name))?;
    }
    let program = Program::new("host/views.cpp").flags([
        "-std=c++17",
        "-DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP",
        &format!("-I{KOKKOS}"),
        &format!("-I{}", cccl.display()),
        "-Wl,--no-as-needed,-ltrilinos_kokkoscore",
    ]);
    let mut gdb = stopped_at(client, &Debuggee::to_run(&program)?, "views.cpp:35")?;
    for (command, expected) in [
        (
            "print rows",
            r"= float\[3\]\[4\] at 0x\w+ = \{\[0,0\] = 0, \[0,1\] = 1, .*\[2,3\] = 11\}$",
        ),
        ("print columns", r"\{\[0,0\] = 0, \[0,1\] = 3, .*\[1,0\] = 1, "),
        ("print strided", r"= \{1, 5, 9\}$"),
        ("print part", r"= \{2, 3, 4\}$"),
        ("print vector", r"= \{0, 1, 2, 3, 4\}$"),
        ("print other", r"= \{own = 7\}$"),
        ("print {rows[2][1], columns.operator()(2, 1), padded.operator()(1, 2)}", r"\{9, 5, 8\}$"),
        ("print {grid[1][2], turned.operator()(1, 2), tensor[1][2]}", r"\{6, 7, 6\}$"),
        ("print {grid.extent(0), vector.size(), tensor.size(1)}", r"\{3, 5, 3\}$"),
        ("stats columns", r"greatest +11 +at \[2\]\[3\]"),
        ("stats padded", "The view has gaps"),
    ] {
        gdb.check(command, &[expected]);
    }
    Ok(())
}

fn saved_for_numpy(client: &Client) -> Outcome {
    let mut python = Command::new("/usr/bin/python3");
    let debuggee = debuggee("field.hip")?;
    if !Command::new(python.get_program())
        .args(["-c", "import numpy"])
        .output()
        .is_ok_and(|it| it.status.success())
    {
        return Err(missing("python3-numpy"));
    }
    let (mut gdb, directory) =
        (stopped_at(client, &debuggee, "split")?, tempfile::tempdir().unwrap());
    let [array, picture, other] =
        ["a field.npy", "field.png", "notes.npy"].map(|it| directory.path().join(it));
    fs::write(&other, "the user's own").unwrap();
    for (path, expected) in
        [(&array, "Wrote"), (&picture, "Wrote"), (&other, "Another kind of file")]
    {
        gdb.check(&format!("save array {} *field@128@8", path.display()), &[expected]);
    }
    assert_eq!(fs::read_to_string(other).unwrap(), "the user's own");

    let script = "import numpy, sys; a = numpy.load(sys.argv[1]); print(a.dtype, a.shape, a[7, 4], a[7, 104])";
    let said = output_of(python.args(["-c", script]).arg(array)).stdout;
    assert_says(&String::from_utf8(said).unwrap(), &[r"^float32 \(8, 128\) 15.0 nan$"]);

    let mut reader =
        png::Decoder::new(BufReader::new(File::open(picture).unwrap())).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut pixels).unwrap().width as usize;
    let red = pixels.chunks(3).enumerate().filter(|(_, pixel)| *pixel == [255, 0, 0]);
    let elements =
        Vec::from_iter(red.map(|(at, _)| [at / width, at % width].map(|it| it * 128 / width)));
    assert!(!elements.is_empty() && elements.iter().all(|it| *it == [7, 104]), "{elements:?}");
    Ok(())
}

fn stopped_by_ctrl_c(client: &Client) -> Outcome {
    let mut gdb = stopped_at(client, &debuggee("host/basics.c")?, "main")?;
    // A terabyte of zeros, which takes no memory.
    gdb.run("set $zeros = ((char *(*)(long, long, int, int, int, long)) mmap)(0, 1L << 40, 1, 0x4022, -1, 0)");
    gdb.process.send_line("stats *$zeros@(1L << 40)");
    gdb.process.expect("% done; Ctrl-C stops it");
    gdb.interrupt(&["Quit|KeyboardInterrupt"]);
    gdb.check("stats *$zeros@5", &["^5 elements"]);
    Ok(())
}
