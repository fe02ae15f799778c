//! Reads a tar stream, entry by entry.
//!
//! The `tar` crate's reader holds a long name of any size in memory, and splits PAX records at line feeds, which a
//! binary attribute such as `security.capability` may contain. So that crate only decodes the headers here.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, Read, Take};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tar::{EntryType, Header};

use super::invalid;

const BLOCK: u64 = 512;
/// Of all that extends one header.
const MAX_EXTENSION_BYTES: u64 = 1 << 20;

type Records = BTreeMap<Vec<u8>, Vec<u8>>;

pub struct Entry {
    pub header: Header,
    pub path: PathBuf,
    /// What a link leads to.
    pub target: PathBuf,
    records: Records,
}

impl Entry {
    pub fn owner(&self) -> io::Result<(u32, u32)> {
        let old = self.header.as_old();
        // Some writers leave these fields blank.
        let id = |key, field: &[u8], decode: fn(&Header) -> io::Result<u64>| {
            let stated = || if field.iter().all(|&byte| byte == 0) { Ok(0) } else { decode(&self.header) };
            let id = number(&self.records, key).unwrap_or_else(stated)?;
            u32::try_from(id).map_err(|_| invalid(format!("its {key} is too large")))
        };
        Ok((id("uid", &old.uid, Header::uid)?, id("gid", &old.gid, Header::gid)?))
    }

    pub fn attributes(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.records.iter().filter_map(|(key, value)| Some((key.strip_prefix(b"SCHILY.xattr.")?, &value[..])))
    }
}

/// Reading from it gives the content of the last entry.
pub struct TarReader<R> {
    content: Take<R>,
    padding: u64,
}

impl<R: Read> TarReader<R> {
    pub fn new(source: R) -> Self {
        Self { content: source.take(0), padding: 0 }
    }

    pub fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        let (mut records, mut allowance) = (Records::new(), MAX_EXTENSION_BYTES);
        while let Some(header) = self.next_header()? {
            let kind = header.entry_type();
            let key: &[u8] = match kind {
                EntryType::GNULongName => b"path",
                EntryType::GNULongLink => b"linkpath",
                EntryType::XHeader | EntryType::XGlobalHeader => b"",
                _ => return self.begin_entry(header, records).map(Some),
            };
            let size = header.entry_size()?;
            allowance = allowance.checked_sub(size).ok_or_else(|| invalid("a header is larger than 1 MiB"))?;
            self.begin_content(size);
            let mut bytes = Vec::new();
            self.read_to_end(&mut bytes)?;
            match kind {
                EntryType::XHeader => parse_records(&bytes, &mut records).ok_or_else(malformed_record)?,
                EntryType::XGlobalHeader => {}
                _ => drop(records.insert(key.into(), bytes.into_iter().take_while(|&byte| byte != 0).collect())),
            }
        }
        Ok(None)
    }

    fn next_header(&mut self) -> io::Result<Option<Header>> {
        io::copy(self, &mut io::sink())?;
        // Some writers stop right after the last byte of content.
        io::copy(&mut self.content.get_mut().take(std::mem::take(&mut self.padding)), &mut io::sink())?;
        let mut block = Vec::with_capacity(BLOCK as usize);
        self.content.get_mut().take(BLOCK).read_to_end(&mut block)?;
        if block.iter().all(|&byte| byte == 0) {
            return Ok(None);
        }
        let header = (block.len() as u64 == BLOCK).then(|| Header::from_byte_slice(&block).clone());
        let is_sound = |header: &Header| {
            let mut summed = header.clone();
            summed.set_cksum();
            header.cksum().ok() == summed.cksum().ok()
        };
        header.filter(is_sound).map(Some).ok_or_else(|| invalid("it is not a tar file, or it is damaged"))
    }

    fn begin_entry(&mut self, header: Header, records: Records) -> io::Result<Entry> {
        let path = |key: &[u8], stated: &[u8]| OsStr::from_bytes(records.get(key).map_or(stated, Vec::as_slice)).into();
        let target = path(b"linkpath", &header.link_name_bytes().unwrap_or_default());
        let path: PathBuf = path(b"path", &header.path_bytes());
        let kind = header.entry_type();
        if kind.is_gnu_sparse() || records.keys().any(|key| key.starts_with(b"GNU.sparse.")) {
            return Err(invalid(format!("{path:?} is stored as a sparse file, which is not supported")));
        }
        let has_content = kind.is_file() || kind.is_contiguous();
        let size = if has_content { number(&records, "size").unwrap_or_else(|| header.entry_size())? } else { 0 };
        self.begin_content(size);
        Ok(Entry { header, path, target, records })
    }

    fn begin_content(&mut self, size: u64) {
        self.content.set_limit(size);
        self.padding = size.wrapping_neg() % BLOCK;
    }
}

impl<R: Read> Read for TarReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.content.read(buffer)? {
            0 if self.content.limit() > 0 && !buffer.is_empty() => Err(invalid("it ends in the middle of a file")),
            count => Ok(count),
        }
    }
}

/// Each is `LENGTH KEY=VALUE\n`, where the length counts itself.
fn parse_records(mut bytes: &[u8], records: &mut Records) -> Option<()> {
    while !bytes.is_empty() {
        let space = bytes.iter().position(|&byte| byte == b' ')?;
        let (record, rest) = bytes.split_at_checked(str::from_utf8(&bytes[..space]).ok()?.parse().ok()?)?;
        let mut parts = record.get(space + 1..)?.strip_suffix(b"\n")?.splitn(2, |&byte| byte == b'=');
        records.insert(parts.next()?.into(), parts.next()?.into());
        bytes = rest;
    }
    Some(())
}

fn number(records: &Records, key: &str) -> Option<io::Result<u64>> {
    records.get(key.as_bytes()).map(|value| String::from_utf8_lossy(value).parse().map_err(|_| malformed_record()))
}

fn malformed_record() -> io::Error {
    invalid("a PAX header is malformed")
}
