//! What the user is told about a GPU's history.

use crate::debugger::{Debugger, Gpu, Result, refuse};
use crate::gpu::HistoryExtent;
use crate::host::Pid;

const WHO_CAN: &str =
    "only the software GPU runs backwards; build the program with HIP, and give --gpu sim";

pub fn check_can_reverse(debugger: &mut Debugger, pid: Pid) -> Result<()> {
    if debugger.gpu_mut(pid).is_none_or(|gpu| gpu.inspector.device.raw_mut().history().is_none()) {
        refuse(WHO_CAN)
    } else {
        Ok(())
    }
}

/// `monitor history`.
pub fn describe(gpu: &mut Gpu, limit: Option<u64>) -> Result<String> {
    let is_in_past = gpu.control.is_in_past();
    let Some(history) = gpu.inspector.device.raw_mut().history() else { return refuse(WHO_CAN) };
    match limit {
        Some(_) if is_in_past => return refuse("the limit can be changed only at the present"),
        Some(limit) => history.set_limit(limit),
        None => {}
    }
    let HistoryExtent { instructions, ahead, bytes, limit } = history.extent();
    if limit == 0 {
        return Ok("No history is kept; `monitor history SIZE` gives it memory.\n".into());
    }
    let [used, limit] = [bytes, limit].map(|size| size as f64 / f64::from(1 << 20));
    let place = match is_in_past {
        true => format!("The GPU is {ahead} of them before the present."),
        false => "The GPU is at the present.".into(),
    };
    Ok(format!(
        "The history has {instructions} instructions of waves, in {used:.1} of {limit:.1} MiB.\n{place}\n"
    ))
}
