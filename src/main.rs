fn main() -> std::process::ExitCode {
    wavestub::cli::main()
}
