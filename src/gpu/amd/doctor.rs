//! Whether this machine's AMD GPUs can be debugged.
//!
//! amd-dbgapi itself attaches happily with no driver, and dies of one that is too old.

use std::cmp::Reverse;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use super::library::{FIRST_UNKNOWN, Library, OLDEST, Unusable};
use super::topology::{self, NODES, Node};
use crate::diagnosis::{Check, Finding, Machine, any_one_of};
use crate::isa::amdgpu::target::Target;

/// Names the library, where the usual places have none or the wrong one.
const LIBRARY_VARIABLE: &str = "WAVESTUB_AMD_DBGAPI";
const SONAME: &str = "librocm-dbgapi.so.0";
const PCI_VENDOR: u16 = 0x1002;
const DEVICE: &str = "/dev/kfd";
const PASSING: &str = "--device=/dev/kfd --device=/dev/dri";
const OLDEST_INTERFACE: (u32, u32) = (1, 13);
const SCHEDULER: &str = "/sys/module/amdgpu/parameters/sched_policy";
const NEWER_DRIVER: &str =
    "boot Linux 6.5 or later, or install the amdgpu-dkms of ROCm 5.7 or later";

/// Whether there is an AMD GPU at all, usable or not.
pub fn has_gpu(machine: &Machine) -> bool {
    machine.has(DEVICE)
        || !topology::gpus(machine).is_empty()
        || !machine.gpus_on_bus(PCI_VENDOR).is_empty()
}

/// Checks the driver, the library and each GPU. Returns the library too, if one will serve.
pub fn run(machine: &Machine, preferred: Option<&Path>) -> (Vec<Finding>, Option<Library>) {
    let mut findings = driver(machine);
    let (finding, library) = library(preferred);
    findings.push(finding);
    let nodes = topology::gpus(machine);
    let gpus = nodes.iter().map(|node| gpu(machine, node, library.as_ref()));
    findings.extend(any_one_of(gpus.collect()));
    (findings, library)
}

fn driver(machine: &Machine) -> Vec<Finding> {
    let check =
        Check { name: "amd.driver", needed: "an AMD GPU, with the amdgpu driver and its /dev/kfd" };
    let on_bus = machine.gpus_on_bus(PCI_VENDOR).join(", ");
    let found = match (topology::gpus(machine).len(), machine.has(NODES) || machine.has(DEVICE)) {
        (0, false) if on_bus.is_empty() => {
            return vec![check.problem(
                format!("there is no {DEVICE}, and no AMD GPU on this machine"),
                "go to a node that has one, or run the kernels on the software GPU with --gpu sim",
            )];
        }
        (0, false) => {
            return vec![check.problem(
                format!(
                    "there is an AMD GPU at {on_bus}, but no {DEVICE}: its driver is not loaded"
                ),
                "run `sudo modprobe amdgpu`; if that fails, install amdgpu-dkms and see `dmesg`",
            )];
        }
        (0, true) => check.problem(
            format!("the driver shows this process no GPU in {NODES}"),
            format!(
                "ask the scheduler for a GPU, or start the container with {PASSING}; otherwise \
                 see `dmesg | grep kfd`"
            ),
        ),
        (1, _) => check.ok("the amdgpu driver has 1 GPU"),
        (count, _) => check.ok(format!("the amdgpu driver has {count} GPUs")),
    };
    let (access, device) = machine.open_device("amd.device", DEVICE, PASSING);
    let interface = device.map(|device| interface(machine, &device));
    [found, access].into_iter().chain(interface).chain(scheduler(machine)).collect()
}

fn interface(machine: &Machine, device: &File) -> Finding {
    let (major, minor) = OLDEST_INTERFACE;
    let needed = format!("KFD interface {major}.{minor} or a later {major}.x, which can debug");
    let check = Check { name: "amd.interface", needed: &needed };
    let version = match machine.is_made_up() {
        true => machine.read(DEVICE).and_then(|text| {
            let (major, minor) = text.split_once('.')?;
            major.parse().ok().zip(minor.parse().ok())
        }),
        false => interface_version(device),
    };
    let Some(version) = version else {
        let found = format!("{DEVICE} does not tell its version, so it is not the driver's device");
        return check.problem(found, format!("pass the real one to the container: {PASSING}"));
    };
    let kernel = machine.read("/proc/sys/kernel/osrelease");
    let kernel = kernel.map_or("the kernel".into(), |release| format!("Linux {release}"));
    let found = format!("the driver in {kernel} has KFD interface {}.{}", version.0, version.1);
    match version {
        _ if version < OLDEST_INTERFACE => {
            check.problem(format!("{found}, which is too old to debug with"), NEWER_DRIVER)
        }
        (newer, _) if newer > major => {
            check.problem(found, "use a wavestub and a ROCm as new as this driver")
        }
        _ => check.ok(found),
    }
}

#[allow(unsafe_code)]
fn interface_version(device: &File) -> Option<(u32, u32)> {
    const GET_VERSION: u32 = 0x8008_4b01;
    let mut version = [0u32; 2];
    // SAFETY: the request says that it writes eight bytes.
    let result = unsafe { libc::ioctl(device.as_raw_fd(), GET_VERSION as _, &mut version) };
    (result == 0).then_some(version.into())
}

fn scheduler(machine: &Machine) -> Option<Finding> {
    let check = Check { name: "amd.scheduler", needed: "the GPU's hardware scheduler" };
    (machine.read(SCHEDULER)? == "2").then(|| {
        check.problem(
            format!("{SCHEDULER} is 2, with which the driver refuses all debugging"),
            "remove amdgpu.sched_policy=2 from the kernel's command line or /etc/modprobe.d",
        )
    })
}

/// The library of a runtime's own release, if that is installed with it.
pub fn library_beside(runtime: &Path) -> Option<PathBuf> {
    Some(runtime.with_file_name(SONAME)).filter(|file| file.exists())
}

/// Where the library may be, best first.
fn candidates(preferred: Option<&Path>) -> Vec<PathBuf> {
    if let Some(chosen) = std::env::var_os(LIBRARY_VARIABLE).filter(|path| !path.is_empty()) {
        return vec![chosen.into()];
    }
    let installed = std::fs::read_dir("/opt").into_iter().flatten().flatten().map(|e| e.path());
    let mut installed: Vec<_> =
        installed.filter(|path| path.to_string_lossy().starts_with("/opt/rocm-")).collect();
    installed.sort_by_key(|root| Reverse(release(root)));
    let roots = std::env::var_os("ROCM_PATH").map(PathBuf::from).into_iter();
    let files =
        roots.chain(["/opt/rocm".into()]).chain(installed).map(|r| r.join("lib").join(SONAME));
    let first = preferred.into_iter().chain([Path::new(SONAME)]).map(PathBuf::from);
    first.chain(files.filter(|file| file.exists())).collect()
}

/// The numbers in a name such as `/opt/rocm-6.4.1`.
fn release(root: &Path) -> Vec<u32> {
    let name = root.to_string_lossy();
    name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
}

fn library(preferred: Option<&Path>) -> (Finding, Option<Library>) {
    let needed = format!("amd-dbgapi {OLDEST} or a later 0.x, as in ROCm from 5.7 on");
    let check = Check { name: "amd.library", needed: &needed };
    let install = format!(
        "install the package rocm-dbgapi (librocm-dbgapi0 on Debian) of the program's ROCm, or \
         name its {SONAME} in {LIBRARY_VARIABLE}"
    );
    let mut complaints = Vec::new();
    for path in candidates(preferred) {
        match Library::open(&path) {
            Ok(library) => {
                let found = format!("{} is version {}", library.path.display(), library.version);
                let finding = if library.version < FIRST_UNKNOWN {
                    check.ok(found)
                } else {
                    let found = format!("{found}, which is newer than this wavestub");
                    check.warning(found, "update wavestub if kernels do not stop as they should")
                };
                return (finding, Some(library));
            }
            Err(unusable) => complaints.push(complaint(&path, unusable)),
        }
    }
    (check.problem(complaints.join("; "), install), None)
}

fn complaint(path: &Path, unusable: Unusable) -> String {
    let path = path.display();
    match unusable {
        Unusable::Unloadable(cause) => format!("amd-dbgapi cannot be loaded ({cause})"),
        Unusable::Broken(cause) => format!("{path} is not a working amd-dbgapi: {cause}"),
        Unusable::Version(version) => {
            let age = if version < OLDEST { "too old" } else { "newer than this wavestub" };
            format!("{path} is version {version}, which is {age}")
        }
    }
}

fn gpu(machine: &Machine, node: &Node, library: Option<&Library>) -> Vec<Finding> {
    let name = format!("the {} at {}", node.target, node.render_node);
    let (access, _) = machine.open_device("amd.render-node", &node.render_node, PASSING);
    let support = support(&name, node, library);
    let watchpoints = Check { name: "amd.watchpoints", needed: "a GPU that can watch addresses" };
    let mut findings = vec![support, access];
    if node.can_trap() {
        findings.push(firmware(&name, node));
        if !node.can_watch() {
            let remedy = "use a breakpoint with a condition in their place";
            findings.push(watchpoints.warning(format!("{name} has no watchpoints"), remedy));
        }
    }
    findings
}

fn support(name: &str, node: &Node, library: Option<&Library>) -> Finding {
    let needed = "a GPU from gfx900 on that the driver, amd-dbgapi and wavestub can all debug";
    let check = Check { name: "amd.gpu", needed };
    let elsewhere = "or rebuild with --offload-arch=gfx90a and debug with --gpu sim";
    let Ok(target) = Target::from_name(&node.target) else {
        return check.problem(
            format!("wavestub does not know {name}"),
            format!("use another GPU, {elsewhere}"),
        );
    };
    match library.filter(|library| library.architecture(target.machine()).is_err()) {
        Some(library) => check.problem(
            format!("amd-dbgapi {} does not support {name}", library.version),
            format!("try the amd-dbgapi of a later ROCm, {elsewhere}"),
        ),
        None if !node.can_trap() => check.problem(
            format!("the driver offers no debugging on {name}"),
            format!("{NEWER_DRIVER}; a virtual function (SR-IOV) can never be debugged"),
        ),
        None => check.ok(format!("{name} can be debugged")),
    }
}

fn firmware(name: &str, node: &Node) -> Finding {
    let least = node.oldest_firmware().map(|least| format!("firmware {least} or later"));
    let needed = least.unwrap_or("firmware that the driver can debug with".into());
    let check = Check { name: "amd.firmware", needed: &needed };
    let found = format!("{name} has firmware {}", node.firmware);
    if node.has_usable_firmware() {
        return check.ok(found);
    }
    check.problem(
        format!("{found}, which is too old to debug with"),
        "update linux-firmware (firmware-amd-graphics on Debian) or amdgpu-dkms-firmware, and reboot",
    )
}

#[cfg(test)]
mod tests {
    use super::release;

    #[test]
    fn releases_are_ordered_by_their_numbers() {
        let roots = ["/opt/rocm-6.4.3", "/opt/rocm-6.10.0", "/opt/rocm-7.2", "/opt/rocm-10.0.0"];
        assert!(roots.is_sorted_by_key(|root| release(root.as_ref())));
    }
}
