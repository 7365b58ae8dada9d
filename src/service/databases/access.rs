//! Whether a path is fit to be mounted into sandboxes.

use std::{os::unix::fs::MetadataExt, path::Path};

use anyhow::ensure;

use crate::{model::Home, sandbox::ToolUser};

pub fn check_apart(path: &Path, home: &Home) -> anyhow::Result<()> {
    let shown = path.display();
    // With its journal files.
    let is_store = path
        .as_os_str()
        .as_encoded_bytes()
        .starts_with(home.store().as_os_str().as_encoded_bytes());
    let state = [home.run(), home.sandboxes()];
    let overlaps =
        is_store || state.iter().any(|state| state.starts_with(path) || path.starts_with(state));
    ensure!(!overlaps, "{shown} overlaps fumehood's own state, where every user's jobs lie");

    Ok(())
}

pub fn check_readable(path: &Path, user: ToolUser) -> anyhow::Result<()> {
    let (shown, file) = (path.display(), path.metadata()?);
    let class = match () {
        () if file.uid() == user.uid => 6,
        () if file.gid() == user.gid => 3,
        () => 0,
    };
    let needed = if file.is_dir() { 0o5 } else { 0o4 };
    let has_access_list =
        rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0u8; 0]).is_ok();
    ensure!(
        file.mode() >> class & needed == needed || has_access_list,
        "tools run as uid {0} with no extra groups, and can't read {shown}. \
         Allow it with `setfacl -R -m u:{0}:rX` or `chmod -R a+rX`",
        user.uid
    );
    Ok(())
}
