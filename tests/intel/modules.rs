//! What can be checked of modules and of the binding with no program running.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::process::Command;

use gimli::UnwindSection;
use gimli::{AttributeValue, EndianSlice, LittleEndian};
use libtest_mimic::Trial;
use object::{Object, ObjectSection};
use wavestub::gpu::intel::abi;
use wavestub::isa::expression::{Location, Op, Subject, Variable};
use wavestub::isa::intel::{Intel, Zebin};
use wavestub::isa::{Code, Error, Evaluator, Frame, Isa, Lane, LaneMask, expression_parser};

use crate::gpu::module::{relocate, texts, without_names};
use crate::rig::Module;
use crate::support::damage;
use crate::support::noise::Noise;
use crate::support::process::pattern;
use crate::support::settings::{self, root};
use crate::support::trial::{Outcome, missing, trial};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

const SOURCES: [&str; 4] = ["tiles", "calls", "kinds", "others"];

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        trial("modules/header".into(), header),
        trial("modules/relocation".into(), relocation),
        trial("modules/lost_names".into(), lost_names),
        trial("modules/damage".into(), || {
            let image = Module::new("intel/calls.cl", "dg2", &["-O2"]).image()?;
            damage::check(&Intel, &image, true);
            Ok(())
        }),
    ];
    // One for each size of register, and the old dialect.
    let others = ["pvc", "ptl", "pvc-2022"].into_iter().filter(|_| settings::is_thorough());
    for target in ["bmg", "dg2", "dg2-2022"].into_iter().chain(others) {
        trials.push(trial(format!("modules/locations/{target}"), move || census(target)));
    }
    trials
}

/// Every location expression evaluates in every lane, unless it is malformed.
fn census(target: &str) -> Outcome {
    for (level, flags) in [("-O0", &[][..]), ("-O2", &["-O2", "-DLANES=32"])] {
        let (mut evaluated, mut refused) = (0, BTreeMap::<String, usize>::new());
        // The old compiler writes no DWARF for a module with globals.
        for source in &SOURCES[..if target.ends_with("2022") { 2 } else { 4 }] {
            let image = Module::new(&format!("intel/{source}.cl"), target, flags).image()?;
            let (code, zebin) =
                (Intel.open(image[..].into()).unwrap(), Zebin::new(image[..].into()));
            let zebin = zebin.unwrap();
            for (address, bytes, variable) in expressions(&image, &*code) {
                let width = zebin.kernel_at(address).and_then(|kernel| kernel.width).unwrap();
                match evaluate(&*code, address, &bytes, variable, width) {
                    Ok(()) => evaluated += 1,
                    Err(Error::Malformed(why)) => *refused.entry(why).or_default() += 1,
                    Err(error) => panic!("{source} {level}: {bytes:x?} at {address:#x}: {error}"),
                }
            }
        }
        println!("{target} {level}: {evaluated} evaluate; refused: {refused:?}");
        let known = [
            "no lane for a __local pointer",
            "address of a spilled",
            "branches astray",
            "spilled __local",
        ];
        assert!(refused.keys().all(|why| known.iter().any(|it| why.contains(it))), "{refused:?}");
        assert!(evaluated >= 15 && refused.values().sum::<usize>() * 5 <= evaluated, "{refused:?}");
    }
    Ok(())
}

fn evaluate(code: &dyn Code, at: u64, bytes: &[u8], it: Variable, width: u8) -> Result<(), Error> {
    let ops =
        code.interpret(expression_parser::parse(code, None, bytes)?, &Subject::Variable(it))?;
    assert!(!ops.is_empty() && !ops.contains(&Op::AtSymbol));
    for lane in (0..width).map(Lane) {
        let (frame, wave) = (Frame::innermost(at, 0, lane, LaneMask(!0)), &mut Noise(at, at));
        let mut evaluator = Evaluator { code, frame: &frame, frame_base: None, caller: None, wave };
        assert_ne!(evaluator.locate(&ops)?, Location::Undefined);
    }
    Ok(())
}

fn mended<'a>(file: &object::File<'a>, code: &'a dyn Code, id: gimli::SectionId) -> Reader<'a> {
    let bytes = file.section_by_name(id.name()).map_or(&[][..], |it| it.data().unwrap());
    let mended = code.layout().unwrap().debug_sections.get(id.name()).filter(|it| !it.is_empty());
    Reader::new(mended.map_or(bytes, Vec::as_slice), LittleEndian)
}

/// Each with an address where it holds, and what its dialect needs to know of its variable.
fn expressions(image: &[u8], code: &dyn Code) -> Vec<(u64, Vec<u8>, Variable)> {
    let file = object::File::parse(image).unwrap();
    let section = |id| Ok::<_, ()>(mended(&file, code, id));
    let (dwarf, mut all) = (gimli::Dwarf::load(section).unwrap(), Vec::new());
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().unwrap() {
        let unit = dwarf.unit(header).unwrap();
        let class = |entry: &gimli::DebuggingInformationEntry<Reader<'_>>| {
            entry.attr(gimli::DW_AT_address_class)?.raw_value().udata_value()
        };
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs().unwrap() {
            let Some(value) = entry.attr_value(gimli::DW_AT_location) else { continue };
            let is_narrow = matches!(entry.attr_value(gimli::DW_AT_type),
                Some(AttributeValue::UnitRef(it)) if class(&unit.entry(it).unwrap()).is_some());
            let body = Some(unit.low_pc);
            let variable =
                Variable { address_class: class(entry), is_narrow, body, ..Variable::default() };
            all.extend(
                value.exprloc_value().map(|bytes| (unit.low_pc, bytes.0.to_vec(), variable)),
            );
            let mut list = dwarf.attr_locations(&unit, value).unwrap();
            while let Some(item) = list.as_mut().and_then(|list| list.next().unwrap()) {
                all.push((item.range.begin, item.data.0.to_vec(), variable));
            }
        }
    }
    all
}

/// The tests relocate newer modules themselves, just as Intel's driver does the older ones.
fn relocation() -> Outcome {
    for (target, start) in [("dg2-2022", 0xffff_8000), ("pvc-2022", 0x8000)] {
        let module = Module::new("intel/tiles.cl", target, &[""; 0]);
        let theirs = module.image()?;
        let theirs = object::File::parse(&*theirs).unwrap();
        let address = theirs.section_by_name(".text.mykernel").unwrap().address();
        assert_eq!(address >> 32, start);
        let ours = relocate(&std::fs::read(module.build()?).unwrap(), address);
        let ours = object::File::parse(&*ours).unwrap();
        for name in [".text.mykernel", ".symtab", ".debug_info", ".debug_line", ".debug_frame"] {
            let [a, b] = [&ours, &theirs].map(|file| file.section_by_name(name).unwrap());
            assert!((a.address(), a.data()) == (b.address(), b.data()), "{name} differs");
        }
    }
    Ok(())
}

/// Whichever units the compiler leaves at address 0, each function has its lines and its frame.
fn lost_names() -> Outcome {
    let zebin = std::fs::read(Module::new("intel/units.cl", "bmg", &[""; 0]).build()?).unwrap();
    let texts = texts(&zebin);
    assert_eq!(texts.len(), 4, "the shared function has no section of its own: {texts:?}");
    for choice in 0..1 << texts.len() {
        let lost = texts.iter().enumerate().filter(|(index, _)| choice >> index & 1 == 1);
        let lost: Vec<_> = lost.map(|(_, name)| *name).collect();
        let image = relocate(&without_names(&zebin, &lost), 0x8000_fff0_0000);
        let code = Intel.open(image[..].into()).unwrap();
        let file = object::File::parse(&*image).unwrap();
        let dwarf = gimli::Dwarf::load(|id| Ok::<_, ()>(mended(&file, &*code, id))).unwrap();
        let lines = addr2line::Context::from_dwarf(dwarf).unwrap();
        let frames = gimli::DebugFrame::from(mended(&file, &*code, gimli::SectionId::DebugFrame));
        let mut found = BTreeMap::new();
        for function in code.functions() {
            let (start, last) = (function.range.start, function.range.end - 1);
            let get_cie = gimli::DebugFrame::cie_from_offset;
            let frame = frames.fde_for_address(&Default::default(), last, get_cie);
            assert_eq!(frame.map(|it| it.initial_address()), Ok(start), "without {lost:?}");
            let mut rows = lines.find_location_range(start, last).unwrap();
            found.insert(start, rows.find_map(|(.., location)| location.line));
        }
        let lines: Vec<_> = found.into_values().collect();
        assert_eq!(lines, [8, 10, 12, 6, 4].map(Some), "without {lost:?}");
    }
    Ok(())
}

/// Each number and layout of the binding is the header's.
fn header() -> Outcome {
    if !std::path::Path::new("/usr/include/level_zero").exists() {
        return Err(missing("libze-dev"));
    }
    let ours = std::fs::read_to_string(root().join("src/gpu/intel/abi.rs")).unwrap();
    let constant = |it: regex::Captures<'_>| {
        let prefix = if it[1].contains("DEBUG") { "ZET" } else { "ZE" };
        format!("{prefix}_{} == {}", &it[1], it[2].replace('_', ""))
    };
    let constants = pattern(r"^pub const (\w+): \w+ = (\w+);").unwrap();
    let mut claims: Vec<_> = constants.captures_iter(&ours).map(constant).collect();
    macro_rules! layout {
        ($ours:ident = $theirs:literal: $($field:ident = $name:literal),*) => {
            claims.push(format!("sizeof({}) == {}", $theirs, size_of::<abi::$ours>()));
            $(claims.push(format!("offsetof({}, {}) == {}", $theirs, $name, offset_of!(abi::$ours, $field)));)*
        };
    }
    layout!(Slot = "ze_device_thread_t": subslice = "subslice", eu = "eu", thread = "thread");
    layout!(DeviceProperties = "ze_device_properties_t": kind = "type", vendor = "vendorId",
        threads = "numThreadsPerEU", eus = "numEUsPerSubslice", subslices = "numSubslicesPerSlice",
        slices = "numSlices", name = "name");
    layout!(DebugProperties = "zet_device_debug_properties_t": flags = "flags");
    layout!(RegisterSet = "zet_debug_regset_properties_t": kind = "type", flags = "generalFlags",
        count = "count", bytes = "byteSize");
    layout!(MemorySpace = "zet_debug_memory_space_desc_t": kind = "type", address = "address");
    layout!(Event = "zet_debug_event_t": flags = "flags", info = "info");
    let claims: String = claims.iter().map(|it| format!("_Static_assert({it}, \"\");\n")).collect();
    let source = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    std::fs::write(&source, format!("#include <level_zero/zet_api.h>\n{claims}")).unwrap();
    let output = Command::new("gcc").arg("-fsyntax-only").arg(source.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
