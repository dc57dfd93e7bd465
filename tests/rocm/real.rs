//! Calls of AMD's own library.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use nix::unistd::Pid;
use wavestub::gpu::amd::abi::{self, ArchitectureId, RegisterId, Status};
use wavestub::gpu::amd::architecture::Architecture;
use wavestub::gpu::amd::client::Client;
use wavestub::gpu::amd::library::{Attachment, Library, Location};
use wavestub::gpu::amd::registers::slots;
use wavestub::host::elf::Elf;
use wavestub::host::files::Root;
use wavestub::isa::amdgpu::decode::{self, ControlFlow, Op, Program as Flow, scalar};
use wavestub::isa::amdgpu::target::{Target, special};
use wavestub::isa::amdgpu::{Amdgpu, dwarf_register};
use wavestub::isa::{Isa, Register};

use crate::on_sid;
use crate::support::machine::Machine;
use crate::support::program::Program;
use crate::support::settings;
use crate::support::trial::Outcome;

const SONAME: &str = "librocm-dbgapi.so.0";

pub const TESTS: [(&str, fn()); 5] = [
    ("architectures", architectures),
    ("registers", registers),
    ("disassembly", disassembly),
    ("odd_instructions", odd_instructions),
    ("attach_with_no_device", attach_with_no_device),
];

fn open() -> Library {
    Library::open(Path::new(SONAME)).unwrap()
}

/// Those of our targets that this version knows, which are at least the simulated ones.
fn known(library: &Library) -> Vec<(Target, ArchitectureId)> {
    let find = |target: Target| library.architecture(target.machine()).ok().map(|id| (target, id));
    assert!(Target::SIMULATED.into_iter().all(|target| find(target).is_some()));
    Target::all().filter_map(find).collect()
}

fn architectures() {
    let library = open();
    for (target, id) in known(&library) {
        assert_eq!(
            library.info(id, abi::ARCHITECTURE_INFO_ELF_AMDGPU_MACHINE).unwrap(),
            u32::from(target.machine())
        );
        assert_eq!(
            library.info(id, abi::ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION_PC_ADJUST).unwrap(),
            4
        );
        assert!(library.info(id, abi::ARCHITECTURE_INFO_LARGEST_INSTRUCTION_SIZE).unwrap() >= 8);
        let pc = library.info(id, abi::ARCHITECTURE_INFO_PC_REGISTER).unwrap();
        assert_eq!(library.text(pc, abi::REGISTER_INFO_NAME).unwrap(), b"pc");
        let trap = library.breakpoint_instruction(id).unwrap();
        // Its disassembler has dropped some of the GPUs that it knows.
        if target.is_simulated() || !target.can_decode() {
            assert_eq!(library.disassemble(id, 0, &trap).unwrap(), (4, "s_trap 1".into()));
        }
        if target.can_decode() {
            assert_eq!(
                decode::decode(target, &trap).unwrap().control_flow(0),
                ControlFlow::Trap(1)
            );
        }
        let spaces: HashSet<_> =
            [0, 1, 3, 5].map(|number| library.address_space(id, number).unwrap()).into();
        assert!(spaces.len() == 4 && spaces.contains(&abi::ADDRESS_SPACE_GLOBAL));
    }
    // gfx803
    assert!(library.architecture(0x2a).is_err());
}

/// With its DWARF number, if it has one. The server itself needs neither of these two calls.
fn all_registers(id: ArchitectureId) -> Vec<(RegisterId, Option<u64>)> {
    const REGISTER_INFO_DWARF: u32 = 5;
    type List = unsafe extern "C" fn(ArchitectureId, &mut usize, &mut *mut RegisterId) -> Status;
    let (mut count, mut items) = (0, std::ptr::null_mut());
    // SAFETY: the library is open already, and the types are its header's.
    unsafe {
        let file = libloading::Library::new(SONAME).unwrap();
        assert_eq!(
            file.get::<List>("amd_dbgapi_architecture_register_list").unwrap()(
                id, &mut count, &mut items
            ),
            0
        );
        let get = file.get::<abi::Getter<RegisterId>>("amd_dbgapi_register_get_info").unwrap();
        let numbered = |&register| {
            let mut number = 0u64;
            let status = get(register, REGISTER_INFO_DWARF, 8, (&raw mut number).cast());
            (register, (status == 0).then_some(number))
        };
        std::slice::from_raw_parts(items, count).iter().map(numbered).collect()
    }
}

/// Each name leads to the register that the DWARF number does, and none that gdb shows is missing.
fn registers() {
    let library = open();
    for (target, id) in known(&library) {
        let mut reached = HashSet::new();
        for (register, number) in all_registers(id) {
            let name = String::from_utf8(library.text(register, abi::REGISTER_INFO_NAME).unwrap())
                .unwrap();
            let slots =
                slots(target, &name, library.info(register, abi::REGISTER_INFO_SIZE).unwrap());
            if let Some(number) = number.filter(|_| !["pc", "status"].contains(&&*name)) {
                let by_name = slots.first().map(|slot| slot.register);
                assert_eq!(dwarf_register(number).ok(), by_name, "{target} {name} {number}");
            }
            reached.extend(slots.iter().map(|slot| slot.register));
        }
        let scalars = (0..target.scalar_registers()).chain([
            scalar::VCC,
            scalar::VCC + 1,
            scalar::M0,
            scalar::EXEC,
        ]);
        let accumulators =
            (0..256).filter(|_| target.has_accumulators()).map(Register::Accumulator);
        let files =
            scalars.map(Register::Scalar).chain((0..256).map(Register::Vector)).chain(accumulators);
        for register in files.chain([special::SCC, special::MODE, special::FLAT_SCRATCH_LO]) {
            assert!(reached.contains(&register), "{target} has no name for {register:?}");
        }
    }
}

/// Every instruction of a program has the same length and name for AMD as for us.
fn disassembly() {
    let library = open();
    for target in Target::SIMULATED {
        let id = library.architecture(target.machine()).unwrap();
        let architecture = Architecture::new(&library, id).unwrap().unwrap();
        let program = Program::new("reduce.hip").arch(target.name()).build_or_skip().unwrap();
        let host = Elf::open(&Root::default(), &program).unwrap();
        let image =
            Amdgpu.bundles(host.bytes()).next().unwrap().unwrap().images[0].bytes().unwrap();
        let file = object::File::parse(&*image).unwrap();
        let text = object::Object::section_by_name(&file, ".text").unwrap();
        let (mut rest, mut barriers) = (object::ObjectSection::data(&text).unwrap(), 0);
        while let Some(bytes) = rest.get(..decode::MAX_LENGTH) {
            let (ours, (length, theirs)) = (
                decode::decode(target, bytes).unwrap(),
                library.disassemble(id, 0, bytes).unwrap(),
            );
            let name = |text: &str| text.split(' ').next().map(str::to_owned);
            assert_eq!(
                (ours.length.into(), name(&ours.to_string())),
                (length, name(&theirs)),
                "{target}: {theirs}"
            );
            let is_barrier = architecture.is_barrier(&bytes[..4]);
            assert_eq!(is_barrier, ours.op == Op::Program(Flow::Barrier), "{target}: {theirs}");
            (rest, barriers) = (&rest[length..], barriers + usize::from(is_barrier));
        }
        assert!(barriers > 0);
    }
}

/// The disassembler crashes if it is shown an instruction without its literal.
fn odd_instructions() {
    let library = open();
    let id = library.architecture(Target::GFX90A.machine()).unwrap();
    assert_eq!(library.disassemble(id, 0, &0x8006_ff06_u32.to_le_bytes()).unwrap().0, 8);
    let id = library.architecture(Target::from_name("gfx1201").unwrap().machine()).unwrap();
    let barrier = 0xbf94_ffff_u32.to_le_bytes();
    assert!(library.disassemble(id, 0, &barrier).unwrap().1.starts_with("s_barrier_wait"));
    assert!(Architecture::new(&library, id).unwrap().unwrap().is_barrier(&barrier));
}

/// Attaching succeeds and says nothing, which is why the server makes checks of its own.
fn attach_with_no_device() {
    let memory = File::options().read(true).write(true).open("/proc/self/mem").unwrap();
    let client = Client { pid: Pid::this(), memory, hooks: Default::default() };
    let process = Attachment::new(Rc::new(open()), client).unwrap();
    assert!(process.notifier().is_some() && process.next_event().unwrap().is_none());
    process.set_progress(abi::PROGRESS_NO_FORWARD).unwrap();
    process.set_wave_creation(abi::WAVE_CREATION_STOP).unwrap();
    assert!(process.waves().unwrap().is_empty() && process.code_objects().unwrap().is_empty());
    process.library.info(process.id, abi::PROCESS_INFO_WATCHPOINT_COUNT).unwrap();
    process.library.info(process.id, abi::PROCESS_INFO_PRECISE_MEMORY_SUPPORTED).unwrap();
    let (word, mut copy) = (std::cell::Cell::new(*b"wave"), [0; 4]);
    let spot = Location::global(word.as_ptr() as u64);
    assert_eq!((process.read(spot, &mut copy).unwrap(), copy), (4, *b"wave"));
    assert_eq!(
        (process.write(spot, b"stub").unwrap(), std::hint::black_box(&word).get()),
        (4, *b"stub")
    );
    assert_eq!(process.read(Location::global(8), &mut copy).unwrap(), 0);
    let stale = process.library.stop(abi::WaveId(7)).unwrap_err();
    assert_eq!(stale.status, abi::STATUS_ERROR_INVALID_WAVE_ID, "{}", stale.text);
}

/// The made-up machine passes every check, and then the real library finds no GPU.
pub fn server_attaches_with_no_device() -> Outcome {
    if Path::new("/dev/kfd").exists() {
        return Err(crate::support::trial::Skip("this machine has a device".into()));
    }
    let machine = Machine::with_amd("gfx1031");
    let run = |arguments: &[&str]| {
        let mut command = on_sid()?;
        command.env("WAVESTUB_MACHINE", machine.path()).arg(settings::server()).args(arguments);
        let output = command.output().unwrap();
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    };
    let report = run(&["doctor", "--gpu=amd"])?;
    assert!(
        report.contains("librocm-dbgapi.so.0 is version 0.") && report.contains("Ready"),
        "{report}"
    );
    let said = run(&["--gpu=amd", "-", "/bin/true"])?;
    assert!(said.contains("amd-dbgapi finds no GPU that it can debug"), "{said}");
    Ok(())
}
