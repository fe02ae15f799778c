//! One page of Markdown: its examples as a shell script, and its links.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use crate::cargo;

/// The tests from which a page may quote Rust.
const QUOTED: [&str; 2] = ["crates/coracle/tests/library.rs", "examples/operator/tests/operator.rs"];

pub struct Page {
    path: PathBuf,
    pub text: String,
}

impl Page {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { path: path.into(), text: fs::read_to_string(path).with_context(|| path.display().to_string())? })
    }

    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().display().to_string()
    }

    pub fn script(&self) -> Result<String> {
        let fenced = Regex::new(r"(?ms)^```(\S*) ?([^\n]*)\n(.*?)^```$")?;
        let step = |block: regex::Captures| {
            let (_, [language, note, text]) = block.extract();
            let save = |name: &str| format!("cat > {name} <<'BLOCK'\n{text}BLOCK\n");
            Ok(match (language, note) {
                ("sh", "") => text.to_owned(),
                ("sh", "no-run") => text.replace("\\\n", "").lines().filter_map(parse_only).collect(),
                ("yaml", "") if text.starts_with("scenario:") => save("block.yaml") + "coracle test block.yaml\n",
                ("yaml", "") => {
                    save("block.yaml") + "coracle up --dir block -f block.yaml\ncoracle down --dir block --delete\n"
                }
                ("yaml", name) => save(name),
                ("rust", "") => is_quoted(text).map(|()| String::new())?,
                ("text" | "toml" | "mermaid", "") => String::new(),
                _ => bail!("{}: no test knows what to do with ```{language} {note}\n{text}", self.name()),
            })
        };
        fenced.captures_iter(&self.text).map(step).collect()
    }

    pub fn check_links(&self) -> Result<()> {
        for link in Regex::new(r"\]\(([^):#]*)#?([^):]*)\)")?.captures_iter(&self.text) {
            let (whole, [file, anchor]) = link.extract();
            let target = if file.is_empty() { self.path.clone() } else { self.path.with_file_name(file) };
            let is_there =
                target.exists() && (anchor.is_empty() || Self::read(&target)?.anchors().any(|it| it == anchor));
            ensure!(is_there, "{}: {whole} leads nowhere", self.name());
        }
        Ok(())
    }

    fn anchors(&self) -> impl Iterator<Item = String> {
        let headings =
            self.text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
        headings
            .map(|it| it.to_lowercase().replace(' ', "-").replace(|it: char| !it.is_alphanumeric() && it != '-', ""))
    }
}

/// The `coracle` command in a line of shell, made to stop once its arguments are understood.
pub fn parse_only(line: &str) -> Option<String> {
    let start = line.match_indices("coracle ").find(|(at, _)| *at == 0 || line[..*at].ends_with([' ', '(']))?.0;
    let ends = if line[..start].ends_with('(') { &[')'][..] } else { &['|', '>', '#', ';', '&'] };
    let command = line[start..].split(ends).next()?;
    Some(format!("command {} --help > /dev/null\n", command.trim()))
}

fn is_quoted(code: &str) -> Result<()> {
    let flat = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let has_it =
        |file: &&str| fs::read_to_string(cargo::workspace().join(file)).is_ok_and(|it| flat(&it).contains(&flat(code)));
    ensure!(QUOTED.iter().any(has_it), "none of {QUOTED:?} has this:\n{code}");
    Ok(())
}
