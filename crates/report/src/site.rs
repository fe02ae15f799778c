//! Putting a page and its long logs into a folder, without harm to what else is there.

use std::{
    fs::{self, File},
    io::{ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use crate::{
    Error, Run,
    page::{self, GENERATOR, LOG_FOLDER},
    text::patterns,
};

patterns! {
    OWN_LOG = r"\Afailure-[0-9]+-[0-9]+\.txt\z";
}

/// Writes `folder/index.html`, and returns that path. `runs` go from oldest to newest.
///
/// An earlier report there is replaced. Any other `index.html` is refused.
pub fn write_page(runs: &[Run], folder: &Path) -> Result<PathBuf, Error> {
    let (index, logs) = (folder.join("index.html"), folder.join(LOG_FOLDER));
    if index.is_symlink() || !is_replaceable(&index)? {
        return Err(Error::Foreign(index));
    }
    if logs.is_symlink() || logs.is_file() {
        return Err(Error::Foreign(logs));
    }
    let page = page::render(runs);
    fs::create_dir_all(if page.logs.is_empty() { folder } else { &logs }).map_err(Error::writing(folder))?;
    remove_own_logs(&logs).map_err(Error::writing(&logs))?;
    for (name, text) in &page.logs {
        let path = logs.join(name);
        File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(Error::writing(&path))?;
    }
    fs::write(&index, page.html).map_err(Error::writing(&index))?;
    Ok(index)
}

fn is_replaceable(index: &Path) -> Result<bool, Error> {
    let mut head = Vec::new();
    match File::open(index).and_then(|file| file.take(256).read_to_end(&mut head)) {
        Ok(length) => Ok(length == 0 || String::from_utf8_lossy(&head).contains(&format!("content=\"{GENERATOR}\""))),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(true),
        Err(error) => Err(Error::reading(index)(error)),
    }
}

fn remove_own_logs(logs: &Path) -> std::io::Result<()> {
    if logs.is_dir() {
        for entry in fs::read_dir(logs)? {
            let entry = entry?;
            if OWN_LOG.is_match(&entry.file_name().to_string_lossy()) {
                fs::remove_file(entry.path())?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::{Failure, Outcome, Test};

    #[test]
    fn a_long_log_is_cut_on_the_page_and_kept_whole_until_the_next_report() {
        let folder = TempDir::new().unwrap();
        let output: String = (0..40_000).map(|line| format!("this is line {line}.\n")).collect();
        let outcome = Outcome::Failed(Box::new(Failure { output: output.clone(), ..Failure::default() }));
        let run = Run { tests: vec![Test { outcome, ..Test::default() }], ..Run::default() };

        let html = fs::read_to_string(write_page(&[run], folder.path()).unwrap()).unwrap();
        assert_eq!(["line 0.", "line 20000.", "line 39999."].map(|line| html.contains(line)), [true, false, true]);
        assert!(html.contains("href=\"coracle-logs/failure-1-1.txt\""));
        let (log, notes) =
            (folder.path().join("coracle-logs/failure-1-1.txt"), folder.path().join("coracle-logs/notes"));
        assert!(fs::read_to_string(&log).unwrap().ends_with(&output));

        fs::write(&notes, "mine").unwrap();
        write_page(&[Run::default()], folder.path()).unwrap();
        assert_eq!((log.exists(), notes.exists()), (false, true));
    }

    #[test]
    fn another_index_is_left_alone() {
        let folder = TempDir::new().unwrap();
        let index = folder.path().join("index.html");
        fs::write(&index, "my site").unwrap();
        assert!(matches!(write_page(&[Run::default()], folder.path()), Err(Error::Foreign(_))));
        assert_eq!(fs::read_to_string(index).unwrap(), "my site");
    }
}
