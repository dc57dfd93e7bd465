//! Reads and writes variables as gdb would, in a lane that runs real code.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::rc::Rc;

use gimli::{EndianSlice, EvaluationResult, LittleEndian, X86_64};
use object::{Object, ObjectSection};
use wavestub::isa::WaveState;
use wavestub::shadow::{CodeMap, LaneView, Naming, Placed, content_at};

use super::machine::{IO, LANE, Machine, SHARED};
use super::{cubin, driver, need_nvdisasm, shadow};
use crate::debug_info::{self, Variable};
use crate::support::program::Program;
use crate::support::settings::root;
use crate::support::toolchain::Compiler;
use crate::support::trial::{Outcome, Skip};

const SOURCE: &str = "cubins/values.cu";
/// What `step` should show in `flow`, but for the lines at which functions are entered.
const FLOW: [u32; 36] = [
    18, 19, 20, 21, 22, 23, 7, 8, 24, 28, 29, 31, 32, 33, 34, 35, 36, 37, 35, 36, 37, 35, 36, 37,
    35, 39, 40, 12, 13, 12, 13, 12, 14, 14, 41, 42,
];
/// clang gives closing braces code, and `threadIdx.x` is an inlined call of line 53 of its header.
const CLANG_FLOW: [u32; 43] = [
    53, 18, 19, 20, 21, 22, 23, 7, 8, 24, 28, 29, 31, 32, 33, 34, 35, 36, 37, 38, 35, 36, 37, 38,
    35, 36, 37, 38, 35, 39, 40, 12, 13, 12, 13, 12, 15, 14, 15, 14, 15, 41, 42,
];
/// How many instructions a warp runs on after a fault.
const DRIFTS: [usize; 3] = [2, 20, 45];

/// What gdb has of a shadow.
pub struct Client {
    pub placed: Placed,
    code: CodeMap,
    variables: Vec<Variable>,
    /// The line that starts at each address of the image.
    statements: HashMap<u64, u32>,
}

impl Client {
    fn placeholder(source: &str) -> Result<Self, Skip> {
        let shadow = Rc::new(shadow(&cubin(source, "sm_90", "-O0")?));
        Ok(Self::new(Placed { shadow, bias: 0x7ff0 << 32 }))
    }

    fn loaded(source: &str) -> Result<Self, Skip> {
        let shadow = Rc::new(shadow(&driver::load(&cubin(source, "sm_90", "-O0")?, 0, |_| true)));
        Ok(Self::new(Placed { shadow, bias: 0 }))
    }

    pub fn new(placed: Placed) -> Self {
        let (mut code, elf) = (CodeMap::default(), placed.shadow.elf());
        code.insert(placed.clone());
        Self { placed, code, variables: debug_info::variables(&elf), statements: statements(&elf) }
    }

    pub fn line(&self, machine: &Machine) -> Option<u32> {
        self.statements.get(&(machine.pc - self.placed.bias)).copied()
    }

    fn load(&self, machine: &mut Machine, address: u64, size: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        let buffer = &mut bytes[..size as usize];
        let count = LaneView::new(LANE, Naming::Relative)
            .read(&self.code, machine, address, buffer)
            .unwrap()
            .ok()?;
        assert_eq!(count as u64, size);
        Some(u64::from_le_bytes(bytes))
    }

    /// The address and size of a variable of the frame with this number, unless it is refused.
    fn locate(&self, machine: &mut Machine, frame: u64, name: &str) -> Option<(u64, u64)> {
        let mut view = LaneView::new(LANE, Naming::Relative);
        let mut register = |name: gimli::Register| view.register(&self.code, machine, name.0);
        let stack = register(X86_64::RSP).unwrap();
        let mut registers = [X86_64::RA, X86_64::RBP, X86_64::RBX].map(register);
        if frame > 0 {
            let word = |at| self.load(machine, stack + 32 * (frame - 1) + at, 8);
            registers = [0, 8, 16].map(word).map(|word| word.filter(|word| *word != 0));
        }
        let [pc, base, slots] = registers;
        let address = pc? - self.placed.bias - frame.min(1);
        let named = self.variables.iter().filter(|one| one.name.contains(&format!(": {name} on")));
        let (expression, size) = named.into_iter().find_map(|one| {
            let anywhere = one.scope.is_empty().then(|| &one.locations[0].1[..]);
            Some((anywhere.or(one.location(address))?, one.size))
        })?;
        let encoding =
            gimli::Encoding { format: gimli::Format::Dwarf32, version: 4, address_size: 8 };
        let expression = gimli::Expression(EndianSlice::new(expression, LittleEndian));
        let mut evaluation = expression.evaluation(encoding);
        let mut state = evaluation.evaluate();
        loop {
            state = match state.unwrap() {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(address + self.placed.bias)
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    let known = [(X86_64::RBP, base), (X86_64::RBX, slots)];
                    let value = known.into_iter().find(|(name, _)| *name == register)?.1?;
                    evaluation.resume_with_register(gimli::Value::Generic(value))
                }
                EvaluationResult::RequiresMemory { address, .. } => {
                    let value = self.load(machine, address, 8)?;
                    evaluation.resume_with_memory(gimli::Value::Generic(value))
                }
                other => panic!("{name} needs {other:?}"),
            }
        }
        let gimli::Location::Address { address } = evaluation.result()[0].location else {
            panic!("{name} is not in memory")
        };
        Some((address, size))
    }

    pub fn value(&self, machine: &mut Machine, frame: u64, name: &str) -> Option<u64> {
        let (address, size) = self.locate(machine, frame, name)?;
        self.load(machine, address, size)
    }
}

pub fn statements(elf: &[u8]) -> HashMap<u64, u32> {
    let file = object::File::parse(elf).unwrap();
    let lines = file.section_by_name(".debug_line").unwrap().data().unwrap();
    let (size, lines) = (lines.len(), gimli::DebugLine::new(lines, LittleEndian));
    let (mut statements, mut is_entry, mut offset) = (HashMap::new(), true, 0);
    while offset < size {
        let program = lines.program(gimli::DebugLineOffset(offset), 8, None, None).unwrap();
        offset += 4 + program.header().unit_length();
        let mut rows = program.rows();
        while let Some((_, row)) = rows.next_row().unwrap() {
            if row.is_stmt() && !row.end_sequence() && (!is_entry || row.prologue_end()) {
                statements.insert(row.address(), row.line().unwrap().get() as u32);
            }
            is_entry = row.end_sequence();
        }
    }
    statements
}

/// The source's comments: for each line, each variable's value on each visit.
fn expectations() -> BTreeMap<u32, Vec<(String, Vec<u64>)>> {
    let source = fs::read_to_string(root().join("tests/programs").join(SOURCE)).unwrap();
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
        None => text.parse().unwrap(),
    };
    let expectation = |word: &str| {
        let (name, values) = word.split_once('=').unwrap();
        (name.to_owned(), values.split(',').map(number).collect())
    };
    let comments = (1..).zip(source.lines()).filter_map(|(line, text)| {
        Some((line, text.split_once("  // ")?.1.split(' ').map(expectation).collect()))
    });
    comments.collect()
}

pub fn along_the_way() -> Outcome {
    need_nvdisasm()?;
    for client in [Client::placeholder(SOURCE)?, Client::loaded(SOURCE)?] {
        check_all(&client, &FLOW);
    }
    Ok(())
}

/// clang keeps every variable in its frame, where nvcc has registers.
pub fn from_clang() -> Outcome {
    need_nvdisasm()?;
    let program = Program::new(SOURCE).arch("sm_90").compiler(Compiler::ClangCuda);
    let image = fs::read(program.flags(["--cuda-device-only", "-c"]).build_or_skip()?).unwrap();
    let shadow = Rc::new(shadow(&image.into()));
    check_all(&Client::new(Placed { shadow, bias: 0x7ff0 << 32 }), &CLANG_FLOW);
    Ok(())
}

fn check_all(client: &Client, flow: &[u32]) {
    let mut expected = expectations();
    assert_eq!(run(client, "flow", &mut expected), flow);
    assert_eq!(run(client, "spills", &mut expected), [46, 47, 48, 49, 50]);
    let unmet = expected.iter().find(|(_, all)| all.iter().any(|(_, left)| !left.is_empty()));
    assert_eq!(unmet, None);
}

/// Checks off the expected values, and returns the lines visited. Once a variable that never
/// changes has been seen, it must be right or refused at every instruction and in every frame.
fn run(
    client: &Client,
    kernel: &str,
    all: &mut BTreeMap<u32, Vec<(String, Vec<u64>)>>,
) -> Vec<u32> {
    let mut machine = Machine::new(client.placed.clone(), kernel);
    let (mut lines, mut constants, mut trace) = (vec![], BTreeMap::new(), vec![]);
    loop {
        let line = client.line(&machine);
        lines.extend(line);
        for (name, values) in line.and_then(|line| all.get_mut(&line)).into_iter().flatten() {
            let (frame, name) = (name.starts_with('^').into(), name.trim_start_matches('^'));
            assert!(!values.is_empty(), "line {line:?} is visited too often: {lines:?}");
            let value = values.remove(0);
            assert_eq!(client.value(&mut machine, frame, name), Some(value), "{name}, {line:?}");
            let mut idle = machine.clone();
            (idle.is_active, idle.shown) = (false, Some(machine.info().entry));
            assert_eq!(client.value(&mut idle, frame, name), Some(value), "idle {name}, {line:?}");
            if !["x", "at", "total", "below", "count"].contains(&name) {
                constants.entry(name.to_owned()).or_insert((value, trace.len()));
            }
        }
        let faults = DRIFTS.iter().filter_map(|drift| trace.len().checked_sub(*drift));
        let faults = faults.filter(|step| matches!(trace[*step], (_, true)));
        for (step, shown) in
            faults.map(|step| (step, Some(trace[step].0))).chain([(usize::MAX, None)])
        {
            machine.shown = shown;
            let mut view = LaneView::new(LANE, Naming::Relative);
            let outermost = view.return_addresses(&client.code, &mut machine).pop();
            let outermost = outermost.unwrap_or(shown.unwrap_or(machine.pc)) - client.placed.bias;
            assert_eq!(client.placed.shadow.place(outermost).function.unwrap(), kernel);
            for (name, (value, _)) in constants.iter().filter(|(_, (_, since))| *since <= step) {
                for frame in 0..4 {
                    let found = client.value(&mut machine, frame, name);
                    let at = format!("{name} in frame {frame} at {:#x}, {shown:x?}", machine.pc);
                    assert!(found.is_none_or(|found| found == *value), "{at} is {found:x?}");
                }
            }
        }
        trace.push((machine.pc, machine.text().contains("desc[")));
        if !machine.step() {
            return lines;
        }
    }
}

/// The program goes on with what is written, whichever copy of a variable it uses.
pub fn written() -> Outcome {
    need_nvdisasm()?;
    let client = Client::loaded(SOURCE)?;
    let spilled = Vec::from_iter("a b c d e f g h i j k l m n".split(' '));
    for (kernel, line, names, result, expected) in [
        ("flow", 28, &["x"][..], 43, 1),
        ("flow", 28, &["x"], 51, 1),
        ("flow", 39, &["kept", "wide", "half", "own", "x"], 46, 5),
        ("flow", 7, &["^kept", "^wide", "^half"], 46, 3 + 3 + 104),
        ("spills", 48, &spilled, 42, 14),
        ("spills", 49, &spilled, 42, 14),
    ] {
        let mut machine = Machine::new(client.placed.clone(), kernel);
        while client.line(&machine) != Some(line) {
            assert!(machine.step());
        }
        for name in names {
            let (frame, name) = (name.starts_with('^').into(), name.trim_start_matches('^'));
            let (address, size) = client.locate(&mut machine, frame, name).expect(name);
            let one = &1u64.to_le_bytes()[..size as usize];
            let (content, offset) = content_at(&mut machine, address).unwrap();
            let mut view = LaneView::new(LANE, Naming::Relative);
            view.write_content(&client.code, &mut machine, content, offset, one).unwrap();
        }
        while machine.step() {}
        assert_eq!(machine.load(IO + 4 * result, 4), expected, "{names:?} on line {line}");
    }
    Ok(())
}

pub fn spaces() -> Outcome {
    let client = Client::placeholder("cubins/spaces.cu")?;
    let (shadow, bias) = (&client.placed.shadow, client.placed.bias);
    let at_body = |name: &str| {
        let mut machine = Machine::new(client.placed.clone(), name);
        machine.pc = bias + shadow.kernels().iter().find(|one| one.name == name).unwrap().body;
        machine
    };
    let (mut first, mut second) = (at_body("first"), at_body("second"));
    assert_eq!(client.value(&mut first, 0, "limit"), Some(3));
    for (name, expected) in [("global", 11), ("constant", 21), ("hidden", 31)] {
        let (address, mut bytes) = (client.locate(&mut first, 0, name).unwrap().0, [0; 4]);
        assert_eq!(shadow.read_data(address - bias, &mut bytes), 4);
        assert_eq!(u32::from_le_bytes(bytes), expected, "{name}");
    }
    let names = Vec::from_iter(shadow.variables().iter().map(|variable| &*variable.name));
    assert!(names.contains(&"inner::hidden"), "{names:?}");
    assert!(client.variables.iter().any(|one| one.name.starts_with("helper: calls on")));

    // The first kilobyte is the driver's.
    let offset = |machine: &mut Machine, name| Some(client.locate(machine, 0, name)?.0 - SHARED);
    assert_eq!(offset(&mut first, "common"), Some(0x400));
    assert_eq!(offset(&mut second, "common"), Some(0x400));
    assert_eq!(offset(&mut first, "only_first"), Some(0x410));
    assert_eq!(offset(&mut second, "only_second"), Some(0x410));
    assert_eq!(offset(&mut first, "only_second"), None);
    assert_eq!(offset(&mut second, "dynamic"), Some(0x410 + 160));
    let pointer = client.locate(&mut second, 0, "dynamicShared").unwrap().0;
    assert_eq!(client.load(&mut second, pointer, 8), Some(SHARED + 0x410 + 160));
    Ok(())
}
