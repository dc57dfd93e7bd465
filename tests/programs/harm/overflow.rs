//! Rust explains a stack overflow only if it has found no handler there. Overflows if given an argument.

fn descend(depth: u64) -> u64 {
    if std::hint::black_box(true) { descend(std::hint::black_box([depth; 99])[0] + 1) + 1 } else { 0 }
}

fn main() {
    println!("{:?}", std::process::Command::new("sh").args(["-c", "exit 3"]).status());
    if std::env::args().len() > 1 {
        println!("{}", descend(0));
    }
}
