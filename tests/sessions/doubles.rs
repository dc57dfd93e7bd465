//! The host's doubles of device variables, where the server's files differ from gdb's or from those
//! of a plain build.

use std::path::Path;
use std::process::Command;

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::program::Program;
use crate::support::server::{Debuggee, TcpServer, pipe_command, save_gdbinit};
use crate::support::settings;
use crate::support::toolchain::Compiler;
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![
    stripped_on_the_node,
    copies_of_one_library_after_attaching,
    stripped_with_the_runtime_linked_in,
    the_script_retypes_managed_pointers,
    shared_variables_have_no_value_on_the_host,
];

fn two_files() -> Program {
    Program::new("doubles/left.hip").source("doubles/right.hip")
}

fn run(tool: &str, arguments: &[&Path]) {
    assert!(Command::new(tool).args(arguments).status().unwrap().success());
}

/// A gdb that has the whole program, connected to a server that has only a stripped copy.
fn with_stripped_copy(client: &Client, full: &Debuggee, directory: &Path) -> Result<Gdb, Skip> {
    let copy = directory.join("stripped");
    run("strip", &[full.path.as_ref(), "-o".as_ref(), &copy]);
    let mut gdb = Gdb::open(client, full)?;
    gdb.run(&Debuggee { path: copy.display().to_string(), ..full.clone() }.target_remote());
    Ok(gdb)
}

fn stripped_on_the_node(client: &Client) -> Outcome {
    let (full, directory) = (Debuggee::to_run(&two_files())?, tempfile::tempdir().unwrap());
    let snapshot = directory.path().join("snapshot").display().to_string();
    let look = |gdb: &mut Gdb| {
        gdb.check("print table", &[r"= \{40, 9\}$"]);
        gdb.run("up");
        gdb.check("print table", &[r"= \{3, 4\}$"]);
        gdb.check("print (float) scale<float>", &["= 0.5$"]);
    };
    let mut live = with_stripped_copy(client, &full, directory.path())?;
    live.run("break right.hip:9 if table[0] == 40");
    live.check("continue", &["Breakpoint 1, right"]);
    live.run("set var table[1] = 9");
    live.check(&format!("monitor snapshot {snapshot}"), &["Wrote"]);
    look(&mut live);
    live.run("delete");
    live.run("break mirror");
    live.check("continue", &[r#""mirror block .* mirror \(out="#]);
    live.quit();

    let mut stored = Gdb::open(client, &full)?;
    stored.check(&pipe_command("remote", &["open".into(), snapshot]), &["right"]);
    look(&mut stored);
    Ok(())
}

fn copies_of_one_library_after_attaching(client: &Client) -> Outcome {
    if settings::gpu() != "sim" {
        return Err(Skip("a GPU's driver does not say which of two equal images it loads".into()));
    }
    let library = Program::new("doubles/right.hip").flags(["-shared", "-fPIC", "-DNUMBER=3"]);
    let (library, homes) =
        (library.build_or_skip()?, [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let copies = homes.each_ref().map(|home| home.path().join("right"));
    copies.iter().for_each(|copy| run("cp", &[&library, copy]));
    let program = debuggee("doubles/plugins.hip")?.args(copies.map(|it| it.display().to_string()));
    let server = TcpServer::start(&program.launch(TcpServer::COMM));
    let connect = || {
        let mut gdb = Gdb::open(client, &program)?;
        gdb.check(&format!("target extended-remote {}", server.address), &["!Could not load"]);
        Ok(gdb)
    };
    let mut first = connect()?;
    first.check("tbreak right.hip:9", &["pending"]);
    first.check("continue", &["right"]);
    first.run("disconnect");

    let mut second = connect()?;
    second.check("print table", &[r"= \{60, 61\}$"]);
    second.run("set var table[0] = 1");
    second.run("break right.hip:8");
    for table in [r"= \{3, -3\}$", r"= \{60, 61\}$", r"= \{1, 61\}$"] {
        second.check("continue", &["Breakpoint 1.* right"]);
        second.check("print table", &[table]);
    }
    Ok(())
}

/// Built by nvcc, for a server that needs no GPU for as long as the program loads no driver.
fn without_driver(program: Program) -> Result<Debuggee, Skip> {
    Ok(Debuggee {
        server_options: vec!["--gpu=nvidia".into()],
        server_variables: vec!["WAVESTUB_NVIDIA_REPLAY=/dev/null".into()],
        ..Debuggee::to_run(&program.arch("sm_90").compiler(Compiler::Nvcc))?
    })
}

fn stripped_with_the_runtime_linked_in(client: &Client) -> Outcome {
    for flags in [&["-rdc=true"][..], &["-O2"]] {
        let full = without_driver(two_files().flags(flags.iter().copied()))?;
        let directory = tempfile::tempdir().unwrap();
        let mut gdb = with_stripped_copy(client, &full, directory.path())?;
        gdb.run("break main");
        gdb.check("continue", &["Breakpoint 1, main"]);
        gdb.check("print table", &[r"= \{1, -1\}$"]);
        gdb.check("print 'right.hip'::table", &[r"= \{2, -2\}$"]);
        gdb.check("set var table[0] = 5", &["Cannot access memory|has not loaded"]);
        gdb.check("monitor kernels", &["^ +mirror at ", "!__nv_static"]);
    }
    Ok(())
}

fn the_script_retypes_managed_pointers(client: &Client) -> Outcome {
    let (program, directory) =
        (without_driver(Program::new("doubles/managed.hip"))?, tempfile::tempdir().unwrap());
    let script = directory.path().join("gdbinit");
    save_gdbinit(&script);
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run(&format!("source {}", script.display()));
    gdb.run("break main");
    let own = gdb.capture("print/d (long) &'managed.hip'::tickets - (long) &main", r"= (\d+)$");
    gdb.run(&program.target_remote());
    gdb.check("continue", &["Breakpoint 1, main"]);
    gdb.check("whatis sold", &[r"= int \[20\]$"]);
    gdb.check("whatis shop::stock", &["= Stock$"]);
    gdb.check("print queue", &["Cannot access memory"]);
    gdb.check("print tickets", &["Cannot access memory at address 0x0"]);

    // This sets the pointer as the runtime would, but for its first byte, where writes are refused.
    gdb.run(&format!("set $pointer = (long) &main + {own}"));
    gdb.check("set var *(long *) $pointer = 256", &["Cannot access memory|set `"]);
    gdb.run("set $place = (long) $sp - 1024 & -256");
    gdb.run("set var *(int *) $place = 77");
    gdb.run("set var *(long *) ($pointer + 1) = $place >> 8");
    gdb.check("print tickets + 1", &["= 78$"]);
    gdb.check("print (long) &tickets == $place", &["= true$"]);

    gdb.check("kill", &["killed"]);
    gdb.check("info files", &[&format!("Symbols from \"{}\"", program.path)]);
    Ok(())
}

fn shared_variables_have_no_value_on_the_host(client: &Client) -> Outcome {
    if settings::gpu() == "nvidia" {
        return Err(Skip("two of its builds are clang's".into()));
    }
    let source = || Program::new("doubles/tiles.hip");
    let line_tables_only = ["-g0", "-lineinfo", "-Xcompiler=-g"];
    let builds = [
        Debuggee::to_run(&source())?,
        Debuggee::to_run(&source().flags(["-Xarch_device", "-g0"]))?,
        without_driver(source())?,
        without_driver(source().flags(line_tables_only))?,
    ];
    for whole in builds {
        let directory = tempfile::tempdir().unwrap();
        let (stripped, debug) = (directory.path().join("tiles"), directory.path().join("symbols"));
        run("objcopy", &["--only-keep-debug".as_ref(), whole.path.as_ref(), &debug]);
        let options = ["--strip-all", "--add-gnu-debuglink"].map(Path::new);
        run("objcopy", &[options[0], options[1], &debug, whole.path.as_ref(), &stripped]);
        let split = Debuggee { path: stripped.display().to_string(), ..whole.clone() };
        for program in [whole, split] {
            let mut gdb = Gdb::open(client, &program)?;
            gdb.run(&program.target_remote());
            gdb.run("break counted");
            gdb.check("continue", &["Breakpoint 1, counted"]);
            for variable in ["tile", "tile[7]", "grid::total"] {
                gdb.check(&format!("print {variable}"), &["Cannot access memory|own copy"]);
            }
            gdb.check("print counts", &[r"= \{0, 3, 0, 0\}$"]);
            gdb.check("print flag", &["= 0$"]);
            gdb.check("print behind_a_pointer", &["= 5$"]);
        }
    }
    Ok(())
}
