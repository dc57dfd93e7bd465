//! Whether this machine's NVIDIA GPUs can be debugged.

use nix::unistd::Pid;

use super::handshake::CONTROL;
use super::interface::NEEDED;
use super::library::{Library, VERSION_FILE, driver_version};
use crate::diagnosis::{Check, Finding, Machine, any_one_of};
use crate::host::maps;

const PCI_VENDOR: u16 = 0x10de;

const DEBUGGER: &str = "libcudadebugger.so.1";
const PASSING: &str =
    "--gpus all for Docker, --device nvidia.com/gpu=all for Podman, --nv for Apptainer";
pub const MPS_VARIABLE: &str = "CUDA_MPS_PIPE_DIRECTORY";
pub const MPS_DIRECTORY: &str = "/tmp/nvidia-mps";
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
    findings.extend(mps(machine).into_iter().chain(mig(machine)));
    let check = Check { name: "nvidia.library", needed: NEEDED };
    match Library::find() {
        Ok(library) => findings
            .extend([check.ok(format!("libcuda.so.1 has {}", library.interface)), debugger()]),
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

/// Says so if a program started here would be a client of the Multi-Process Service.
fn mps(machine: &Machine) -> Option<Finding> {
    let check = Check { name: "nvidia.mps", needed: "a program that is no client of MPS" };
    let directory = std::env::var(MPS_VARIABLE).unwrap_or(MPS_DIRECTORY.into());
    // The daemon's socket outlasts it.
    let is_served = machine.has(&format!("{directory}/control"))
        && machine.has(&format!("{directory}/nvidia-cuda-mps-control.pid"));
    is_served.then(|| {
        check.problem(
            format!("MPS is on, in {directory}, and the driver lets no debugger into its clients"),
            format!(
                "set {MPS_VARIABLE} to an empty directory for this program, or end MPS with \
                 `echo quit | nvidia-cuda-mps-control`"
            ),
        )
    })
}

/// Says so if a GPU is split into instances.
fn mig(machine: &Machine) -> Option<Finding> {
    let check = Check { name: "nvidia.mig", needed: "a whole GPU, or one instance of a split one" };
    let gpus = machine.list("/proc/driver/nvidia/capabilities").into_iter();
    let parts = gpus
        .filter(|path| path.contains("/gpu"))
        .flat_map(|gpu| machine.list(&format!("{gpu}/mig")));
    let count = parts.filter(|path| path.contains("/gi")).count();
    (count > 0).then(|| {
        check.warning(
            format!("MIG is on, with {count} instances; wavestub has not been tried on one"),
            "name one in CUDA_VISIBLE_DEVICES, as `nvidia-smi -L` lists them",
        )
    })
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
