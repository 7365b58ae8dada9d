//! A job's log file, written from its shim's frames.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
};

use cap_std::fs::OpenOptions;

use crate::sandbox::Folder;

pub(super) struct Writer {
    folder: Folder,
    file: Option<File>,
    /// Each line's number, and where it ends in the file.
    written: Vec<(u64, u64)>,
}

impl Writer {
    /// Frames are always read from the first, so the log is written from its start too.
    pub fn new(folder: Folder) -> Self {
        Self { folder, file: None, written: Vec::new() }
    }

    pub fn append(&mut self, lines: &[(u64, String)]) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => {
                let file =
                    self.folder.open()?.open_with(Folder::LOG, OpenOptions::new().write(true))?;
                self.file.insert(file.into_std())
            }
        };
        let end_of = |written: &[(u64, u64)]| written.last().copied().unwrap_or_default();
        let (mut start, mut text) = (end_of(&self.written).1, String::new());
        for (number, line) in lines {
            if *number <= end_of(&self.written).0 {
                // The tail replaces the samples that it overlaps.
                self.written.retain(|(earlier, _)| earlier < number);
                let end = end_of(&self.written).1;
                text.truncate(end.saturating_sub(start) as usize);
                start = start.min(end);
                file.set_len(start)?;
            }
            match number - end_of(&self.written).0 - 1 {
                0 => {}
                missing => text += &format!("[{missing} lines left out]\n"),
            }
            text += line;
            text.push('\n');
            self.written.push((*number, start + text.len() as u64));
        }
        file.write_all_at(text.as_bytes(), start)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.as_ref().map_or(Ok(()), File::sync_all)
    }
}

/// The logs of a task's steps, as one. The shim caps each at a few megabytes.
pub fn read_from(folders: &[Folder], mut offset: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for folder in folders {
        let mut file = folder.open()?.open(Folder::LOG)?;
        offset -= file.seek(SeekFrom::Start(offset.min(file.metadata()?.len())))?;
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// The last whole lines that fit in `bytes`.
pub fn tail(folder: &Folder, bytes: u64) -> String {
    let read = || {
        let start = folder.open()?.metadata(Folder::LOG)?.len().saturating_sub(bytes);
        io::Result::Ok((start, read_from(std::slice::from_ref(folder), start)?))
    };
    let (start, text) = read().unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let text = text.trim_end();
    let whole = text.split_once('\n').filter(|_| start > 0);
    whole.map_or(text, |(_, rest)| rest).to_owned()
}

/// How much of a log goes into a result.
pub const TAIL_BYTES: u64 = 1500;
