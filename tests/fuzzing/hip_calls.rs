//! The messages from a program to the software GPU, through its socket.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr};
use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
use nix::unistd::{ForkResult, Pid, fork};
use wavestub::bytes::little_endian;
use wavestub::gpu::sim::Sim;
use wavestub::gpu::{Backend, Checks};
use wavestub::host::descriptor;
use wavestub::isa::amdgpu::metadata;

use super::sample::{self, Sample};
use super::wire::{self, Action, Request, Words};
use super::{Target, no_parts};

pub const TARGET: Target =
    Target { name: "hip-calls", run, seeds, parts: no_parts, quick_runs: 100 };

/// The program's memory has the name of a kernel at 0x800, and its code object at 0x1000.
static MEMORY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (image, mut memory) = (Sample::new(sample::AMD).code_object(), vec![0; 0x800]);
    memory.extend(metadata::kernels(&image).unwrap()[0].name.bytes());
    memory.resize(0x1000, 0);
    [memory, image].concat()
});

/// The input's first byte chooses the checks and HIP's version, and each line is one of:
///
/// - `NAME WORD...`, a call. After `&`, another thread makes it; `await` takes callbacks.
/// - `= ADDRESS WORD...`, which fills the program's memory.
/// - `\BYTES`, a message as it is.
///
/// A word is a hexadecimal number, or `*ADDRESS` for what the program has there.
pub fn run(input: &[u8]) {
    let Some((flags, lines)) = input.split_first() else { return };
    let mut program = Program::new(*flags);
    for line in lines.split(|byte| *byte == b'\n').take(64) {
        program.obey(line);
    }
}

pub struct Program {
    sim: Sim,
    memory: File,
    /// The first is the one that says hello.
    threads: [OwnedFd; 3],
    /// A child that has connected them and ended, so that neither a signal nor a path that is
    /// meant for the program reaches anything.
    peer: Pid,
    pub printed: String,
    pub status: Option<u64>,
}

impl Program {
    pub fn new(flags: u8) -> Self {
        let [memory, races, uninit, nans, leaks] = [1, 2, 4, 8, 16].map(|bit| flags & bit != 0);
        let checks = Checks { memory, races, uninit, nans, leaks, seed: None };
        let sim = Sim::new(checks).unwrap();
        let options = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let new = || socket::socket(AddressFamily::Unix, SockType::SeqPacket, options, None);
        let threads = [(); 3].map(|()| new().unwrap());
        let peer =
            connect(&threads, &UnixAddr::new_abstract(sim.socket_name().as_bytes()).unwrap());
        let memory = tempfile::tempfile().unwrap();
        memory.write_all_at(&MEMORY, 0).unwrap();
        let hello = Request::new(wire::HELLO, &[5 + u64::from(flags >> 2 & 1)]).encode();
        descriptor::send(&threads[0], &hello, Some(memory.as_fd())).unwrap();
        let mut program = Self { sim, memory, threads, peer, printed: String::new(), status: None };
        program.serve();
        program
    }

    pub fn obey(&mut self, line: &[u8]) {
        let (thread, line) = line.strip_prefix(b"&").map_or((1, line), |rest| (2, rest));
        let text = String::from_utf8_lossy(line);
        let (name, rest) = text.split_once(' ').unwrap_or((&text, ""));
        let values: Vec<_> = rest.split(' ').map(|word| self.word(word)).collect();
        let message = match (name, line) {
            ("=", _) => {
                let bytes: Vec<_> = values[1..].iter().flat_map(|it| it.to_le_bytes()).collect();
                return self.store(values[0], &bytes);
            }
            ("await", _) => Request::new(wire::AWAIT_CALLBACKS, &[]).encode(),
            (_, [b'\\', bytes @ ..]) => bytes.to_vec(),
            _ => {
                let words: Words = std::array::from_fn(|n| values.get(n).copied().unwrap_or(0));
                Request { name, words, caller: [0, thread as u64], place: [0; 3] }.encode()
            }
        };
        self.status = None;
        let _ = descriptor::send(&self.threads[thread], &message, None);
        self.serve();
    }

    fn word(&self, text: &str) -> u64 {
        let digits = text.trim_start_matches('*');
        let number = i128::from_str_radix(digits, 16).unwrap_or(0) as u64;
        if digits == text {
            return number;
        }
        let mut bytes = [0; 8];
        let _ = self.memory.read_at(&mut bytes, number);
        little_endian(&bytes)
    }

    fn store(&self, address: u64, bytes: &[u8]) {
        if address < MEMORY.len() as u64 {
            self.memory.write_all_at(bytes, address).unwrap();
        }
    }

    /// Gives the GPU a few slices, and carries out its replies.
    fn serve(&mut self) {
        let mut buffer = vec![0; wire::MAX_PACKET + 1];
        for _ in 0..3 {
            self.sim.serve();
            for thread in 0..self.threads.len() {
                if let Ok((size @ 1.., _)) = descriptor::receive(&self.threads[thread], &mut buffer)
                {
                    assert!(size <= wire::MAX_PACKET, "the stand-in has no room for a reply");
                    self.carry_out(thread, wire::decode_reply(&buffer[..size]).unwrap());
                }
            }
            if self.status.is_some() {
                return;
            }
        }
    }

    fn carry_out(&mut self, thread: usize, actions: Vec<Action>) {
        for action in actions {
            match action {
                Action::Store { address, bytes } => self.store(address, &bytes),
                Action::Print { text, .. } => self.printed += &String::from_utf8_lossy(&text),
                Action::Return(status) => return self.status = Some(status),
                Action::Abort => return,
                _ => {}
            }
        }
        let message = Request::new(wire::CONTINUE, &[]).encode();
        let _ = descriptor::send(&self.threads[thread], &message, None);
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = waitpid(self.peer, None);
    }
}

#[allow(unsafe_code)]
fn connect(sockets: &[OwnedFd], address: &UnixAddr) -> Pid {
    // SAFETY: the child only makes system calls, with what was prepared before.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        sockets.iter().for_each(|it| _ = socket::connect(it.as_raw_fd(), address));
        // SAFETY: it runs none of the parent's handlers.
        unsafe { nix::libc::_exit(0) }
    };
    let ended = || waitid(Id::Pid(child), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
    while ended() == Err(nix::Error::EINTR) {}
    child
}

/// Leaves memory at 0x10, a stream at 0x18, an event at 0x20, a graph at 0x28, a module at 0x30,
/// a kernel at 0x38 and its arguments at 0x100.
pub const PRELUDE: &str = "hipMalloc 10 4000\nhipStreamCreate 18\nhipEventCreate 20\n\
    hipGraphCreate 28\nhipModuleLoadData 30 1000\nhipModuleGetFunction 38 *30 800\n\
    = 100 10 10 10 10";

const STORIES: [&str; 15] = [
    // As AMD's runtime would: memory, an event, a queue that is filled with dispatches, a wait, and code.
    "kfd:reserve 20000 0 2 10000\n= 100 550800100000 10000 0 0 0\nkfd:ioctl c0284b16 100 2 10000\n\
     = 140 550800100000 0 1 0\nkfd:ioctl c0204b08 140\n\
     = 180 550800108000 550800109000 550800109080 0 1000 2\nkfd:ioctl c0604b02 180\n\
     hipMemsetD32 550800108000 10002 800\n= 200 240 1 1\n= 240 0 0 0 0 0 1\nkfd:ioctl c0184b0c 200\n\
     = 280 1 2c0\n= 2c0 550800100000 800 0 0\nkfd:code 280\nkfd:read 800 400\nkfd:ioctl 40084b17 110",
    "hipModuleLaunchKernel *38 2 1 1 8 1 1 0 *18 100\nhipModuleUnload *30\nhipDeviceSynchronize",
    "hipLaunchCooperativeKernel *38 100000001 1 100000002 1 100 10 0\nhipDeviceReset",
    "= 200 1 10 2 8\nhipExtModuleLaunchKernel *38 4 1 1 2 1 1 0 0 0 200 *20 *20\n\
     hipEventElapsedTime 40 *20 *20",
    "= 200 1 1000\n__hipRegisterFatBinary 200\n__hipRegisterFunction 200 7 0 800\n\
     __hipRegisterVar 200 8 0 800\n__hipRegisterManagedVar 200 48 100 800 8\n\
     hipLaunchKernel 7 100000001 1 100000001 1 100\n__hipUnregisterFatBinary 200",
    "__hipPushCallConfiguration 1 1 1 1\n__hipPopCallConfiguration 40 50 60 68",
    "hipStreamBeginCapture *18\nhipMemsetAsync *10 1 40 *18\nhipEventRecord *20 *18\n\
     hipStreamWaitEvent 2 *20\nhipStreamEndCapture *18 40\nhipGraphInstantiate 48 *40\n\
     hipGraphLaunch *48 0\nhipGraphClone 50 *40\nhipGraphExecUpdate *48 *50 0 58",
    "= 200 100000001 1 0 *38 100000001 1 100 0\nhipGraphAddKernelNode 40 *28 0 0 200\n\
     hipGraphAddChildGraphNode 48 *28 40 1 *28\nhipGraphAddDependencies *28 40 48 1\n\
     hipGraphKernelNodeSetParams *40 200\nhipGraphGetNodes *28 300 100\nhipGraphLaunch *28",
    "= 200 *10 4 2 40 7 8\nhipGraphAddMemsetNode 40 *28 0 0 200\n\
     hipGraphAddHostNode 48 *28 0 0 100\nhipGraphAddMemcpyNode1D 50 *28 0 0 *10 100 8 4\n\
     hipGraphLaunch *28",
    "&await\nhipLaunchHostFunc *18 1 2\nhipFreeAsync *10 *18\nhipStreamSynchronize *18",
    "hipHostRegister 200 100\nhipMemcpy2DAsync *10 20 200 20 10 4 4 *18\nhipHostUnregister 200",
    "= 200 0 0 0 0 *10 40 0 4 0 1 1 1 *10 40 0 4 8 2 2 4\nhipMemcpy3DAsync 200 0",
    "= 200 1 1 1 100 0 0 20 0 0 2 0 *10 0 20 8 2\nhipMemcpyParam2D 200",
    "hipMalloc3D 40 0 0 0 0 0 10 4 4\nhipMemset3D 1 0 0 0 0 0 *40 *48 *50 *58 10 4 4",
    "hipMemPoolCreate 40\nhipMemPoolSetAttribute *40 4 10\nhipMallocFromPoolAsync 48 10 *40",
];

/// The stories, and each call that the software GPU knows by name.
fn seeds(_: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let exports = include_str!("../../src/gpu/sim/standin/exports.rs");
    let names = exports.split_whitespace().filter(|word| word.starts_with("hip"));
    let mut program = Program::new(0);
    let is_known = |name: &&str| {
        program.obey(name.as_bytes());
        !std::mem::take(&mut program.printed).contains("does not support")
    };
    let shapes = ["40 *10 8", "*10 *10 8 1", "40 0 0", "40 *38 40", "*18 40"].into_iter().cycle();
    let calls = names.filter(is_known).zip(shapes).map(|(name, words)| format!("{name} {words}"));
    let lines = STORIES.into_iter().map(String::from).chain(calls).zip(('0'..'8').cycle());
    lines.map(|(lines, flags)| format!("{flags}{PRELUDE}\n{lines}").into()).collect()
}
