//! The one folder that holds a server's settings and state.

use std::{
    env,
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::{
            fs::{DirBuilderExt, PermissionsExt},
            net::UnixStream,
        },
    },
    path::{self, PathBuf},
};

#[derive(Debug, Clone)]
pub struct Home {
    path: PathBuf,
    /// Where a shared server has sockets that every user can reach.
    pub shared_sockets: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy)]
pub enum Socket {
    Mcp,
    Admin,
}

impl Home {
    pub const VARIABLE: &str = "FUMEHOOD_HOME";
    pub const SOCKETS_VARIABLE: &str = "FUMEHOOD_SOCKETS";
    /// `fumehood install` makes this link to the system's home.
    pub const SYSTEM_LINK: &str = "/etc/fumehood";
    pub const SYSTEM_SOCKETS: &str = "/run/fumehood";

    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), shared_sockets: None }
    }

    /// The one that the environment names, or else the system's, or else the user's own.
    pub fn locate() -> io::Result<Self> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let (named, installed) = (variable(Self::VARIABLE), fs::read_link(Self::SYSTEM_LINK).ok());
        let system_sockets = PathBuf::from(Self::SYSTEM_SOCKETS);
        let is_the_systems = match &named {
            Some(_) => named == installed,
            None => installed.is_some() || system_sockets.join(Socket::Mcp.name()).exists(),
        };
        let own = || {
            let data =
                variable("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")));
            Some(data?.join("fumehood"))
        };
        let path = named.or(installed).or_else(own);
        let path = path.ok_or_else(|| io::Error::other("set FUMEHOOD_HOME to a folder"))?;
        let sockets = variable(Self::SOCKETS_VARIABLE).or(is_the_systems.then_some(system_sockets));
        Ok(Self {
            path: path::absolute(path)?,
            shared_sockets: sockets.map(path::absolute).transpose()?,
        })
    }

    /// Makes the folder if need be, and closes it to other users either way.
    pub fn create(&self) -> io::Result<()> {
        let mut folders = DirBuilder::new();
        folders.recursive(true).mode(0o700).create(self.run())?;
        fs::set_permissions(&self.path, Permissions::from_mode(0o700))
    }

    pub fn path(&self) -> &path::Path {
        &self.path
    }

    pub fn settings(&self) -> PathBuf {
        self.path.join("fumehood.yaml")
    }

    pub fn policy(&self) -> PathBuf {
        self.path.join("policy.yaml")
    }

    pub fn tools(&self) -> PathBuf {
        self.path.join("tools")
    }

    pub fn store(&self) -> PathBuf {
        self.path.join("store.db")
    }

    pub fn sandboxes(&self) -> PathBuf {
        self.path.join("sandboxes")
    }

    /// Data that fumehood downloaded.
    pub fn downloads(&self) -> PathBuf {
        self.path.join("downloads")
    }

    /// The chains of the folders of structures that were added as databases.
    pub fn structures(&self) -> PathBuf {
        self.path.join("structures")
    }

    /// Sockets, the lock, and the files that every sandbox mounts.
    pub fn run(&self) -> PathBuf {
        self.path.join("run")
    }

    /// Held by the running server.
    pub fn lock(&self) -> PathBuf {
        self.run().join("lock")
    }

    /// The output of a server that was started in the background.
    pub fn server_log(&self) -> PathBuf {
        self.path.join("server.log")
    }

    /// Where clients look for the server.
    pub fn sockets(&self) -> PathBuf {
        self.shared_sockets.clone().unwrap_or_else(|| self.run())
    }
}

impl Socket {
    fn name(self) -> &'static str {
        match self {
            Self::Mcp => "mcp.sock",
            Self::Admin => "admin.sock",
        }
    }

    /// Calls `act` with the socket's address. An address holds only 107 bytes, so on Linux it
    /// goes through a descriptor of the folder, however long its path is.
    pub fn at<T>(
        self,
        folder: &path::Path,
        act: impl FnOnce(&path::Path) -> io::Result<T>,
    ) -> io::Result<T> {
        if !cfg!(target_os = "linux") {
            return act(&folder.join(self.name()));
        }
        let folder = File::open(folder)?;
        act(format!("/proc/self/fd/{}/{}", folder.as_raw_fd(), self.name()).as_ref())
    }

    pub fn connect(self, folder: &path::Path) -> io::Result<UnixStream> {
        self.at(folder, |address| UnixStream::connect(address))
    }
}
