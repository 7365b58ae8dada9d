//! Compiles the shim as a static program, for the server to embed.

use std::{env, path::PathBuf, process::Command};

fn main() {
    println!("cargo::rustc-check-cfg=cfg(server)");
    println!("cargo::rerun-if-changed=src/shim");
    println!("cargo::rerun-if-changed=images");
    let linux = variable("CARGO_CFG_TARGET_OS") == "linux";
    if !linux || env::var_os("CARGO_FEATURE_SERVER").is_none() {
        return;
    }
    println!("cargo::rustc-cfg=server");

    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .args(["src/shim/main.rs", "--edition=2024", "--crate-name=shim"])
        .args(["--target", &variable("TARGET")])
        .args(["-Ctarget-feature=+crt-static", "-Copt-level=2"])
        .args(["-Cpanic=abort", "-Cstrip=symbols"])
        // The server's half of the wire format is unused here. Cargo lints all of it.
        .args(["-A", "dead_code", "-o"])
        .arg(PathBuf::from(variable("OUT_DIR")).join("shim"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let output = rustc.output().expect("rustc starts");
    assert!(
        output.status.success(),
        "could not build the sandbox's static shim. It needs the static C library: \
         libc6-dev on Debian and Ubuntu, glibc-static on Fedora and RHEL.\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

fn variable(name: &str) -> String {
    env::var(name).expect("cargo sets it for build scripts")
}
