//! Times the shadow of one AMD code object. `scripts/bench-shadow` makes a large one and runs this.

use std::error::Error;
use std::time::Instant;

use wavestub::isa::amdgpu::Amdgpu;
use wavestub::shadow::Shadow;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("name a code object")?;
    let image: std::sync::Arc<[u8]> = std::fs::read(path)?.into();
    let (size, start) = (image.len(), Instant::now());
    let shadow = Shadow::new(&Amdgpu, image)?;
    let seconds = start.elapsed().as_secs_f64();
    if let [problem, ..] = shadow.problems() {
        return Err(problem.as_str().into());
    }
    let has_line = |kernel: &&wavestub::shadow::Kernel| shadow.place(kernel.entry).line.is_some();
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak = 1024.0 * peak.ok_or("the kernel tells no peak")?.trim().parse::<f64>()?;
    println!(
        "{} kernels with lines in {seconds:.2} s; peak memory {:.0} MB, {:.1} times the code object",
        shadow.kernels().iter().filter(has_line).count(),
        peak / 1e6,
        peak / size as f64
    );
    Ok(())
}
