//! Intel GPUs. They cannot be debugged yet, but the kernel's part can be checked.

use crate::diagnosis::{Check, Finding, Machine, any_one_of};

const VENDOR: u16 = 0x8086;
/// Under a card's directory: Intel's own i915, the backported xe, and xe with the debug patches.
const SWITCHES: [&str; 3] =
    ["prelim_enable_eu_debug", "device/prelim_enable_eudebug", "device/enable_eudebug"];

pub fn has_gpu(machine: &Machine) -> bool {
    !machine.gpus_on_bus(VENDOR).is_empty() || !cards(machine).is_empty()
}

fn cards(machine: &Machine) -> Vec<String> {
    let is_intels = |card: &String| {
        let is_card = card.rsplit_once("/card").is_some_and(|(_, n)| n.parse::<u32>().is_ok());
        is_card && machine.read(&format!("{card}/device/vendor")) == Some(format!("{VENDOR:#06x}"))
    };
    machine.list("/sys/class/drm").into_iter().filter(is_intels).collect()
}

pub fn check(machine: &Machine) -> Vec<Finding> {
    let driver = Check { name: "intel.driver", needed: "an Intel GPU, with the i915 or xe driver" };
    let (cards, on_bus) = (cards(machine), machine.gpus_on_bus(VENDOR).join(", "));
    let mut findings =
        match (cards.is_empty(), on_bus.is_empty()) {
            (true, true) => {
                vec![driver.problem(
                    "there is no Intel GPU in /sys/class/drm",
                    "go to a node that has one",
                )]
            }
            (true, false) => vec![driver.problem(
                format!("there is an Intel GPU at {on_bus}, but no driver has taken it"),
                "run `sudo modprobe xe` or `sudo modprobe i915`, and see `dmesg`",
            )],
            (false, _) => any_one_of(cards.iter().map(|card| check_card(machine, card)).collect()),
        };
    let backend = Check { name: "intel.backend", needed: "a wavestub with a Level Zero back end" };
    findings.push(backend.problem(
        "this version of wavestub cannot debug Intel GPUs",
        "debug the host threads with --gpu none",
    ));
    findings
}

fn check_card(machine: &Machine, card: &str) -> Vec<Finding> {
    let check =
        Check { name: "intel.interface", needed: "a kernel driver with EU debugging switched on" };
    let mut switches = SWITCHES.iter().map(|name| format!("{card}/{name}"));
    let interface = match switches.find_map(|path| Some((machine.read(&path)?, path))) {
        Some((value, path)) if value == "1" => check.ok(format!("{path} is 1")),
        Some((value, path)) => {
            check.problem(format!("{path} is {value}"), format!("run `echo 1 | sudo tee {path}`"))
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
