//! The system calls that a sandbox may make. Any other fails with EPERM.
//!
//! It is narrower than the engine's default, and the same on every engine. It covers the host's
//! own architecture alone, which also makes it quicker for the runtime to compile.

use std::sync::LazyLock;

use serde_json::{Value, json};

/// The runtime skips the names that its architecture or version lacks.
const ALLOWED: &str = include_str!("system_calls.txt");

const ENOSYS: u32 = 38;
const NEW_NAMESPACES: u64 = 0x7e02_0000;
/// Unix, IPv4, IPv6 and netlink. Not vsock, which reaches a virtual machine's host without a
/// network, and not the kernel's crypto sockets.
const SOCKET_FAMILIES: [u64; 4] = [1, 2, 10, 16];

pub static OPTION: LazyLock<String> = LazyLock::new(|| format!("seccomp={}", profile()));

fn profile() -> Value {
    let lines = ALLOWED.lines().filter(|line| !line.starts_with('#'));
    let names: Vec<&str> = lines.flat_map(str::split_whitespace).collect();
    let allow_if = |names: &[&str], test: Value| json!({"names": names, "action": "SCMP_ACT_ALLOW", "args": [test]});
    let equals =
        |index: u32, value: u64| json!({"index": index, "value": value, "op": "SCMP_CMP_EQ"});
    let mut rules = vec![
        json!({"names": names, "action": "SCMP_ACT_ALLOW"}),
        allow_if(
            &["clone"],
            json!({"index": 0, "value": NEW_NAMESPACES, "valueTwo": 0, "op": "SCMP_CMP_MASKED_EQ"}),
        ),
        // Its flags are behind a pointer. This answer makes the C library fall back to clone.
        json!({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS}),
        // On the caller alone, or back to the ordinary policy: these could kill or starve the shim.
        allow_if(&["prlimit64", "sched_setscheduler", "sched_setattr"], equals(0, 0)),
        allow_if(&["sched_setscheduler"], equals(1, 0)),
    ];
    rules.extend(
        SOCKET_FAMILIES.map(|family| allow_if(&["socket", "socketpair"], equals(0, family))),
    );
    json!({"defaultAction": "SCMP_ACT_ERRNO", "syscalls": rules})
}
