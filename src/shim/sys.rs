//! The few Linux calls that the standard library lacks. The crate's only `unsafe` is here.

use std::{
    ffi::{c_int, c_long, c_short, c_ulong},
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::{AsRawFd, FromRawFd, RawFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{Command, ExitStatus},
    ptr,
    time::Duration,
};

const PR_SET_DUMPABLE: c_int = 4;
const SIGKILL: c_int = 9;
const SIGTERM: u32 = 15;
const SIGCHLD: u32 = 17;
const SIG_SETMASK: c_int = 2;
const SFD_NONBLOCK_CLOEXEC: c_int = 0o4000 | 0o2000000;
const POLLIN: c_short = 1;
const WNOHANG: c_int = 1;
const RUSAGE_CHILDREN: c_int = -1;
const F_SETFL: c_int = 4;
const F_SETPIPE_SZ: c_int = 1031;
const O_NONBLOCK: c_int = 0o4000;

type SignalSet = [u64; 16];

#[repr(C)]
struct PollFd {
    fd: c_int,
    events: c_short,
    revents: c_short,
}

unsafe extern "C" {
    fn prctl(option: c_int, ...) -> c_int;
    fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
    fn poll(fds: *mut PollFd, count: c_ulong, millis: c_int) -> c_int;
    fn sigprocmask(how: c_int, set: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn signalfd(fd: c_int, set: *const SignalSet, flags: c_int) -> c_int;
    fn getrusage(who: c_int, usage: *mut [c_long; 18]) -> c_int;
}

fn checked(result: c_int) -> io::Result<c_int> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// No other process of the same user can trace one that isn't dumpable, or open its descriptors.
pub fn set_dumpable(dumpable: bool) -> io::Result<()> {
    // SAFETY: this option takes one integer and touches no memory.
    checked(unsafe { prctl(PR_SET_DUMPABLE, c_ulong::from(dumpable)) }).map(drop)
}

/// Makes a pipe hold 1 MiB, which is the most that a job's arguments take, and fail rather than wait.
pub fn never_block(pipe: &impl AsRawFd) -> io::Result<()> {
    // SAFETY: both commands take one integer and touch no memory.
    unsafe {
        // If this is refused, the usual 64 KiB still holds nearly any job's.
        fcntl(pipe.as_raw_fd(), F_SETPIPE_SZ, 1 << 20);
        checked(fcntl(pipe.as_raw_fd(), F_SETFL, O_NONBLOCK)).map(drop)
    }
}

fn block_signals(set: &SignalSet) -> io::Result<()> {
    // SAFETY: `set` has the size of the C library's sigset_t.
    checked(unsafe { sigprocmask(SIG_SETMASK, set, ptr::null_mut()) }).map(drop)
}

/// Gives the tool its signals back, and makes the kernel kill it for memory before the shim.
pub fn prepare_as_tool(command: &mut Command) {
    let prepare = || {
        block_signals(&[0; 16])?;
        set_dumpable(true)?;
        fs::write("/proc/self/oom_score_adj", "1000")
    };
    // SAFETY: the shim has one thread, so no lock is held across the fork.
    unsafe { command.pre_exec(prepare) };
}

/// SIGCHLD and SIGTERM, as a descriptor to wait on.
pub struct Signals(File);

impl Signals {
    pub fn open() -> io::Result<Self> {
        let mut set = [0; 16];
        set[0] = 1 << (SIGCHLD - 1) | 1 << (SIGTERM - 1);
        block_signals(&set)?;
        // SAFETY: `set` has the size of sigset_t, and nothing else owns the new descriptor.
        unsafe {
            let descriptor = checked(signalfd(-1, &set, SFD_NONBLOCK_CLOEXEC))?;
            Ok(Self(File::from_raw_fd(descriptor)))
        }
    }

    /// Takes the pending signals. Only a sender outside the sandbox shows as process 0 with the
    /// code of kill(2), which is 0 too: the kernel lets no process claim that code.
    pub fn host_asked_to_stop(&mut self) -> bool {
        const RECORD: usize = 128;
        let mut records = [0; 2 * RECORD];
        let count = self.0.read(&mut records).unwrap_or(0);
        records[..count].chunks_exact(RECORD).any(|record| {
            let (signal, code_and_sender) = (&record[..4], &record[8..16]);
            signal == SIGTERM.to_ne_bytes() && code_and_sender == [0; 8]
        })
    }
}

impl AsRawFd for Signals {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// Says which of `sources` have input or have ended, once any does or `limit` has passed.
pub fn wait_readable<const N: usize>(
    sources: [&dyn AsRawFd; N],
    limit: Duration,
) -> io::Result<[bool; N]> {
    let mut fds =
        sources.map(|source| PollFd { fd: source.as_raw_fd(), events: POLLIN, revents: 0 });
    let millis = c_int::try_from(limit.as_micros().div_ceil(1000)).unwrap_or(-1);
    // SAFETY: `fds` holds N records in the kernel's layout.
    match checked(unsafe { poll(fds.as_mut_ptr(), N as c_ulong, millis) }) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(fds.map(|fd| fd.revents != 0)),
    }
}

fn wait_for_any(options: c_int) -> Option<(u32, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for one integer.
    let process = unsafe { waitpid(-1, &mut status, options) };
    (process > 0).then(|| (process as u32, ExitStatus::from_raw(status)))
}

/// Collects one process that has ended, if there is one.
pub fn reap() -> Option<(u32, ExitStatus)> {
    wait_for_any(WNOHANG)
}

pub fn end_all_other_processes() {
    // The kernel holds forks back while it delivers this, so none slips through.
    kill(-1, SIGKILL);
    while wait_for_any(0).is_some() {}
}

pub fn cpu_time_of_children() -> Duration {
    let mut usage = [0; 18];
    // SAFETY: struct rusage is 18 longs, and starts with two pairs of seconds and microseconds.
    unsafe { getrusage(RUSAGE_CHILDREN, &mut usage) };
    Duration::from_secs((usage[0] + usage[2]) as u64)
        + Duration::from_micros((usage[1] + usage[3]) as u64)
}
