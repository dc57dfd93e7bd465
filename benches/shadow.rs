//! Times the shadow of one code object, and writes it to a second file if one is named.
//! `scripts/bench/shadow` makes large ones and runs this.

use std::error::Error;
use std::time::Instant;

use object::elf::{EM_AMDGPU, EM_CUDA};
use wavestub::isa::{Isa, amdgpu::Amdgpu, image, intel::Intel, nvidia::Nvidia};
use wavestub::shadow::Shadow;

fn main() -> Result<(), Box<dyn Error>> {
    let mut paths = std::env::args().skip(1).filter(|word| word != "--bench");
    let path = paths.next().ok_or("name a code object")?;
    let image: std::sync::Arc<[u8]> = std::fs::read(path)?.into();
    let isa: &dyn Isa = match image::parse(&image)?.elf_header().e_machine.get(object::LittleEndian)
    {
        EM_AMDGPU => &Amdgpu,
        EM_CUDA => &Nvidia,
        _ => &Intel,
    };
    let (size, start) = (image.len(), Instant::now());
    let shadow = Shadow::new(isa, image)?;
    let seconds = start.elapsed().as_secs_f64();
    if let Some(path) = paths.next() {
        std::fs::write(path, shadow.elf())?;
    }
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
