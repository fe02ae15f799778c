//! `coracle examples`: the manual's examples, for a user who has only the program.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::location::for_shell;
use crate::terminal;

pub const EXAMPLES: &str = "Examples:
  coracle examples demo
  coracle up -f demo/shop.yaml
  coracle test demo/scenarios";

/// Each file's name in the user's folder, and its text.
macro_rules! embedded {
    ($from:literal => $to:literal: $($name:literal),+ $(,)?) => {
        &[$((concat!($to, $name), include_str!(concat!("../../../../", $from, $name)))),+]
    };
}

const FILES: [&[(&str, &str)]; 3] = [
    embedded!("examples/" => "": "github-actions.yaml", "shop.yaml"),
    embedded!("scenarios/" => "": "scenario.schema.json"),
    embedded!("scenarios/examples/" => "scenarios/":
        "autoscaling.yaml", "day-of-load.yaml", "drain.yaml", "node-upgrade.yaml", "partition.yaml", "twin-dump.yaml", "twin.yaml", "volume.yaml",
        "web.yaml", "zone-loss.yaml",
    ),
];

#[derive(clap::Args)]
pub struct Args {
    /// Where to write them. Files that are there already stay as they are
    folder: PathBuf,
}

pub fn run(Args { folder }: &Args) -> Result<ExitCode> {
    for (name, text) in FILES.concat() {
        let path = folder.join(name);
        let failed = || format!("cannot write {}", path.display());
        path.parent().map_or(Ok(()), fs::create_dir_all).with_context(failed)?;
        match fs::File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                if !fs::read(&path).is_ok_and(|own| own == text.as_bytes()) {
                    terminal::warn(format_args!("{} differs from the example, and is left as it is", path.display()));
                }
            }
            file => file.and_then(|mut file| file.write_all(text.as_bytes())).with_context(failed)?,
        }
    }
    let [shop, scenarios] = ["shop.yaml", "scenarios"].map(|name| for_shell(&folder.join(name)));
    let folder = folder.display();
    writeln!(io::stdout(), "The examples are in {folder}. Try:\n  coracle up -f {shop}\n  coracle test {scenarios}")?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_is_written_and_a_changed_one_is_kept() {
        let parent = tempfile::tempdir().unwrap();
        let args = Args { folder: parent.path().join("new") };
        run(&args).unwrap();
        for (from, to) in [("examples", ""), ("scenarios/examples", "scenarios")] {
            let originals = fs::read_dir(format!("{}/../../{from}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            for path in originals.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
                let copy = args.folder.join(to).join(path.file_name().unwrap());
                assert_eq!(fs::read(copy).ok(), fs::read(&path).ok(), "{}", path.display());
            }
        }
        fs::write(args.folder.join("shop.yaml"), "mine").unwrap();
        run(&args).unwrap();
        assert_eq!(fs::read_to_string(args.folder.join("shop.yaml")).unwrap(), "mine");
    }
}
