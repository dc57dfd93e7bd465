//! Whether Intel GPUs can be debugged here. The kernel is asked first, and the driver only then.

use super::VARIABLE;
use super::loader::{Gpu, Loader, NAME, PCI_VENDOR};
use crate::diagnosis::{Check, Finding, Machine, Status, any_one_of, has_problem};
use crate::isa::intel::{find_disassembler, registers};

/// The files under a card's directory that switch debugging on: for Intel's own i915, the
/// backported xe, and xe with the debug patches.
const SWITCHES: [&str; 3] =
    ["prelim_enable_eu_debug", "device/prelim_enable_eudebug", "device/enable_eudebug"];

pub fn has_gpu(machine: &Machine) -> bool {
    !machine.gpus_on_bus(PCI_VENDOR).is_empty() || !cards(machine).is_empty()
}

fn cards(machine: &Machine) -> Vec<String> {
    let is_intels = |card: &String| {
        let is_card = card.rsplit_once("/card").is_some_and(|(_, n)| n.parse::<u32>().is_ok());
        is_card
            && machine.read(&format!("{card}/device/vendor")) == Some(format!("{PCI_VENDOR:#06x}"))
    };
    machine.list("/sys/class/drm").into_iter().filter(is_intels).collect()
}

/// Whether the kernel can debug a GPU, for which someone must have set this machine up.
pub fn has_kernel_support(machine: &Machine) -> bool {
    !has_problem(&check_kernel(machine))
}

pub struct Readiness {
    pub findings: Vec<Finding>,
    /// The GPUs that the driver offers to debug.
    pub gpus: Vec<Gpu>,
}

pub fn run(machine: &Machine) -> Readiness {
    let mut findings = check_kernel(machine);
    let is_supported = !has_problem(&findings);
    let is_forced = std::env::var_os(VARIABLE).is_some_and(|value| value == "1");
    let check = Check { name: "intel.backend", needed: "the Level Zero loader and Intel's driver" };
    let remedy = "install libze1, and libze-intel-gpu1 from Intel's own packages";
    let mut gpus = Vec::new();
    match Loader::open() {
        Err(why) => findings.push(check.problem(format!("{NAME}.1 cannot be used: {why}"), remedy)),
        Ok(_) if !is_supported && !is_forced => {
            findings.push(check.ok(format!("{NAME}.1 is here")))
        }
        Ok(loader) => match loader.gpus() {
            Ok(all) if all.is_empty() => {
                findings.push(check.problem("Level Zero has no Intel GPU", remedy));
            }
            Ok(all) => {
                findings.push(check.ok(format!("{NAME}.1 has started the driver")));
                let each: Vec<_> = all.iter().map(check_gpu).collect();
                let usable = all.into_iter().zip(&each).filter(|(_, one)| one.status == Status::Ok);
                gpus.extend(usable.map(|(gpu, _)| gpu));
                findings.extend(any_one_of(each.into_iter().map(|one| vec![one]).collect()));
            }
            Err(failure) => findings.push(check.problem(failure.to_string(), remedy)),
        },
    }
    findings.extend(check_variable(&findings, is_forced));
    findings.push(check_disassembler());
    Readiness { findings, gpus }
}

fn check_gpu(gpu: &Gpu) -> Finding {
    let check = Check { name: "intel.gpu", needed: "a GPU that the driver can debug" };
    let has_bases = || {
        let sets = gpu.register_sets()?;
        Ok(sets.iter().any(|set| set.kind == u32::from(registers::BASES)))
    };
    match gpu.can_attach().and_then(|can| can.then(has_bases).transpose()) {
        Ok(Some(true)) => check.ok(format!("the driver can debug {}", gpu.name)),
        Ok(Some(false)) => check.problem(
            format!("{} runs in heapless mode, for which wavestub cannot find a PC", gpu.name),
            "use Intel's gdb-oneapi for this GPU",
        ),
        Ok(None) => check.problem(
            format!("the driver does not offer to debug {}", gpu.name),
            "use an Arc, Core Ultra or Data Center GPU, with the driver from Intel's own packages: \
             those of distributions may be built without debugging",
        ),
        Err(failure) => check.problem(format!("{}: {failure}", gpu.name), "update the driver"),
    }
}

/// Warns of the GPUs that a program would lose by [`VARIABLE`], which are those that cannot be
/// debugged.
fn check_variable(findings: &[Finding], is_forced: bool) -> Option<Finding> {
    let needed = format!("{VARIABLE} only where every GPU that the program uses can be debugged");
    let check = Check { name: "intel.variable", needed: &needed };
    let lacks = |finding: &Finding| {
        ["intel.interface", "intel.gpu"].contains(&finding.check) && finding.status != Status::Ok
    };
    match (findings.iter().any(lacks), has_problem(findings)) {
        (true, false) => Some(check.warning(
            "a debugged program will not see the GPUs that cannot be debugged",
            "if it needs one of those, use --gpu none",
        )),
        (true, true) if is_forced => {
            Some(check.warning(format!("{VARIABLE} is set, which hides the GPU"), "unset it"))
        }
        _ => None,
    }
}

fn check_disassembler() -> Finding {
    let check = Check { name: "intel.disassembler", needed: "libiga64, of Intel's compiler" };
    match find_disassembler() {
        Some(name) => check.ok(format!("{name} is here")),
        None => check.warning(
            "without libiga64 there is no disassembly, and locations are not checked",
            "install libigc2 or intel-igc-core",
        ),
    }
}

fn check_kernel(machine: &Machine) -> Vec<Finding> {
    let driver = Check { name: "intel.driver", needed: "an Intel GPU, with the i915 or xe driver" };
    let (cards, on_bus) = (cards(machine), machine.gpus_on_bus(PCI_VENDOR).join(", "));
    let (found, remedy) = match (cards.is_empty(), on_bus.is_empty()) {
        (false, _) => {
            return any_one_of(cards.iter().map(|card| check_card(machine, card)).collect());
        }
        (true, true) => {
            ("there is no Intel GPU in /sys/class/drm".into(), "go to a node that has one")
        }
        (true, false) => (
            format!("there is an Intel GPU at {on_bus}, but no driver has taken it"),
            "run `sudo modprobe xe` or `sudo modprobe i915`, and see `dmesg`",
        ),
    };
    vec![driver.problem(found, remedy)]
}

fn check_card(machine: &Machine, card: &str) -> Vec<Finding> {
    let check =
        Check { name: "intel.interface", needed: "a kernel driver with EU debugging switched on" };
    let mut switches = SWITCHES.iter().map(|name| format!("{card}/{name}"));
    let interface = match switches.find_map(|path| Some((machine.read(&path)?, path))) {
        Some((value, path)) if value == "1" => check.ok(format!("{path} is 1")),
        Some((value, path)) => {
            let remedy = format!("run `echo 1 | sudo tee {path}` there");
            check.problem(format!("{path} is {value} on {}", machine.name()), remedy)
        }
        None => check.problem(
            format!("the driver of {card} has no EU debugging"),
            "install Intel's intel-i915-dkms, or a kernel whose xe has eudebug",
        ),
    };
    let nodes = machine.list(&format!("{card}/device/drm"));
    let nodes = nodes.iter().filter_map(|node| node.rsplit_once("/renderD"));
    let open = |(_, number)| {
        machine
            .open_device(
                "intel.render-node",
                &format!("/dev/dri/renderD{number}"),
                "--device=/dev/dri",
            )
            .0
    };
    [interface].into_iter().chain(nodes.map(open)).collect()
}
