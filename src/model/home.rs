//! The one folder that holds a server's settings and state.

use std::{
    env,
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{self, PathBuf},
};

#[derive(Debug, Clone)]
pub struct Home(PathBuf);

#[derive(Debug, Clone, Copy)]
pub enum Socket {
    Mcp,
    Admin,
}

impl Home {
    pub const VARIABLE: &str = "FUMEHOOD_HOME";

    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn locate() -> io::Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        if let Some(home) = variable(Self::VARIABLE) {
            return path::absolute(home).map(Self);
        }
        let data = variable("XDG_DATA_HOME").map(PathBuf::from);
        let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
        let data = data.ok_or_else(|| io::Error::other("set FUMEHOOD_HOME to a folder"))?;
        path::absolute(data.join("fumehood")).map(Self)
    }

    /// Makes the folder if need be, and closes it to other users either way.
    pub fn create(&self) -> io::Result<()> {
        let mut folders = DirBuilder::new();
        folders.recursive(true).mode(0o700).create(self.run())?;
        fs::set_permissions(&self.0, Permissions::from_mode(0o700))
    }

    pub fn path(&self) -> &path::Path {
        &self.0
    }

    pub fn settings(&self) -> PathBuf {
        self.0.join("fumehood.yaml")
    }

    pub fn policy(&self) -> PathBuf {
        self.0.join("policy.yaml")
    }

    pub fn tools(&self) -> PathBuf {
        self.0.join("tools")
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("store.db")
    }

    pub fn sandboxes(&self) -> PathBuf {
        self.0.join("sandboxes")
    }

    /// Data that fumehood downloaded.
    pub fn downloads(&self) -> PathBuf {
        self.0.join("downloads")
    }

    /// Sockets, the lock, and the files that every sandbox mounts.
    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    /// Held by the running server.
    pub fn lock(&self) -> PathBuf {
        self.run().join("lock")
    }

    /// The output of a server that was started in the background.
    pub fn server_log(&self) -> PathBuf {
        self.0.join("server.log")
    }

    /// Calls `act` with an address for the socket. An address holds only 107 bytes, so on Linux
    /// it goes through a descriptor of the folder, however long the home's path is.
    pub fn with_socket<T>(
        &self,
        socket: Socket,
        act: impl FnOnce(&path::Path) -> io::Result<T>,
    ) -> io::Result<T> {
        use std::os::fd::AsRawFd;
        let name = match socket {
            Socket::Mcp => "mcp.sock",
            Socket::Admin => "admin.sock",
        };
        if !cfg!(target_os = "linux") {
            return act(&self.run().join(name));
        }
        let folder = File::open(self.run())?;
        act(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).as_ref())
    }
}
