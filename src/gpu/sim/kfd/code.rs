//! Finds the code objects that the runtime has loaded, in the list that it keeps for debuggers.

use std::sync::Arc;

use nix::unistd::Pid;

use super::sources::Sources;
use crate::gpu::driver::code_uri;
use crate::gpu::sim::machine::Machine;

/// A list that is longer goes round in a circle.
const MAX_OBJECTS: usize = 1 << 16;

/// Takes in the code that is new in the list. Code that cannot run ends the program.
pub fn adopt_listed(pid: Pid, r_debug: u64, machine: &mut Machine, sources: &mut Sources) {
    let program = &machine.memory.program;
    let first = program.words(r_debug).and_then(|[_version, first]| program.words(first));
    let entries = std::iter::successors(first, |[_bias, _uri, _, next]| program.words(*next));
    let new = entries.take(MAX_OBJECTS).filter(|[bias, ..]| machine.code.at(*bias).is_none());
    for [bias, uri, ..] in Vec::from_iter(new) {
        let program = &machine.memory.program;
        let uri = program.string(uri).unwrap_or_default();
        let image = code_uri::fetch(pid, &uri, |address, buffer| Ok(program.read(address, buffer)));
        let adopted = image.map_err(|error| error.to_string()).and_then(|image| {
            sources.restore_for(&image);
            machine.adopt(&Arc::from(image), bias).map_err(|error| error.to_string())
        });
        if let Err(why) = adopted {
            let uri = String::from_utf8_lossy(&uri);
            return machine.scheduler.fail(format!("cannot run the GPU code {uri}: {why}"));
        }
    }
}
