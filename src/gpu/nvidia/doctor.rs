//! Whether this machine's NVIDIA GPUs can be debugged.

use nix::unistd::Pid;

use super::library::{Library, NEEDED, VERSION_FILE, driver_version};
use crate::diagnosis::{Check, Finding, Machine, any_one_of};
use crate::host::maps;

const PCI_VENDOR: u16 = 0x10de;
const CONTROL: &str = "/dev/nvidiactl";

const DEBUGGER: &str = "libcudadebugger.so.1";
const PASSING: &str =
    "--gpus all for Docker, --device nvidia.com/gpu=all for Podman, --nv for Apptainer";
/// The oldest compute capability that can be debugged, which is Volta's.
const OLDEST_GPU: u32 = 70;

fn has_driver(machine: &Machine) -> bool {
    machine.has(CONTROL) || machine.has(VERSION_FILE)
}

/// Whether there is an NVIDIA GPU at all, usable or not.
pub fn has_gpu(machine: &Machine) -> bool {
    has_driver(machine) || !machine.gpus_on_bus(PCI_VENDOR).is_empty()
}

pub fn run(machine: &Machine) -> Vec<Finding> {
    let mut findings = vec![driver(machine)];
    if has_driver(machine) {
        findings.push(machine.open_device("nvidia.device", CONTROL, PASSING).0);
    }
    let check = Check { name: "nvidia.library", needed: NEEDED };
    match Library::find() {
        Ok(library) => findings
            .extend([check.ok(format!("libcuda.so.1 has {}", library.describe())), debugger()]),
        Err(found) => {
            let remedy =
                format!("install such a driver; a container gets its libraries with {PASSING}");
            findings.push(check.problem(found, remedy));
        }
    }
    findings
}

fn driver(machine: &Machine) -> Finding {
    let check = Check { name: "nvidia.driver", needed: "an NVIDIA GPU, with NVIDIA's own driver" };
    match machine.gpus_on_bus(PCI_VENDOR).join(", ") {
        _ if has_driver(machine) => {
            let version = driver_version(machine).map(|version| format!(" {version}"));
            check.ok(format!("NVIDIA's driver{} is loaded", version.unwrap_or_default()))
        }
        on_bus if on_bus.is_empty() => check.problem(
            format!("there is no {CONTROL}, and no NVIDIA GPU on this machine"),
            "go to a node that has one",
        ),
        on_bus => check.problem(
            format!(
                "there is an NVIDIA GPU at {on_bus}, but no {CONTROL}: its driver is not loaded"
            ),
            "install NVIDIA's driver in place of nouveau, and run `sudo modprobe nvidia`",
        ),
    }
}

/// Checks for the library that libcuda, which must be loaded by now, loads for the first debugger.
fn debugger() -> Finding {
    let check =
        Check { name: "nvidia.debugger", needed: "libcudadebugger.so.1, of the driver's version" };
    let files = maps::read(Pid::this()).into_iter().map(|mapping| mapping.name);
    let mut beside = files.filter(|file| file.to_string_lossy().contains("/libcuda.so"));
    if beside.any(|libcuda| libcuda.with_file_name(DEBUGGER).exists())
        || Library::can_load(DEBUGGER)
    {
        return check.ok(format!("{DEBUGGER} is installed"));
    }
    check.problem(
        format!("{DEBUGGER} is missing"),
        "install it from the driver's packages (libcudadebugger1 on Debian); for a container, \
         update the NVIDIA Container Toolkit",
    )
}

/// Starts CUDA in this process. Returns the findings, and each GPU's target.
pub fn probe() -> (Vec<Finding>, Vec<String>) {
    let check = Check { name: "nvidia.gpu", needed: "a GPU of compute capability 7.0 or later" };
    let Ok(library) = Library::find() else { return Default::default() };
    let capabilities = match library.capabilities() {
        Ok(capabilities) => capabilities,
        Err(code) => {
            let (cause, remedy) = match code {
                34 => (
                    "it is the toolkit's stub",
                    "take the directory `stubs` out of LD_LIBRARY_PATH",
                ),
                100 => (
                    "no GPU is visible",
                    "ask the scheduler for one, and check CUDA_VISIBLE_DEVICES",
                ),
                803 | 804 => {
                    ("the kernel's driver is of another version", "reboot after a driver update")
                }
                _ => ("it does not start", "see what `nvidia-smi` and `dmesg` say"),
            };
            let found = format!("libcuda.so.1 cannot be used: {cause} (error {code})");
            return (vec![check.problem(found, remedy)], Vec::new());
        }
    };
    let judge =
        |(index, &capability): (usize, &u32)| match format!("GPU {index} is sm_{capability}") {
            found if capability < OLDEST_GPU => vec![check.problem(found, "use a Volta or later")],
            found => vec![check.ok(found)],
        };
    let targets = capabilities.iter().map(|capability| format!("sm_{capability}")).collect();
    (any_one_of(capabilities.iter().enumerate().map(judge).collect()), targets)
}
