//! Every write of a run, as a line of JSON each.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use coracle_store::Change;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempPath};

/// Runs go on side by side, so each has a file of its own until all are done.
pub struct Trace(io::Result<BufWriter<NamedTempFile>>);

impl Trace {
    pub fn start(heading: &Value) -> Self {
        let mut trace = Self(NamedTempFile::new().map(BufWriter::new));
        trace.add(|out| writeln!(out, "{heading}"));
        trace
    }

    pub fn step(&mut self, at: Duration, line: u64, text: &str) {
        self.add(|out| writeln!(out, r#"{{"at":{},"line":{line},"step":{}}}"#, at.as_secs_f64(), json!(text)));
    }

    pub fn write(&mut self, at: Duration, change: &Change, is_new: bool) {
        let verb = match change.deleted {
            true => "delete",
            false if is_new => "create",
            false => "update",
        };
        self.add(|out| {
            let (at, revision) = (at.as_secs_f64(), change.object.revision);
            write!(out, r#"{{"at":{at},"revision":{revision},"write":"{verb}","object":"#)?;
            out.write_all(change.object.body())?;
            out.write_all(b"}\n")
        });
    }

    fn add(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        if let Ok(Err(error)) = self.0.as_mut().map(|out| write(out)) {
            self.0 = Err(error);
        }
    }

    pub fn finish(self) -> io::Result<TempPath> {
        Ok(self.0?.into_inner()?.into_temp_path())
    }
}
