//! What can go wrong in reading results and writing reports.

use std::{
    io,
    path::{Path, PathBuf},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path}")]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {path}")]
    Write { path: PathBuf, source: io::Error },
    #[error("{path} is larger than the limit of {mebibytes} MiB")]
    TooLarge { path: PathBuf, mebibytes: u64 },
    #[error("{path}:{line}:{column}: {problem}")]
    Xml { path: PathBuf, line: usize, column: usize, problem: String },
    #[error("{path}:{line}: not JUnit: expected <testsuites> or <testsuite>, found <{root}>")]
    NotJunit { path: PathBuf, line: usize, root: String },
    #[error("{path} is not as Prow writes it")]
    Prow { path: PathBuf, source: serde_json::Error },
    #[error("{0} holds no JUnit files and no Prow folders")]
    NoResults(PathBuf),
    #[error("{0} is not part of a coracle report, so it stays: choose another folder")]
    Foreign(PathBuf),
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Read { path: path.to_owned(), source }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Write { path: path.to_owned(), source }
    }
}
