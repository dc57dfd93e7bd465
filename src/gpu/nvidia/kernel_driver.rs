//! The few calls of NVIDIA's kernel module that show a context's faults, and pass them on. Their numbers
//! and layouts are those of the open module's headers.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;

use super::types::Fields;

/// The two forms of the `ioctl` that makes an object, and the one that frees it. Each one's argument
/// begins with the handles of the client, the parent and the object.
pub const ALLOCATE: [u32; 2] = [0xc020_462b, 0xc030_462b];
pub const FREE: u32 = 0xc010_4629;
pub const OBJECT_OFFSET: u32 = 8;
pub const CLASS_OFFSET: u32 = 12;
/// The class of the object through which a context's exceptions are handled. Every context has one.
pub const DEBUGGER_CLASS: u32 = 0x83de;
const CONTROL: u32 = 0xc020_462a;

/// The statuses for a client or an object that is not there.
const ABSENT: [u32; 3] = [0x23, 0x33, 0x57];

const GET_HANDLE_INFO: u32 = 0xd02;
const PARENT: u32 = 1;
const GET_ENGINE_INFO: u32 = 0x0080_1104;
const TPC_COUNT: u32 = 0x09;
const SMS_PER_TPC: u32 = 0x20;
const READ_ALL_SM_ERROR_STATES: u32 = 0x83de_030c;
const SMS_PER_CALL: usize = 100;
const SM_STATE_SIZE: usize = 48;
/// Where the flag for a fault of the memory unit is, behind the states.
const MMU_FAULT_OFFSET: usize = 4;
const SET_ERROR_NOTIFIER: u32 = 0xa06f_0108;

/// The errors that one SM has recorded: its own, and a warp's.
pub type SmState = (u32, u32);

/// One of a program's clients of the module, reached through the program's own open file.
#[derive(Debug)]
pub struct Client {
    pub file: OwnedFd,
    pub handle: u32,
}

#[repr(C)]
struct Control {
    client: u32,
    object: u32,
    command: u32,
    flags: u32,
    parameters: *mut u8,
    size: u32,
    status: u32,
}

impl Client {
    fn control(&self, object: u32, command: u32, parameters: &mut [u8]) -> io::Result<()> {
        let (client, size, parameters) =
            (self.handle, parameters.len() as u32, parameters.as_mut_ptr());
        let mut control =
            Control { client, object, command, flags: 0, parameters, size, status: 0 };
        // SAFETY: the module reads and writes `control`, and as many bytes as that says.
        Errno::result(unsafe {
            libc::ioctl(self.file.as_raw_fd(), CONTROL as _, &raw mut control)
        })?;
        match control.status {
            0 => Ok(()),
            status if ABSENT.contains(&status) => Err(io::ErrorKind::NotFound.into()),
            status => Err(io::Error::other(format!("command {command:#x} has status {status:#x}"))),
        }
    }

    pub fn parent(&self, object: u32) -> io::Result<u32> {
        let mut words = [object, PARENT, 0, 0].map(u32::to_le_bytes);
        self.control(self.handle, GET_HANDLE_INFO, words.as_flattened_mut())?;
        Ok(u32::from_le_bytes(words[2]))
    }

    pub fn lacks(&self, object: u32) -> bool {
        self.parent(object).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    /// The states of so many SMs from the first on, as the module has recorded them. A fault
    /// of the memory unit, which no SM may have seen, counts as one more with a warp's error.
    pub fn sm_states(&self, debugger: u32, channel: u32, count: usize) -> io::Result<Vec<SmState>> {
        let mut states = Vec::new();
        for first in (0..count).step_by(SMS_PER_CALL) {
            let count = SMS_PER_CALL.min(count - first);
            let head = [channel, count as u32].map(u32::to_le_bytes);
            let tail = [0, 0, 0, first as u32].map(u32::to_le_bytes);
            let mut bytes =
                [head.as_flattened(), &[0; SMS_PER_CALL * SM_STATE_SIZE], tail.as_flattened()]
                    .concat();
            self.control(debugger, READ_ALL_SM_ERROR_STATES, &mut bytes)?;
            let records = bytes[size_of_val(&head)..].chunks(SM_STATE_SIZE).take(count).map(Fields);
            states.extend(records.map(|mut record| (record.u32(), record.u32())));
            let is_valid = bytes[bytes.len() - size_of_val(&tail) + MMU_FAULT_OFFSET];
            states.extend((is_valid != 0).then_some((0, is_valid.into())));
        }
        Ok(states)
    }

    pub fn sm_count(&self, device: u32) -> io::Result<usize> {
        // The module fills in the second word of each pair.
        let mut pairs = [[TPC_COUNT, 0], [SMS_PER_TPC, 0]];
        let mut list = [pairs.len() as u64, pairs.as_mut_ptr() as u64].map(u64::to_le_bytes);
        self.control(device, GET_ENGINE_INFO, list.as_flattened_mut())?;
        let count = pairs.iter().map(|[_, value]| *value as usize).product();
        Some(count).filter(|count| *count > 0).ok_or(io::Error::other("the GPU shows no SM"))
    }

    /// Tells the driver in the program that a channel and those of its group have failed. That then
    /// reads the SMs' states to find out how.
    pub fn notify_of_error(&self, channel: u32) -> io::Result<()> {
        self.control(channel, SET_ERROR_NOTIFIER, &mut [1])
    }
}
