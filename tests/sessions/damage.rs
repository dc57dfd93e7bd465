//! GPU code that cannot be understood costs only its own symbols.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSection};

use crate::support::client::Client;
use crate::support::damage::{edit_section, with_section};
use crate::support::gdb::Gdb;
use crate::support::server::Debuggee;
use crate::support::settings;
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![its_neighbours_keep_their_symbols];

/// The file lists three damaged copies of its bundle before the one that the program registers.
fn its_neighbours_keep_their_symbols(client: &Client) -> Outcome {
    let built = debuggee("saxpy.hip")?;
    if settings::gpu() == "nvidia" {
        return Err(Skip("it damages clang's bundles".into()));
    }
    let file = fs::read(&built.path).unwrap();
    let parsed = object::File::parse(&*file).unwrap();
    let bundle = parsed.section_by_name(".hip_fatbin").unwrap().data().unwrap();
    let code = memchr::memmem::find(bundle, b"\x7fELF").unwrap();
    let mut copies = [bundle; 4].map(Vec::from);
    copies[0][24..32].fill(0xff);
    copies[1][code + 40..code + 48].fill(0xff);
    edit_section(&mut copies[2][code..], ".debug_abbrev", |header| header[4] = 1);
    edit_section(&mut copies[2][code..], ".debug_line", |header| header[4] = 1);
    let mut damaged = with_section(file.clone(), ".hip_fatbin", &copies.concat());
    edit_section(&mut damaged, ".hip_fatbin", |header| header[1] = 0);

    let home = tempfile::tempdir().unwrap();
    let (written, path) = (home.path().join("written"), home.path().join("saxpy"));
    fs::write(&written, damaged).unwrap();
    // A file that this process wrote could still be open in another test's child.
    assert!(Command::new("install").args([&written, &path]).status().unwrap().success());
    let program = Debuggee { path: path.display().to_string(), ..built };
    let mut gdb = Gdb::open(client, &program)?;
    let complaints = ["a bundle of GPU code is damaged", "cannot read a GPU code object"];
    gdb.check(&program.target_remote(), &complaints);
    gdb.check("monitor code-objects", &["no debug information", "left out", "lines and variables"]);
    gdb.check("break saxpy.hip:7 if i == 70", &["Breakpoint 1 at"]);
    gdb.check("continue", &["Breakpoint 1.* saxpy"]);
    gdb.check("print scaled", &["= 140$"]);
    gdb.check("continue", &["exited normally"]);
    gdb.quit();
    Ok(())
}
