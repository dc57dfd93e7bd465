//! Every gdb reads the whole of a shadow without a complaint.

use std::fs;

use object::{CompressionFormat, Object, ObjectSection};
use tempfile::NamedTempFile;
use wavestub::isa::amdgpu::Amdgpu;
use wavestub::shadow::Shadow;

use crate::Build;
use crate::support::client::Client;
use crate::support::program::Program;
use crate::support::trial::{Outcome, Skip};

pub fn check(build: &Build, clients: &[Client]) -> Outcome {
    for flags in [&[][..], &["-O2"]] {
        let shadow = shadow(&build.with(flags))?;
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, shadow.elf()).unwrap();
        let body = shadow.kernels()[0].body;
        let (source, line) = shadow.place(body).line.unwrap();
        let installed = clients[1..].iter().filter(|client| client.executable().is_ok());
        for client in clients[..1].iter().chain(installed) {
            let mut gdb = client.command()?;
            gdb.args(["-batch", "-iex", "set complaints 100", "-ex", "maint expand-symtabs"]);
            let output =
                gdb.arg(format!("-ex=info line *{body}")).arg(file.path()).output().unwrap();
            let text =
                String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
            // gdb says the first of any inlined function within another. It says the second when it
            // looks for a fixed address of `threadIdx`, which has none.
            let harmless = ["different parents", "location expression too complex"];
            let lines = text.lines().filter(|line| !harmless.iter().any(|it| line.ends_with(it)));
            let lines = Vec::from_iter(lines);
            let is_right = lines[0].starts_with(&format!("Line {line} of \"{source}\""));
            assert!(is_right && lines.len() <= 2, "{} {flags:?}:\n{text}", client.name);
        }
    }
    Ok(())
}

/// Compression changes nothing that gdb is told.
pub fn compressed(build: &Build) -> Outcome {
    let mut flags = vec!["-O2", "-gz=zlib"];
    if !build.name.contains("clang-15") {
        flags.extend(["--offload-compress", "-Xoffload-linker", "--compress-debug-sections=zstd"]);
    }
    let (packed, plain) = (build.with(&flags), build.with(&["-O2"]));
    let image = crate::image(&packed)?;
    let file = object::File::parse(&*image).unwrap();
    let entries = file.section_by_name(".debug_info").unwrap().compressed_data().unwrap();
    assert_ne!(entries.format, CompressionFormat::None);
    let locations = |shadow: Shadow| {
        let variables = crate::debug_info::variables(&shadow.elf());
        let count = |one: crate::debug_info::Variable| (one.name, one.locations.len());
        Vec::from_iter(variables.into_iter().map(count))
    };
    assert_eq!(locations(shadow(&packed)?), locations(shadow(&plain)?));
    Ok(())
}

fn shadow(program: &Program) -> Result<Shadow, Skip> {
    let shadow = Shadow::new(&Amdgpu, crate::image(program)?).unwrap();
    assert_eq!(shadow.problems(), [""; 0], "in {:?}", program.build());
    Ok(shadow)
}
