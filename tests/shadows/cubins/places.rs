//! Where gdb puts breakpoints, and what it finds there.

use std::fs;
use std::rc::Rc;

use object::{Object, ObjectSection};
use regex::Regex;
use tempfile::NamedTempFile;
use wavestub::shadow::{CodeMap, Placed, Shadow};

use super::values::statements;
use super::{cubin, driver, shadow};
use crate::debug_info;
use crate::support::client::Client;
use crate::support::trial::{Outcome, Skip};

/// What the transcripts that run on hardware print or test, line by line.
const PRINTED: [(&str, u32, &str); 11] = [
    ("calls.hip", 8, "total"),
    ("calls.hip", 10, "n"),
    ("calls.hip", 16, "id p scratch"),
    ("faults.hip", 9, "id where"),
    ("matmul.hip", 13, "row col"),
    ("matmul.hip", 14, "row col sum a n ta tb"),
    ("reduce.hip", 13, "mine odd"),
    ("reduce.hip", 17, "mine odd"),
    ("saxpy.hip", 4, "n"),
    ("saxpy.hip", 5, "i"),
    ("saxpy.hip", 7, "i scaled"),
];

pub fn transcripts() -> Outcome {
    let archs = ["sm_90", "sm_120"].into_iter();
    for (arch, (source, line, names)) in archs.flat_map(|arch| PRINTED.map(|place| (arch, place))) {
        let elf = shadow(&cubin(source, arch, "-O0")?).elf();
        let starts = statements(&elf).into_iter().filter(|(_, found)| *found == line);
        let [(address, _)] = Vec::from_iter(starts)[..] else { panic!("{source}:{line}") };
        let variables = debug_info::variables(&elf);
        for name in names.split(' ') {
            let mut named = variables.iter().filter(|one| one.name.contains(&format!(": {name} ")));
            assert!(
                named.any(|one| one.location(address).is_some()),
                "{name}, {source}:{line}, {arch}"
            );
        }
    }
    Ok(())
}

/// Two modules lie in among each other, and one has a function that is not loaded.
pub fn scattered(client: &Client) -> Outcome {
    let calls = driver::load(&cubin("calls.hip", "sm_90", "-O0")?, 0, |name| name != "_Z5twicei");
    let values = driver::load(&cubin("cubins/values.cu", "sm_90", "-O0")?, 1, |_| true);
    let shadows = [calls, values].map(|image| Rc::new(shadow(&image)));
    let placed = shadows.clone().map(|shadow| Placed { shadow, bias: 0 });
    let [first, second] = placed.each_ref().map(Placed::extent);
    assert!(first.start < second.end && second.start < first.end, "{first:x?} {second:x?}");
    assert!(!placed[0].overlaps(&placed[1]));
    let mut code = CodeMap::default();
    placed.iter().for_each(|placed| code.insert(placed.clone()));

    let (mut commands, mut expected) = (vec![], String::new());
    for (placed, shadow) in placed.iter().zip(&shadows) {
        let variables = shadow.variables().iter().map(|variable| variable.address);
        for address in variables.chain([shadow.tombstone()]) {
            assert!(code.find(address).unwrap().is(placed));
        }
        for (address, line) in statements(&shadow.elf()) {
            assert!(code.find(address).unwrap().is(placed));
            let function = shadow.place(address).function.unwrap();
            commands.push(format!("break *{address}"));
            commands.push("info breakpoints $bpnum".into());
            expected += &format!(r"{address:x} in {function}\b.*:{line}\n(?s:.*?)");
        }
    }
    assert!(code.find(0x20).is_none() && code.find(first.start - 1).is_none());
    commands.extend(["break twice", "break factorial", "print &bias"].map(String::from));
    expected += r"twice.* not defined(?s:.*)calls.hip, line 10\.\n.*0x7ffdd\w+ <bias>";
    let output = ask(client, &[&shadows[0], &shadows[1]], &commands)?;
    assert!(Regex::new(&expected).unwrap().is_match(&output), "{expected}\n{output}");
    Ok(())
}

pub fn inlining(client: &Client) -> Outcome {
    let image = cubin("reduce.hip", "sm_90", "-O2")?;
    for image in [driver::load(&image, 0, |_| true), image] {
        let places = ["reduce", "wave_sum", "__shfl_down_sync", "atomicAdd", "reduce.hip:15"];
        let mut commands = places.map(|place| format!("break {place}")).to_vec();
        let shadow = shadow(&image);
        let inside = shadow.kernels()[0].entry + 4;
        commands.extend(["info breakpoints".into(), format!("info line *{inside}")]);
        let output = ask(client, &[&shadow], &commands)?;
        for pattern in [
            r"^1 .* in reduce\(.*reduce.hip:7$",
            r"^2 .* in wave_sum\(int\) ",
            r"^3 .* in __shfl_down_sync.*intrinsics.hpp",
            r"^4\.1 .* in atomicAdd.*\n4\.2 .* in atomicAdd.*\n5 ",
            r"^5 .* in reduce\(.*reduce.hip:15$",
            r#"^Line 7 of ".*reduce.hip""#,
        ] {
            let is_found = Regex::new(&format!("(?m){pattern}")).unwrap().is_match(&output);
            assert!(is_found, "{pattern}\n{output}");
        }
    }
    Ok(())
}

/// `leaf` starts with a repeated row, which throws nvdisasm off by one.
pub fn call_lines() -> Outcome {
    let elf = shadow(&cubin("nvidia-bench.cu", "sm_90", "-O2")?).elf();
    let file = object::File::parse(&*elf).unwrap();
    let dwarf = gimli::Dwarf::load(|id| {
        let data = file.section_by_name(id.name()).map(|section| section.data().unwrap());
        Ok::<_, ()>(gimli::EndianSlice::new(data.unwrap_or_default(), gimli::LittleEndian))
    });
    let dwarf = dwarf.unwrap();
    let unit = dwarf.unit(dwarf.units().next().unwrap().unwrap()).unwrap();
    let (mut entries, mut lines) = (unit.entries(), vec![]);
    while let Some(entry) = entries.next_dfs().unwrap() {
        lines.extend(entry.attr(gimli::DW_AT_call_line).and_then(|line| line.udata_value()));
    }
    assert_eq!(lines, [18]);
    Ok(())
}

/// What gdb says, errors included.
pub fn ask(client: &Client, shadows: &[&Shadow], commands: &[String]) -> Result<String, Skip> {
    let (mut gdb, log) = (client.command()?, NamedTempFile::new().unwrap());
    let files = Vec::from_iter(shadows.iter().map(|_| NamedTempFile::new().unwrap()));
    gdb.args(["-batch", "-ex", "set width 0"]);
    for (file, shadow) in files.iter().zip(shadows) {
        fs::write(file, shadow.elf()).unwrap();
        gdb.arg(format!("-ex=add-symbol-file {}", file.path().display()));
    }
    gdb.args(commands.iter().map(|command| format!("-ex={command}")));
    let output = || log.as_file().try_clone().unwrap();
    gdb.stdout(output()).stderr(output()).status().unwrap();
    Ok(fs::read_to_string(log).unwrap())
}
