fn main() -> std::process::ExitCode {
    fumehood::cli::main()
}
