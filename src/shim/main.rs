//! The root of the static program that `build.rs` compiles.

#[path = "mod.rs"]
mod shim;

fn main() -> std::process::ExitCode {
    shim::main()
}
