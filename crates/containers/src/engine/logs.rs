//! A container's output on disk, in the CRI's format: `TIME STREAM F|P TEXT` on each line.
//!
//! The files are numbered upwards and never renamed, so a reader cannot lose its place in a rotation.

mod reader;
mod writer;

use std::path::{Path, PathBuf};

pub use reader::LogReader;
pub use writer::LogWriter;

fn file_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number}.log"))
}

#[cfg(test)]
mod tests {
    use coracle_api::nodes::LogOptions;
    use jiff::Timestamp;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn drain(reader: &mut LogReader) -> String {
        let chunks = std::iter::from_fn(|| reader.next_chunk().unwrap());
        String::from_utf8(chunks.flatten().collect()).unwrap()
    }

    fn read(folder: &Path, options: LogOptions) -> String {
        drain(&mut LogReader::open(folder, options).unwrap())
    }

    #[test]
    fn options_choose_what_is_shown() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = LogWriter::create(folder.path()).unwrap();
        log.write(0, b"one\r\nt", at(1));
        log.write(1, b"\noops\n", at(2));
        log.write(0, b"wo\nend", at(3));
        log.finish(at(4));
        let stored = std::fs::read_to_string(file_path(folder.path(), 0)).unwrap();
        assert!(stored.starts_with("1970-01-01T00:00:01.000000000Z stdout F one\n"), "{stored}");

        let (read, all) = (|options| read(folder.path(), options), LogOptions::default);
        assert_eq!(read(all()), "one\n\noops\ntwo\nend");
        assert_eq!(read(LogOptions { tail_lines: Some(2), ..all() }), "two\nend");
        assert_eq!(read(LogOptions { tail_lines: Some(0), ..all() }), "");
        assert_eq!(read(LogOptions { tail_lines: Some(usize::MAX), limit_bytes: Some(6), ..all() }), "one\n\no");
        assert_eq!(
            read(LogOptions { since: Some(at(3)), timestamps: true, ..all() }),
            "1970-01-01T00:00:03.000000000Z two\n1970-01-01T00:00:04.000000000Z end"
        );
    }

    #[test]
    fn a_long_line_comes_back_whole_with_one_time() {
        let folder = tempfile::tempdir().unwrap();
        let line = "x".repeat(200_000) + "\n";
        let mut log = LogWriter::create(folder.path()).unwrap();
        line.as_bytes().chunks(7000).for_each(|piece| log.write(0, piece, at(0)));
        let shown = read(folder.path(), LogOptions { timestamps: true, ..Default::default() });
        assert_eq!(shown, format!("1970-01-01T00:00:00.000000000Z {line}"));
    }

    #[test]
    fn rotation_keeps_five_files_and_loses_no_follower() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = LogWriter::create(folder.path()).unwrap().rotating_at(80);
        let mut follower = LogReader::open(folder.path(), LogOptions { follow: true, ..Default::default() }).unwrap();
        let mut snapshot = LogReader::open(folder.path(), LogOptions::default()).unwrap();
        for number in 10..31 {
            log.write(0, format!("{number}\n").as_bytes(), at(0));
            assert_eq!(drain(&mut follower), format!("{number}\n"));
        }
        assert_eq!(drain(&mut snapshot), "");
        assert_eq!(folder.path().read_dir().unwrap().count(), 5);
        assert_eq!(read(folder.path(), LogOptions::default()).lines().next(), Some("22"));
        assert_eq!(read(folder.path(), LogOptions { tail_lines: Some(4), ..Default::default() }), "27\n28\n29\n30\n");
    }
}
