//! A cursor in a stream of text. It holds a block of whole lines, so no token is ever split.

use std::fmt;
use std::io::{self, BufRead, Read};

const BLOCK_BYTES: u64 = 256 << 10;
/// A log has a whole list on one line.
const MAX_LINE_BYTES: u64 = 1 << 30;

/// Both count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn fault(self, problem: impl fmt::Display) -> Fault {
        Fault { place: self, problem: problem.to_string() }
    }

    /// Where this is in a file, if it is counted in a part that begins at `start`.
    pub fn within(self, start: Self) -> Self {
        let column = if self.line <= 1 { start.column + self.column.saturating_sub(1) } else { self.column };
        Self { line: start.line + self.line.saturating_sub(1), column }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// It never quotes the text, which may be a Secret's.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Fault {
    pub place: Place,
    pub problem: String,
}

pub struct Input<'a> {
    reader: Box<dyn BufRead + 'a>,
    block: Vec<u8>,
    at: usize,
    line: usize,
    line_start: usize,
}

impl<'a> Input<'a> {
    pub fn new(reader: impl BufRead + 'a) -> Self {
        Self { reader: Box::new(reader), block: Vec::new(), at: 0, line: 1, line_start: 0 }
    }

    /// Columns count bytes.
    pub fn place(&self) -> Place {
        Place { line: self.line, column: self.at - self.line_start + 1 }
    }

    /// The text ahead, to the end of this line at least, once [`Self::has_more`] has been asked.
    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.block[self.at..]
    }

    /// Within this line.
    #[inline]
    pub fn advance(&mut self, bytes: usize) {
        self.at += bytes;
    }

    #[inline]
    pub fn has_more(&mut self) -> Result<bool, Fault> {
        Ok(self.at < self.block.len() || self.refill().map_err(|error| self.place().fault(error))?)
    }

    #[cold]
    fn refill(&mut self) -> io::Result<bool> {
        if self.reader.fill_buf()?.is_empty() {
            return Ok(false);
        }
        self.block.clear();
        (self.at, self.line_start) = (0, 0);
        self.reader.by_ref().take(BLOCK_BYTES).read_to_end(&mut self.block)?;
        if self.reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.block)? as u64 == MAX_LINE_BYTES {
            return Err(io::Error::other("a line is longer than 1 GiB"));
        }
        // A carriage return on its own ends a line too.
        let returns = memchr::memchr_iter(b'\r', &self.block);
        for at in Vec::from_iter(returns.filter(|at| self.block.get(at + 1) != Some(&b'\n'))) {
            self.block[at] = b'\n';
        }
        Ok(true)
    }

    /// What is left of this line, without its ending.
    pub fn line(&mut self) -> Result<Option<&[u8]>, Fault> {
        Ok(self.has_more()?.then(|| {
            let line = &self.rest()[..self.line_length()];
            line.strip_suffix(b"\r").unwrap_or(line)
        }))
    }

    pub fn skip_line(&mut self) {
        self.at += self.line_length();
        if self.at < self.block.len() {
            self.pass_newline();
        }
    }

    /// Skips white space, and shows the byte after it.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            match self.block.get(self.at).copied() {
                Some(b'\n') => {
                    self.pass_newline();
                    // Indentation is half of what kubectl prints.
                    while self.rest().starts_with(b"    ") {
                        self.at += 4;
                    }
                }
                Some(b' ' | b'\t' | b'\r') => self.at += 1,
                Some(byte) => return Ok(Some(byte)),
                None if self.has_more()? => {}
                None => return Ok(None),
            }
        }
    }

    fn line_length(&self) -> usize {
        memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len())
    }

    #[inline]
    fn pass_newline(&mut self) {
        self.at += 1;
        self.line += 1;
        self.line_start = self.at;
    }
}
