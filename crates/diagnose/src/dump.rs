//! Takes a snapshot from files: what `kubectl get` or `kubectl cluster-info dump` printed, or a verbose log.

mod assemble;
mod kinds;
mod listing;
mod log;
pub(crate) mod omissions;
mod scan;
mod singles;
#[cfg(test)]
mod tests;
mod yaml;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use listing::{Contents, Extent};
use walkdir::WalkDir;

use crate::Snapshot;
use crate::intake::{Fault, Input};

const STANDARD_INPUT: &str = "-";
const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];
/// What is read of a folder. The rest, such as containers' logs, is passed over.
const EXTENSIONS: [&str; 3] = [".json", ".yaml", ".yml"];

#[derive(Debug, thiserror::Error)]
pub enum DumpError {
    #[error("cannot read {file}")]
    Unreadable { file: String, source: io::Error },
    #[error("{file}, {fault}")]
    Broken { file: String, fault: Fault },
    #[error("{file} has no Kubernetes objects: {advice}")]
    Empty { file: String, advice: &'static str },
}

/// Each path is a file, a folder, or `-` for standard input. Of two copies of an object, the later wins.
pub fn read_dumps(paths: &[PathBuf]) -> Result<Snapshot, DumpError> {
    let mut all = Contents::default();
    for path in paths {
        let contents = if path.is_dir() && path != STANDARD_INPUT { read_folder(path)? } else { read_file(path)? };
        // One empty list among several files is no mistake.
        if contents.is_empty() && (contents.listings.is_empty() || paths.len() == 1) {
            let advice =
                contents.advice.unwrap_or("save some with `kubectl get nodes,all,pdb,pvc,pv,events -A -o json`");
            return Err(DumpError::Empty { file: title(path), advice });
        }
        all.append(contents);
    }
    Ok(assemble::snapshot(all, paths.first().map(|path| title(path)).unwrap_or_default()))
}

fn title(path: &Path) -> String {
    if path == STANDARD_INPUT { "standard input".to_owned() } else { path.display().to_string() }
}

fn read_folder(folder: &Path) -> Result<Contents, DumpError> {
    let mut all = Contents::default();
    let entries = WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let entry = entry.map_err(|error| DumpError::Unreadable { file: title(folder), source: error.into() })?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if !entry.file_type().is_file() || !EXTENSIONS.iter().any(|it| name.trim_end_matches(".gz").ends_with(it)) {
            continue;
        }
        let mut contents = read_file(entry.path())?;
        for listing in &mut contents.listings {
            if let Extent::OneKind { namespace } = &mut listing.extent {
                *namespace = dumped_namespace(entry.path()).map(Into::into).or(namespace.take());
            }
        }
        all.append(contents);
    }
    Ok(all)
}

/// `cluster-info dump` writes the nodes, and beside them a folder for each namespace.
fn dumped_namespace(file: &Path) -> Option<&str> {
    let folder = file.parent()?;
    let has_nodes = |extension| folder.with_file_name(format!("nodes{extension}")).is_file();
    folder.file_name()?.to_str().filter(|_| EXTENSIONS.iter().any(has_nodes))
}

fn read_file(path: &Path) -> Result<Contents, DumpError> {
    let text = open(path).map_err(|source| DumpError::Unreadable { file: title(path), source })?;
    scan::contents(Input::new(text)).map_err(|fault| DumpError::Broken { file: title(path), fault })
}

fn open(path: &Path) -> io::Result<impl BufRead> {
    let file: Box<dyn Read> = if path == STANDARD_INPUT { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut file = BufReader::new(file);
    let bytes: Box<dyn Read> =
        if file.fill_buf()?.starts_with(&GZIP_MARK) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::with_capacity(64 << 10, text))
}
