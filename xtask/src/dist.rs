//! `cargo xtask dist`: the release archive.

mod notices;

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use ring::digest::{SHA256, digest};
use tar::{Builder, Header, HeaderMode};
use walkdir::WalkDir;

use crate::cargo;

const FROM_CHECKOUT: [&str; 5] = ["LICENSE", "README.md", "docs", "examples", "scenarios"];
const COMPLETIONS: [(&str, &str); 3] = [("bash", "coracle.bash"), ("fish", "coracle.fish"), ("zsh", "_coracle")];

#[derive(clap::Args)]
pub struct Args {
    /// Pack this coracle, instead of building a release
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Where the archive and its checksum go [default: target/dist]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let binary = args.binary.map_or_else(|| cargo::program("coracle", "release"), Ok)?;
    let out = args.out.unwrap_or_else(|| cargo::workspace().join("target/dist"));
    println!("{}", pack(&binary, &out, Compression::best())?.display());
    Ok(())
}

/// The same program and checkout give the same bytes.
pub fn pack(binary: &Path, out: &Path, compression: Compression) -> Result<PathBuf> {
    let name = format!("coracle-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let (root, file_name) = (Path::new(&name), format!("{name}.tar.gz"));
    let path = out.join(&file_name);
    fs::create_dir_all(out).with_context(|| format!("making {}", out.display()))?;
    let mut archive = Builder::new(GzEncoder::new(File::create(&path)?, compression));
    archive.mode(HeaderMode::Deterministic);

    archive.append_path_with_name(binary, root.join("coracle")).context("packing the program")?;
    for top in FROM_CHECKOUT {
        let entries = WalkDir::new(cargo::workspace().join(top)).sort_by_file_name();
        for entry in entries {
            let source = entry?.into_path();
            archive.append_path_with_name(&source, root.join(source.strip_prefix(cargo::workspace())?))?;
        }
    }
    let mut add = |name: &Path, contents: &[u8]| {
        let mut header = Header::new_gnu();
        header.set_metadata_in_mode(&fs::metadata(cargo::workspace().join("LICENSE"))?, HeaderMode::Deterministic);
        header.set_size(contents.len() as u64);
        archive.append_data(&mut header, root.join(name), contents)
    };
    add(Path::new("THIRD-PARTY-LICENSES"), notices::of_dependencies()?.as_bytes())?;
    for (shell, file) in COMPLETIONS {
        let script = Command::new(std::path::absolute(binary)?).args(["completions", shell]).output()?;
        ensure!(script.status.success(), "coracle has no completions for {shell}");
        add(&Path::new("completions").join(file), &script.stdout)?;
    }
    archive.into_inner()?.finish()?;

    let sum = String::from_iter(digest(&SHA256, &fs::read(&path)?).as_ref().iter().map(|byte| format!("{byte:02x}")));
    fs::write(path.with_added_extension("sha256"), format!("{sum}  {file_name}\n"))?;
    Ok(path)
}
