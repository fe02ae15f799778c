//! Finding runs in the files and folders that a user names.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{
    Error, Outcome, Run,
    junit::{read_junit, start_to_end},
    prow,
    text::plain,
};

const FILE_LIMIT_MEBIBYTES: u64 = 512;

/// Reads JUnit files and folders. The runs are in order of their start if all have one, and else as given.
pub fn read_runs(paths: &[PathBuf]) -> Result<Vec<Run>, Error> {
    let mut runs = Vec::new();
    for path in paths {
        let found = if path.is_dir() { runs_in(path)? } else { vec![(path.clone(), file(path)?)] };
        if found.is_empty() {
            return Err(Error::NoResults(path.clone()));
        }
        runs.extend(found);
    }
    // The runs of one suite share its name, so their paths tell them apart.
    let several = runs.len() > 1;
    let shared = shared_folder(runs.iter().map(|(path, _)| path.as_path()));
    for (path, run) in &mut runs {
        if run.name.is_empty() || (several && !prow::is_job(path)) {
            run.name = plain(&path.strip_prefix(&shared).unwrap_or(path).to_string_lossy());
        }
    }
    if runs.iter().all(|(_, run)| run.started.is_some()) {
        runs.sort_by_key(|(_, run)| run.started);
    }
    Ok(runs.into_iter().map(|(_, run)| run).collect())
}

fn shared_folder<'a>(paths: impl Iterator<Item = &'a Path>) -> PathBuf {
    let shared = |a: PathBuf, b: PathBuf| a.iter().zip(&b).take_while(|(a, b)| a == b).map(|(part, _)| part).collect();
    paths.map(|path| path.parent().unwrap_or(path).to_owned()).reduce(shared).unwrap_or_default()
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    let limit = FILE_LIMIT_MEBIBYTES << 20;
    let file = File::open(path).map_err(Error::reading(path))?;
    let mut bytes = Vec::new();
    // A pipe has no length, so the reading is bounded too.
    if file.metadata().map_err(Error::reading(path))?.len() > limit
        || file.take(limit + 1).read_to_end(&mut bytes).map_err(Error::reading(path))? as u64 > limit
    {
        return Err(Error::TooLarge { path: path.to_owned(), mebibytes: FILE_LIMIT_MEBIBYTES });
    }
    Ok(bytes)
}

fn file(path: &Path) -> Result<Run, Error> {
    read_junit(&read_file(path)?, path)
}

/// A Prow job is one run, and so is a folder with XML files in it. In any other, each folder is looked at alone.
fn runs_in(folder: &Path) -> Result<Vec<(PathBuf, Run)>, Error> {
    if prow::is_job(folder) {
        return Ok(vec![(folder.to_owned(), job(folder)?)]);
    }
    let entries = walk(folder, 1)?;
    if entries.iter().any(|path| is_xml(path)) && !entries.iter().any(|path| prow::is_job(path)) {
        let mut parts = Vec::new();
        for path in walk(folder, usize::MAX)?.iter().filter(|path| is_xml(path)) {
            match file(path) {
                Err(Error::NotJunit { .. }) if !is_named_junit(path) => {}
                part => parts.push(part?),
            }
        }
        return Ok(if parts.is_empty() { Vec::new() } else { vec![(folder.to_owned(), merge(parts))] });
    }
    let mut runs = Vec::new();
    for inner in entries.iter().filter(|path| path.is_dir() && !path.is_symlink()) {
        runs.extend(runs_in(inner)?);
    }
    Ok(runs)
}

fn job(folder: &Path) -> Result<Run, Error> {
    let artifacts = folder.join(prow::ARTIFACTS);
    let files = walk(if artifacts.is_dir() { &artifacts } else { folder }, usize::MAX)?;
    let parts = files.iter().filter(|path| is_xml(path) && is_named_junit(path)).map(|path| file(path));
    let mut run = merge(parts.collect::<Result<_, _>>()?);
    prow::describe(folder, &mut run)?;
    let folder = fs::canonicalize(folder).map_err(Error::reading(folder))?;
    let last = |path: &Path| plain(&path.file_name().unwrap_or_default().to_string_lossy());
    run.name = match (last(&folder), folder.parent()) {
        (build, Some(job)) if build.bytes().all(|byte| byte.is_ascii_digit()) => format!("{} #{build}", last(job)),
        (name, _) => name,
    };
    Ok(run)
}

/// Shorter names come first, which puts build 9 before build 10.
fn walk(folder: &Path, depth: usize) -> Result<Vec<PathBuf>, Error> {
    let entries = WalkDir::new(folder).min_depth(1).max_depth(depth);
    let entries = entries.sort_by_key(|entry| (entry.file_name().len(), entry.file_name().to_owned())).into_iter();
    let visible = entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    visible.map(|entry| Ok(entry.map_err(|error| Error::reading(folder)(error.into()))?.into_path())).collect()
}

fn is_xml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml")) && path.is_file()
}

fn is_named_junit(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"junit"))
}

/// One run from its files.
fn merge(parts: Vec<Run>) -> Run {
    let (wall_time, started) = (start_to_end(&parts), parts.iter().filter_map(|part| part.started).min());
    let mut parts = parts.into_iter();
    let mut run = Run { wall_time, started, ..parts.next().unwrap_or_default() };
    if parts.as_slice().is_empty() {
        return run;
    }
    for part in parts {
        if part.name != run.name {
            run.name.clear();
        }
        run.seed = run.seed.or(part.seed);
        run.revision = run.revision.or(part.revision);
        run.bad_end = run.bad_end.or(part.bad_end);
        run.tests.extend(part.tests);
    }
    // Each shard lists the others' tests as skipped.
    let is_skipped = |outcome: &Outcome| matches!(outcome, Outcome::Skipped(_));
    let ran = run.tests.iter().filter(|test| !is_skipped(&test.outcome));
    let mut listed: BTreeSet<_> = ran.map(|test| (test.suite.clone(), test.name.clone())).collect();
    run.tests.retain(|test| !is_skipped(&test.outcome) || listed.insert((test.suite.clone(), test.name.clone())));
    run
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tempfile::TempDir;

    use super::*;

    const PASS: &str =
        "<testsuite name='s' time='2'><testcase name='a'/><testcase name='b'><skipped/></testcase></testsuite>";
    const FAIL: &str = "<testsuite name='s' time='3'><testcase name='a'><failure/></testcase></testsuite>";
    const SHARD: &str =
        "<testsuite name='s' time='4'><testcase name='a'><skipped/></testcase><testcase name='b'/></testsuite>";

    fn read(files: &[(&str, &str)], paths: &[&str]) -> Result<Vec<Run>, Error> {
        let folder = TempDir::new().unwrap();
        for (name, content) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        read_runs(&paths.iter().map(|path| folder.path().join(path)).collect::<Vec<_>>())
    }

    fn outline(runs: &[Run]) -> Vec<String> {
        runs.iter().map(|run| format!("{}: {}", run.name, run.counts())).collect()
    }

    #[test]
    fn each_file_is_a_run_named_by_its_path() {
        let runs = read(&[("my run/j.xml", FAIL), ("b/j.xml", PASS)], &["my run/j.xml", "b/j.xml"]).unwrap();
        assert_eq!(outline(&runs), ["my run/j.xml: 1 failed, 0 passed", "b/j.xml: 0 failed, 1 passed, 1 skipped"]);
    }

    #[test]
    fn the_files_of_a_folder_are_one_run_without_each_other_s_skips() {
        let runs = read(&[("r/1.xml", PASS), ("r/more/2.xml", SHARD), ("r/pom.xml", "<project/>")], &["r"]).unwrap();
        assert_eq!(outline(&runs), ["s: 0 failed, 2 passed"]);
        assert_eq!(runs[0].wall_time, Some(Duration::from_secs(6)));
    }

    #[test]
    fn a_pass_of_the_same_name_hides_no_failure() {
        let runs = read(&[("r/1.xml", FAIL), ("r/2.xml", PASS)], &["r"]).unwrap();
        assert!(!runs[0].passed());
    }

    #[test]
    fn a_folder_of_prow_jobs_is_read_in_order_of_their_start() {
        let files = [
            ("ci/9/started.json", r#"{"timestamp": 2000, "repo-commit": "abc", "node": "builder"}"#),
            ("ci/9/finished.json", "\u{feff}{\"timestamp\": 2090, \"passed\": true, \"revision\": \"main\"}"),
            ("ci/9/artifacts/junit_01.xml", FAIL),
            ("ci/9/artifacts/retry/junit_01.xml", PASS),
            ("ci/9/artifacts/coverage.xml", "<broken"),
            ("ci/10/started.json", r#"{"timestamp": 1000}"#),
            ("ci/10/finished.json", r#"{"result": "ABORTED", "metadata": {"job-version": "v2", "links": {}}}"#),
            ("ci/11/started.json", r#"{"timestamp": 3000}"#),
        ];
        let runs = read(&files, &["ci"]).unwrap();
        assert_eq!(
            outline(&runs)[..2],
            ["ci #10: 0 failed, 0 passed", "ci #9: 0 failed, 1 passed, 1 flaky, 1 skipped"]
        );
        let ends: Vec<_> = runs.iter().map(|run| (run.bad_end.as_deref(), run.revision.as_deref())).collect();
        assert_eq!(ends, [(Some("ABORTED"), Some("v2")), (None, Some("abc")), (Some("UNFINISHED"), None)]);
        assert_eq!(runs[1].wall_time, Some(Duration::from_secs(90)));
        assert_eq!(runs[1].properties, [("node".to_owned(), "builder".to_owned())]);
    }

    #[test]
    fn what_holds_no_results_is_refused() {
        let files = [("a/pom.xml", "<project/>"), ("b/junit.xml", "<html/>"), ("c/started.json", "{")];
        assert!(matches!(read(&files, &["a"]), Err(Error::NoResults(_))));
        assert!(matches!(read(&files, &["a/pom.xml"]), Err(Error::NotJunit { .. })));
        assert!(matches!(read(&files, &["b"]), Err(Error::NotJunit { .. })));
        assert!(matches!(read(&files, &["c"]), Err(Error::Prow { .. })));
        assert!(matches!(read(&files, &["d"]), Err(Error::Read { .. })));
    }

    #[test]
    fn a_huge_file_is_refused_unread() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 40).unwrap();
        assert!(matches!(read_file(file.path()), Err(Error::TooLarge { .. })));
    }
}
