//! Prints for people: on a terminal, the words that give a verdict have colour, unless `NO_COLOR` is set.

use std::fmt::Display;
use std::io;

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};

const GOOD: Style = AnsiColor::Green.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// How the lines that give a verdict begin.
const VERDICTS: [(&str, Style); 10] = [
    ("ok  ", GOOD),
    ("  Fix (checked):", GOOD),
    ("Nothing is wrong", GOOD),
    ("Your cluster", GOOD),
    ("  Advice (not checked):", DOUBTFUL),
    ("warning:", DOUBTFUL),
    ("error:", BAD),
    ("FAIL ", BAD),
    ("FAILED:", BAD),
    ("Validation Failed", BAD),
];

pub fn print(text: &str) -> io::Result<()> {
    write(io::stdout(), text)
}

pub fn warn(message: impl Display) {
    let _ = write(io::stderr(), &format!("warning: {message:#}\n"));
}

pub fn complain(message: impl Display) {
    let _ = write(io::stderr(), &format!("error: {message:#}\n"));
}

fn write(mut stream: impl RawStream, text: &str) -> io::Result<()> {
    match AutoStream::choice(&stream) {
        ColorChoice::Never => stream.write_all(text.as_bytes()),
        _ => stream.write_all(String::from_iter(text.split_inclusive('\n').map(coloured)).as_bytes()),
    }
}

fn coloured(line: &str) -> String {
    let paint = |(words, style): &(&str, Style)| Some(format!("{style}{words}{style:#}{}", line.strip_prefix(words)?));
    VERDICTS.iter().find_map(paint).unwrap_or_else(|| line.to_owned())
}
