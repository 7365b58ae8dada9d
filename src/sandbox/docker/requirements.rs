//! An engine drops a limit that its kernel lacks without failing. A sandbox without its caps
//! must not run, so what the engine says of itself is checked.

use bollard::models::SystemInfo;

pub fn check(info: &SystemInfo) -> Result<(), String> {
    let options = info.security_options.as_deref().unwrap_or_default();
    let has = |name: &str| {
        options.iter().any(|option| option.split(',').any(|part| part == format!("name={name}")))
    };
    for (option, kind) in [("rootless", "rootless"), ("userns", "userns-remap")] {
        if has(option) {
            return Err(format!(
                "it is a {kind} engine. There a job's files belong to a remapped uid, which the \
                 server can neither read nor delete. Set DOCKER_HOST to an ordinary engine: tools \
                 don't run as root on that either."
            ));
        }
    }
    if !has("seccomp") {
        return Err("it was built or started without seccomp.".into());
    }
    let limits = [
        (info.memory_limit, "memory"),
        (info.swap_limit, "swap"),
        (info.cpu_cfs_quota, "CPUs"),
        (info.pids_limit, "processes"),
    ];
    match limits.into_iter().find(|(works, _)| *works != Some(true)) {
        Some((_, limit)) => Err(format!(
            "its kernel can't cap a container's {limit}. Boot with cgroup v2, or with \
             `cgroup_enable=memory swapaccount=1`."
        )),
        None => Ok(()),
    }
}

pub fn check_warnings(warnings: &[String]) -> Result<(), String> {
    match warnings
        .iter()
        .find(|warning| warning.to_lowercase().contains("limit") || warning.contains("discarded"))
    {
        Some(warning) => Err(format!("the engine dropped one of the sandbox's caps: {warning}")),
        None => Ok(()),
    }
}

pub fn with_fix(message: String) -> String {
    let fixes = [
        (
            "could not select device driver",
            "install the NVIDIA Container Toolkit and restart Docker",
        ),
        ("no such image", "build or pull it again, then run `fumehood image pin IMAGE`"),
    ];
    match fixes.iter().find(|(sign, _)| message.to_lowercase().contains(sign)) {
        Some((_, fix)) => format!("{message}. An admin must {fix}"),
        None => message,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn engine(options: &[&str]) -> SystemInfo {
        SystemInfo {
            security_options: Some(options.iter().map(|&option| option.into()).collect()),
            memory_limit: Some(true),
            swap_limit: Some(true),
            cpu_cfs_quota: Some(true),
            pids_limit: Some(true),
            ..Default::default()
        }
    }

    #[test]
    fn an_engine_that_cannot_keep_a_promise_is_refused_by_name() {
        let seccomp = "name=seccomp,profile=builtin";
        assert_eq!(check(&engine(&[seccomp, "name=cgroupns"])), Ok(()));
        assert!(check(&engine(&[seccomp, "name=rootless"])).unwrap_err().contains("rootless"));
        assert!(check(&engine(&[seccomp, "name=userns"])).unwrap_err().contains("userns-remap"));
        assert!(check(&engine(&[])).unwrap_err().contains("seccomp"));
        let no_swap = SystemInfo { swap_limit: Some(false), ..engine(&[seccomp]) };
        assert!(check(&no_swap).unwrap_err().contains("swap"));
    }

    #[test]
    fn a_dropped_cap_stops_the_sandbox_and_other_warnings_do_not() {
        assert!(check_warnings(&["PIDs limit discarded.".into()]).is_err());
        assert!(
            check_warnings(&["IPv4 forwarding is disabled. Networking will not work.".into()])
                .is_ok()
        );
    }
}
