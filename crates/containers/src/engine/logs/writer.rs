//! Cuts output into timed lines, and rotates the files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::file_path;

const STREAMS: [&str; 2] = ["stdout", "stderr"];
/// A longer line is stored in parts.
const LONGEST_LINE: usize = 16 << 10;
const FILE_SIZE: usize = 10 << 20;
const FILES_KEPT: u64 = 5;

pub struct LogWriter {
    folder: PathBuf,
    file: File,
    number: u64,
    size: usize,
    full_size: usize,
    /// For each stream, the line that has not ended yet.
    unfinished: [Vec<u8>; 2],
}

impl LogWriter {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let file = File::create(file_path(folder, 0))?;
        Ok(Self { folder: folder.into(), file, number: 0, size: 0, full_size: FILE_SIZE, unfinished: [vec![], vec![]] })
    }

    #[cfg(test)]
    pub fn rotating_at(self, full_size: usize) -> Self {
        Self { full_size, ..self }
    }

    /// Stream 0 is standard output, and 1 is standard error.
    pub fn write(&mut self, stream: usize, output: &[u8], now: Timestamp) {
        let (mut records, time) = (Vec::new(), format!("{now:.9}"));
        let line = &mut self.unfinished[stream];
        for piece in output.split_inclusive(|&byte| byte == b'\n') {
            let ended = piece.strip_suffix(b"\n");
            line.extend(ended.unwrap_or(piece));
            if ended.is_some() {
                line.pop_if(|last| *last == b'\r');
            }
            while line.len() > LONGEST_LINE {
                record(&mut records, &time, stream, " P ", line.drain(..LONGEST_LINE).as_slice());
            }
            if ended.is_some() {
                record(&mut records, &time, stream, " F ", line.drain(..).as_slice());
            }
        }
        self.append(&records);
    }

    /// Stores the lines that will never end.
    pub fn finish(&mut self, now: Timestamp) {
        let mut records = Vec::new();
        for (stream, line) in self.unfinished.iter_mut().enumerate().filter(|(_, line)| !line.is_empty()) {
            record(&mut records, &format!("{now:.9}"), stream, " P ", line.drain(..).as_slice());
        }
        self.append(&records);
    }

    /// A full disk costs lines, and does not stop the container.
    fn append(&mut self, records: &[u8]) {
        if self.size >= self.full_size && !records.is_empty() {
            let _ = self.rotate();
        }
        let _ = self.file.write_all(records);
        self.size += records.len();
    }

    fn rotate(&mut self) -> io::Result<()> {
        self.file = File::create(file_path(&self.folder, self.number + 1))?;
        (self.number, self.size) = (self.number + 1, 0);
        self.number.checked_sub(FILES_KEPT).map_or(Ok(()), |old| fs::remove_file(file_path(&self.folder, old)))
    }
}

fn record(records: &mut Vec<u8>, time: &str, stream: usize, tag: &str, text: &[u8]) {
    for part in [time.as_bytes(), b" ", STREAMS[stream].as_bytes(), tag.as_bytes(), text, b"\n"] {
        records.extend_from_slice(part);
    }
}
