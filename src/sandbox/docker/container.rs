//! The hardened container. `docs/security.md` states what each setting promises.

use std::{collections::HashMap, path::Path};

use bollard::models::{
    ContainerCreateBody, DeviceRequest, HealthConfig, HostConfig, HostConfigCgroupnsModeEnum,
    HostConfigLogConfig, Mount as DockerMount, MountBindOptions, MountType, ResourcesUlimits,
};

use super::seccomp;
use crate::{
    model::GpuId,
    sandbox::{Spec, ToolUser, backend::Mount, folder::SHIM_PATH},
};

pub fn describe(
    spec: &Spec,
    user: ToolUser,
    mounts: &[Mount],
    volumes: &[String],
    by_cdi: bool,
) -> ContainerCreateBody {
    // CUDA images set this to `all`, which grants every card where nvidia is the default runtime.
    let gpu = spec.gpu.as_ref().filter(|_| !by_cdi).map_or("void", |gpu| gpu.as_str());
    let device_requests = spec.gpu.as_ref().map(|gpu| vec![request(gpu, by_cdi)]);
    ContainerCreateBody {
        image: Some(spec.image.to_string()),
        entrypoint: Some(vec![SHIM_PATH.into()]),
        cmd: Some(vec![spec.program.clone()]),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        stop_signal: Some("SIGTERM".into()),
        user: Some(format!("{}:{}", user.uid, user.gid)),
        hostname: Some("sandbox".into()),
        working_dir: Some("/out".into()),
        env: Some(vec![
            "HOME=/tmp".into(),
            "USER=fumehood".into(),
            format!("NVIDIA_VISIBLE_DEVICES={gpu}"),
        ]),
        attach_stdin: Some(true),
        open_stdin: Some(true),
        // The shim sees the end of its input when the server goes away.
        stdin_once: Some(true),
        // Skips the engine's network set-up, which is half of a start. Loopback is still there.
        network_disabled: Some(true),
        host_config: Some(HostConfig { device_requests, ..host_config(spec, mounts, volumes) }),
        ..Default::default()
    }
}

fn host_config(spec: &Spec, mounts: &[Mount], volumes: &[String]) -> HostConfig {
    let resources = &spec.resources;
    let limit = |name: &str, value: u64| ResourcesUlimits {
        name: Some(name.into()),
        soft: Some(value as i64),
        hard: Some(value as i64),
    };
    // The engine would give each volume that an image declares a writable folder with no cap.
    let is_ours = |volume: &str| mounts.iter().any(|mount| mount.bind.target == Path::new(volume));
    let covers = volumes.iter().filter(|volume| !is_ours(volume));
    HostConfig {
        network_mode: Some("none".into()),
        ipc_mode: Some("private".into()),
        cgroupns_mode: Some(HostConfigCgroupnsModeEnum::PRIVATE),
        readonly_rootfs: Some(true),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(vec!["no-new-privileges".into(), seccomp::OPTION.clone()]),
        // An engine can be set to put an init of its own first, and the shim must be PID 1.
        init: Some(false),
        memory: Some(resources.memory as i64),
        memory_swap: Some(resources.memory as i64),
        nano_cpus: Some(resources.millicpus as i64 * 1_000_000),
        pids_limit: Some(resources.processes as i64),
        shm_size: Some(resources.shm as i64),
        ulimits: Some(vec![limit("core", 0), limit("fsize", resources.disk)]),
        mounts: Some(mounts.iter().map(bind).collect()),
        tmpfs: Some(text_map(covers.map(|volume| (volume.as_str(), "ro")))),
        // Rotation loses and repeats lines, so one file holds more than a shim ever writes.
        // Following hangs if there may be only one.
        log_config: Some(HostConfigLogConfig {
            typ: Some("local".into()),
            config: Some(text_map([("mode", "blocking"), ("max-size", "64m"), ("max-file", "2")])),
        }),
        ..Default::default()
    }
}

pub fn cdi_name(gpu: &GpuId) -> String {
    format!("nvidia.com/gpu={gpu}")
}

fn request(gpu: &GpuId, by_cdi: bool) -> DeviceRequest {
    let (driver, device) =
        if by_cdi { ("cdi", cdi_name(gpu)) } else { ("nvidia", gpu.to_string()) };
    DeviceRequest {
        driver: Some(driver.into()),
        device_ids: Some(vec![device]),
        capabilities: (!by_cdi)
            .then(|| vec![["gpu", "compute", "utility"].map(String::from).into()]),
        ..Default::default()
    }
}

fn bind(mount: &Mount) -> DockerMount {
    DockerMount {
        typ: Some(MountType::BIND),
        source: Some(mount.bind.source.to_string_lossy().into_owned()),
        target: Some(mount.bind.target.to_string_lossy().into_owned()),
        read_only: Some(!mount.writable),
        bind_options: Some(MountBindOptions { non_recursive: Some(true), ..Default::default() }),
        ..Default::default()
    }
}

pub fn text_map<'a>(
    pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> HashMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
