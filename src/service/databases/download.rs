//! One large file over HTTP, resumed after a broken transfer or a restart.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Write},
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use sha2::{Digest, Sha256};
use ureq::{Body, http::Response};

use crate::{
    host::http::agent_for,
    model::{Url, text},
    service::Progress,
};

/// Without any gain between them.
const MOST_TRIES: u32 = 4;
const MOST_REDIRECTS: usize = 8;
/// A transfer that has stalled is given up after this, and so is resumed.
const REQUEST_LIMIT: Duration = Duration::from_secs(30 * 60);

pub struct Download<'a> {
    pub url: String,
    pub path: PathBuf,
    /// What it must be, where anyone has said.
    pub sha256: Option<String>,
    pub progress: &'a Progress,
    pub has_room: &'a dyn Fn(u64) -> anyhow::Result<()>,
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

impl Download<'_> {
    /// Returns its checksum.
    pub fn run(mut self) -> anyhow::Result<String> {
        let (mut tries, mut most) = (0, self.length());
        while let Err(error) = self.transfer() {
            tries = if self.length() > most { 1 } else { tries + 1 };
            most = most.max(self.length());
            if tries == MOST_TRIES || !(error.is::<io::Error>() || error.is::<ureq::Error>()) {
                return Err(error.context(format!(
                    "can't fetch {}. The same command goes on from where this stopped",
                    self.url
                )));
            }
            self.progress.step(format!(
                "The transfer broke at {}: {error}. Trying again",
                text::size(self.length())
            ));
            std::thread::sleep(Duration::from_millis(250) * tries * tries);
        }
        self.progress.detail("taking its checksum");
        let mut hash = Sha256::new();
        pump(File::open(&self.path)?, |bytes| {
            hash.update(bytes);
            Ok(())
        })?;
        let found = hex::encode(hash.finalize());
        if let Some(expected) = self.sha256.filter(|expected| *expected != found) {
            fs::remove_file(&self.path)?;
            bail!("{} has the checksum {found}, and not {expected}. It was deleted", self.url);
        }
        Ok(found)
    }

    fn length(&self) -> u64 {
        self.path.metadata().map_or(0, |file| file.len())
    }

    fn transfer(&mut self) -> anyhow::Result<()> {
        // It names the version that the bytes so far are of. With another, the server sends all.
        let version_file = self.path.with_added_extension("version");
        let version = fs::read_to_string(&version_file).ok().filter(|version| !version.is_empty());
        // At least one byte is asked for, so that a whole file is checked too.
        let start = self.length().saturating_sub(1);
        let mut response = self.ask(version.as_deref().map(|version| (start, version)))?;
        let resumed = header(&response, "content-range")
            .is_some_and(|range| range.starts_with(&format!("bytes {start}-")));
        let mut done = match response.status().as_u16() {
            200 => 0,
            206 if resumed => start,
            status @ 500.. => {
                return Err(io::Error::other(format!("the server answered {status}")).into());
            }
            status => bail!("the server answered {status}"),
        };
        let coming: u64 =
            header(&response, "content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
        (self.has_room)(coming)?;

        let mut file = OpenOptions::new().create(true).append(true).open(&self.path)?;
        file.set_len(done)?;
        let strong = header(&response, "etag").filter(|tag| !tag.starts_with("W/"));
        fs::write(version_file, strong.or(header(&response, "last-modified")).unwrap_or_default())?;
        let (total, mut shown) = (text::size(done + coming), Instant::now());
        Ok(pump(response.body_mut().as_reader(), |bytes| {
            done += bytes.len() as u64;
            if shown.elapsed() > Duration::from_millis(200) {
                shown = Instant::now();
                self.progress.detail(format!("{} of {total}", text::size(done)));
            }
            file.write_all(bytes)
        })?)
    }

    fn ask(&mut self, resume: Option<(u64, &str)>) -> anyhow::Result<Response<Body>> {
        let mut address = self.url.clone();
        for _ in 0..MOST_REDIRECTS {
            let url: Url = address.parse().map_err(anyhow::Error::msg)?;
            ensure!(
                address.starts_with("https:") || !self.url.starts_with("https:"),
                "it was redirected to plain HTTP"
            );
            let mut request = agent_for(&url, Some(REQUEST_LIMIT)).get(&address);
            if let Some((start, version)) = resume {
                request =
                    request.header("range", format!("bytes={start}-")).header("if-range", version);
            }
            let response = request.call()?;
            // Hugging Face gives a large file's SHA-256 here.
            let published = header(&response, "x-linked-etag")
                .map(|tag| tag.trim_matches('"'))
                .filter(|tag| tag.len() == 64);
            self.sha256 = self.sha256.take().or(published.map(str::to_owned));
            if !response.status().is_redirection() {
                return Ok(response);
            }
            let next = header(&response, "location").context("a redirect names no address")?;
            address = if next.starts_with('/') {
                format!("{}{next}", url.origin())
            } else {
                next.to_owned()
            };
        }
        bail!("it is redirected too often")
    }
}

fn pump(mut from: impl Read, mut to: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 20];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to(&buffer[..count])?,
        }
    }
}
