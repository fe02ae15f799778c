//! `coracle report`: an HTML page from anyone's JUnit.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use coracle_report::{read_runs, write_page};

pub const EXAMPLES: &str = "Examples:
  coracle report junit.xml --out report
  coracle report monday.xml tuesday.xml --out report    Also what is flaky, and what is newly failing";

#[derive(clap::Args)]
pub struct Args {
    /// JUnit files, folders of them, or Prow's folders. Each file is a run, and so are a folder's files together
    #[arg(required = true, value_name = "JUNIT")]
    paths: Vec<PathBuf>,
    /// The folder that gets index.html
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
}

/// Succeeds once the page is written, whatever the tests' results.
pub fn run(args: &Args) -> Result<ExitCode> {
    let runs = read_runs(&args.paths)?;
    let page = write_page(&runs, &args.out)?;
    let mut out = io::stdout().lock();
    for run in &runs {
        let end = run.bad_end.as_ref().map(|end| format!(" ({end})")).unwrap_or_default();
        writeln!(out, "{}: {}{end}", run.name, run.counts())?;
    }
    writeln!(out, "Wrote {}", page.display())?;
    Ok(ExitCode::SUCCESS)
}
