//! Shows stored lines as `kubectl logs` asks for them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use coracle_api::nodes::LogOptions;
use jiff::Timestamp;

use super::file_path;

const BLOCK: u64 = 64 << 10;

pub struct LogReader {
    folder: PathBuf,
    options: LogOptions,
    place: Place,
    /// The last file's number and size when reading began. A follower has no end.
    end: Option<(u64, u64)>,
    /// Read, but not a whole record yet.
    unparsed: Vec<u8>,
    in_line: bool,
    bytes_left: usize,
}

struct Place {
    number: u64,
    file: File,
    offset: u64,
}

impl LogReader {
    pub fn open(folder: &Path, options: LogOptions) -> io::Result<Self> {
        let mut files = Vec::from_iter(numbers(folder)?.into_iter().filter_map(|it| Place::open(folder, it).ok()));
        let last = files.last().ok_or(ErrorKind::NotFound)?;
        let end = (last.number, last.file.metadata()?.len());
        let first = options.tail_lines.map_or(Ok(0), |lines| seek_tail(&mut files, lines))?;
        Ok(Self {
            folder: folder.into(),
            place: files.swap_remove(first),
            end: (!options.follow).then_some(end),
            unparsed: Vec::new(),
            in_line: false,
            bytes_left: options.limit_bytes.unwrap_or(usize::MAX),
            options,
        })
    }

    /// Whether `limitBytes` has been reached.
    pub fn is_spent(&self) -> bool {
        self.bytes_left == 0
    }

    /// Nothing when there is no more to show, for now.
    pub fn next_chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        while !self.is_spent() && self.fill()? {
            let whole = self.unparsed.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            let rest = self.unparsed.split_off(whole);
            let mut shown = Vec::new();
            for record in std::mem::replace(&mut self.unparsed, rest).split(|&byte| byte == b'\n') {
                self.show(record, &mut shown);
            }
            shown.truncate(self.bytes_left);
            self.bytes_left -= shown.len();
            if !shown.is_empty() {
                return Ok(Some(shown));
            }
        }
        Ok(None)
    }

    /// Whether there was more to read.
    fn fill(&mut self) -> io::Result<bool> {
        if self.read_block()? {
            return Ok(true);
        }
        let wanted = |number: &u64| *number > self.place.number && self.end.is_none_or(|end| *number <= end.0);
        let mut later = numbers(&self.folder)?.into_iter().filter(wanted);
        let Some(next) = later.find_map(|number| Place::open(&self.folder, number).ok()) else { return Ok(false) };
        // The present file may have grown just before the next was begun.
        if !self.read_block()? {
            self.place = next;
            self.unparsed.clear();
        }
        Ok(true)
    }

    fn read_block(&mut self) -> io::Result<bool> {
        let Place { number, file, offset } = &mut self.place;
        let left = self.end.filter(|end| end.0 == *number).map_or(BLOCK, |end| end.1.saturating_sub(*offset));
        let mut block = vec![0; left.min(BLOCK) as usize];
        let count = file.read_at(&mut block, *offset)?;
        self.unparsed.extend_from_slice(&block[..count]);
        *offset += count as u64;
        Ok(count > 0)
    }

    /// What is not a record, as after a full disk, is passed over.
    fn show(&mut self, record: &[u8], shown: &mut Vec<u8>) {
        let mut fields = record.splitn(4, |&byte| byte == b' ');
        let [Some(time), Some(_stream), Some(tag), Some(text)] = [(); 4].map(|()| fields.next()) else { return };
        let parsed = || str::from_utf8(time).ok()?.parse::<Timestamp>().ok();
        if self.options.since.is_some_and(|since| parsed().is_none_or(|time| time < since)) {
            return;
        }
        if self.options.timestamps && !self.in_line {
            shown.extend_from_slice(time);
            shown.push(b' ');
        }
        shown.extend_from_slice(text);
        self.in_line = tag == b"P";
        if !self.in_line {
            shown.push(b'\n');
        }
    }
}

impl Place {
    fn open(folder: &Path, number: u64) -> io::Result<Self> {
        Ok(Self { number, file: File::open(file_path(folder, number))?, offset: 0 })
    }
}

fn numbers(folder: &Path) -> io::Result<BTreeSet<u64>> {
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".log")?.parse().ok();
    Ok(fs::read_dir(folder)?.flatten().filter_map(number).collect())
}

/// Gives the index of the file in which the last `lines` records begin, and sets its offset.
fn seek_tail(files: &mut [Place], mut lines: usize) -> io::Result<usize> {
    for (index, place) in files.iter_mut().enumerate().rev() {
        let mut end = place.file.metadata()?.len();
        while end > 0 {
            let start = end.saturating_sub(BLOCK);
            let mut block = vec![0; (end - start) as usize];
            place.file.read_exact_at(&mut block, start)?;
            for (position, _) in block.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
                if lines == 0 {
                    place.offset = start + position as u64 + 1;
                    return Ok(index);
                }
                lines -= 1;
            }
            end = start;
        }
    }
    Ok(0)
}
