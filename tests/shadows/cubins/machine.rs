//! One lane that runs the few sm_90 instructions of the test programs, from nvdisasm's text.

use std::collections::HashMap;

use object::{Object, ObjectSymbol};
use wavestub::isa::{self, Apertures, Axes, Dim3, Lane, LaneMask, Register, Space};
use wavestub::isa::{WaveId, WaveInfo, WaveState};
use wavestub::shadow::Placed;

pub const LANE: Lane = Lane(3);
/// The kernel's first parameter.
pub const IO: u64 = 0x7ffc_0000_0000;
pub const SHARED: u64 = 0x7ffe_0000_0000;
const LOCAL: u64 = 0x7ffe_0100_0000;
const STACK: u64 = 0xff_fc60;
const CONSTANT: u64 = 1 << 60;

#[derive(Clone)]
pub struct Machine {
    pub placed: Placed,
    pub pc: u64,
    /// Where the warp says that it is, if that is not where the lane is.
    pub shown: Option<u64>,
    pub is_active: bool,
    entry: u64,
    registers: [u32; 256],
    predicates: [bool; 7],
    returns: Vec<u64>,
    /// By generic address.
    memory: HashMap<u64, u8>,
    symbols: HashMap<String, u64>,
}

impl Machine {
    pub fn new(placed: Placed, kernel: &str) -> Self {
        let elf = placed.shadow.elf();
        let file = object::File::parse(&*elf).unwrap();
        // nvdisasm's text has the cubin's own symbols, and the shadow has the source's names.
        let symbols = file.symbols().filter_map(|symbol| {
            let address = symbol.address();
            let function = placed.shadow.function_at(address).map(|it| it.symbol.to_string());
            let variable = || placed.shadow.variable_at(address).map(|it| it.symbol.clone());
            Some((function.or_else(variable)?, address + placed.bias))
        });
        let symbols: HashMap<_, _> = symbols.collect();
        let mut kernels = placed.shadow.kernels().iter();
        let entry = kernels.find(|one| one.name.contains(kernel)).unwrap().entry + placed.bias;
        let mut machine = Self {
            placed,
            pc: entry,
            shown: None,
            is_active: true,
            entry,
            registers: std::array::from_fn(|number| 0xbad0_0000 + number as u32),
            predicates: [false; 7],
            returns: vec![],
            memory: HashMap::new(),
            symbols,
        };
        // Later generations have the start of local memory at the last offset.
        let constants =
            [(0x20, LOCAL), (0x28, STACK), (0x208, 0), (0x210, IO), (0x218, 3), (0x2f8, LOCAL)];
        for (offset, value) in constants {
            machine.store(CONSTANT + offset, &value.to_le_bytes());
        }
        (0..64).for_each(|i| machine.store(IO + 4 * i, &(100 + i as u32).to_le_bytes()));
        let Placed { shadow, bias } = machine.placed.clone();
        for variable in shadow.variables() {
            let mut bytes = vec![0; variable.size as usize];
            shadow.read_data(variable.address, &mut bytes);
            machine.store(variable.address + bias, &bytes);
        }
        machine
    }

    pub fn text(&self) -> String {
        let Placed { shadow, bias } = &self.placed;
        shadow.disassemble(self.pc - bias, *bias).unwrap().1
    }

    pub fn load(&self, address: u64, size: u64) -> u64 {
        let byte = |at| u64::from(*self.memory.get(&at).unwrap_or(&0xdd));
        (address..address + size).rev().fold(0, |value, at| value << 8 | byte(at))
    }

    fn store(&mut self, address: u64, bytes: &[u8]) {
        self.memory.extend((address..).zip(bytes.iter().copied()));
    }

    /// Returns false if the lane has ended.
    pub fn step(&mut self) -> bool {
        let text = self.text();
        self.pc += 16;
        let unguarded = match text.strip_prefix('@').and_then(|rest| rest.split_once(' ')) {
            Some((guard, _)) if !self.holds(guard) => return true,
            Some((_, rest)) => rest,
            None => &text,
        };
        let (name, operands) = unguarded.split_once(' ').unwrap_or((unguarded, ""));
        let operands = Vec::from_iter(operands.split(", "));
        let size = match name.rsplit('.').next() {
            Some("64") => 8,
            Some("U16" | "S16") => 2,
            _ => 4,
        };
        match name.split('.').next().unwrap() {
            "EXIT" => return false,
            "BSSY" | "BSYNC" | "R2UR" | "MEMBAR" | "ERRBAR" | "CGAERRBAR" | "YIELD" => {}
            "BRA" => self.pc = self.number(operands[0]),
            "CALL" => {
                self.returns.insert(0, self.pc);
                self.pc = self.number(operands[0]);
            }
            "RET" => self.pc = self.returns.remove(0),
            "LD" | "LDC" | "LDL" => {
                let value = self.load(self.address(name, operands[1]), size);
                let value = if name.ends_with("S16") { value as i16 as u64 } else { value };
                self.set(operands[0], value, size.max(4));
            }
            "ST" | "STL" => {
                let value = self.pair(operands[1]).to_le_bytes();
                self.store(self.address(name, operands[0]), &value[..size as usize]);
            }
            "PLOP3" => {
                let row =
                    operands[2..5].iter().fold(0, |row, p| row << 1 | u8::from(self.holds(p)));
                self.set_predicate(operands[0], self.number(operands[5]) >> row & 1 == 1);
            }
            "ISETP" => self.set_predicate(operands[0], self.compare(name, &operands[2..])),
            "CS2R" => self.set(operands[0], 0, 8),
            _ => {
                let value = self.compute(name, &operands[1..]);
                self.set(operands[0], value, 4);
            }
        }
        true
    }

    fn holds(&self, predicate: &str) -> bool {
        match predicate.strip_prefix('!') {
            Some(opposite) => !self.holds(opposite),
            None => predicate == "PT" || self.predicates[predicate[1..].parse::<usize>().unwrap()],
        }
    }

    fn set_predicate(&mut self, predicate: &str, value: bool) {
        self.predicates[predicate[1..].parse::<usize>().unwrap()] = value;
    }

    fn compare(&self, name: &str, operands: &[&str]) -> bool {
        let [left, right] = [0, 1].map(|index| self.number(operands[index]) as i32);
        // The high halves leave it to the low ones.
        if name.ends_with(".EX") && left == right {
            return self.holds(operands[3]);
        }
        match name.split('.').nth(1).unwrap() {
            "EQ" => left == right,
            "NE" => left != right,
            "GE" => left >= right,
            "GT" => left > right,
            "LT" => left < right,
            _ => panic!("cannot run {name}"),
        }
    }

    fn compute(&mut self, name: &str, operands: &[&str]) -> u64 {
        let has_carry = operands[0].starts_with('P');
        let numbers =
            operands.iter().filter(|operand| !operand.contains('P') || operand.contains('@'));
        let n = Vec::from_iter(numbers.map(|operand| self.number(operand) & 0xffff_ffff));
        match name {
            "MOV" | "S2R" => n[0],
            "IADD3" => {
                let sum = n[0] + n[1] + n[2];
                if has_carry {
                    self.set_predicate(operands[0], sum >> 32 != 0);
                }
                sum
            }
            "IADD3.X" => n[0] + n[1] + n[2] + u64::from(self.holds(operands[3])),
            "SEL" => n[usize::from(!self.holds(operands[2]))],
            "LOP3.LUT" => (0..32).fold(0, |result, bit| {
                let row = n[..3].iter().fold(0, |row, input| row << 1 | input >> bit & 1);
                result | (n[3] >> row & 1) << bit
            }),
            "SHF.L.U32" => n[0] << n[1],
            "SHF.L.U64.HI" => (n[2] << 32 | n[0]) << n[1] >> 32,
            "SHF.R.S32.HI" => (n[2] as i32 >> n[1]) as u64,
            "PRMT" => u32::from_le_bytes([0, 4, 8, 12].map(|shift| {
                let (choice, bytes) = (n[1] >> shift, (n[2] << 32 | n[0]).to_le_bytes());
                let byte = bytes[choice as usize & 7];
                if choice & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
            }))
            .into(),
            _ => panic!("cannot run {name} {operands:?}"),
        }
    }

    fn address(&self, name: &str, operand: &str) -> u64 {
        let inside = operand.rsplit('[').next().unwrap().trim_end_matches(']');
        match inside.strip_suffix(".64") {
            Some(register) => self.pair(register),
            None if name.starts_with("LDC") => CONSTANT + self.number(inside),
            None => LOCAL + self.number(inside),
        }
    }

    fn number(&self, operand: &str) -> u64 {
        let inside = |prefix| operand.strip_prefix(prefix)?.strip_suffix(')');
        if let Some(address) = inside("32@lo(") {
            self.number(address)
        } else if let Some(address) = inside("32@hi(") {
            self.number(address) >> 32
        } else if let Some((left, right)) = operand.split_once('+') {
            self.number(left) + self.number(right)
        } else if let Some(positive) = operand.strip_prefix('-') {
            self.number(positive).wrapping_neg()
        } else if let Some(digits) = operand.strip_prefix("0x") {
            u64::from_str_radix(digits, 16).unwrap()
        } else {
            match operand {
                "RZ" | "SR_LMEMHIOFF" => 0,
                "SR_TID.X" => LANE.0.into(),
                _ if operand.starts_with('R') => self.pair(operand) & 0xffff_ffff,
                symbol => self.symbols[symbol],
            }
        }
    }

    fn pair(&self, register: &str) -> u64 {
        let Ok(first) = register[1..].parse::<usize>() else { return 0 };
        u64::from(self.registers[first]) | u64::from(self.registers[first + 1]) << 32
    }

    fn set(&mut self, register: &str, value: u64, size: u64) {
        let first: usize = register[1..].parse().unwrap();
        for word in 0..size as usize / 4 {
            self.registers[first + word] = (value >> (32 * word)) as u32;
        }
    }
}

fn generic(space: Space, address: u64) -> u64 {
    match space {
        Space::Global => address,
        Space::Shared => SHARED + address,
        Space::Private => LOCAL + address,
        Space::Constant => CONSTANT + address,
    }
}

impl WaveState for Machine {
    fn info(&self) -> WaveInfo {
        WaveInfo {
            id: WaveId(0),
            launch: 0,
            entry: self.entry,
            grid_dim: Dim3::new(1, 1, 1),
            block_dim: Dim3::new(32, 1, 1),
            block: Dim3::default(),
            cluster: None,
            axes: Axes::USUAL,
            index: 0,
            width: 32,
            lanes: LaneMask(0xffff_ffff),
        }
    }

    fn pc(&mut self) -> isa::Result<u64> {
        Ok(self.shown.unwrap_or(self.pc))
    }

    fn exec(&mut self) -> isa::Result<LaneMask> {
        Ok(LaneMask::only(if self.is_active { LANE } else { Lane(0) }))
    }

    fn lane_pc(&mut self, lane: Lane) -> isa::Result<Option<u64>> {
        Ok((lane == LANE).then_some(self.pc))
    }

    fn return_addresses(&mut self, lane: Lane) -> isa::Result<Option<Vec<u64>>> {
        Ok((lane == LANE).then(|| self.returns.clone()))
    }

    fn apertures(&mut self) -> isa::Result<Apertures> {
        Ok(Apertures { shared: SHARED..LOCAL, private: LOCAL..LOCAL + (1 << 24) })
    }

    fn register(&mut self, register: Register, lane: Lane) -> isa::Result<u32> {
        let (Register::Vector(number), LANE) = (register, lane) else { panic!("{register:?}") };
        Ok(self.registers[usize::from(number)])
    }

    fn set_register(&mut self, register: Register, lane: Lane, value: u32) -> isa::Result<()> {
        let (Register::Vector(number), LANE) = (register, lane) else { panic!("{register:?}") };
        self.registers[usize::from(number)] = value;
        Ok(())
    }

    fn read(&mut self, space: Space, _: Lane, address: u64, buffer: &mut [u8]) -> isa::Result<()> {
        let addresses = generic(space, address)..;
        buffer.iter_mut().zip(addresses).for_each(|(byte, at)| *byte = self.load(at, 1) as u8);
        Ok(())
    }

    fn write(&mut self, space: Space, _: Lane, address: u64, data: &[u8]) -> isa::Result<()> {
        self.store(generic(space, address), data);
        Ok(())
    }
}
