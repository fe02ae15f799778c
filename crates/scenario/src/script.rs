//! Finds scenario files, reads them, and checks all that can be checked before anything runs.

mod library;
mod original;
mod review;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use coracle_cluster::{Manifest, Outline, Twin, read_text};
use coracle_model::json::Json;
use coracle_model::yaml;
pub use library::Library;
use serde_json::Value;
use walkdir::WalkDir;

use crate::flaw::{Flaw, Within};
use crate::format::{self, Limits};
use crate::site::{Kind, Site};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_STEPS: usize = 100_000;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// One document of a file, of which only the shape has been checked.
pub struct Draft {
    pub file: PathBuf,
    pub is_alone_in_file: bool,
    written: format::Scenario,
    value: Value,
    outline: Outline,
}

pub struct Script {
    pub file: PathBuf,
    pub is_alone_in_file: bool,
    pub name: String,
    /// That of `cluster`.
    pub line: u64,
    pub nodes: Option<u32>,
    pub twin: Option<Arc<Twin>>,
    pub setting: Vec<(Arc<Kind>, Manifest)>,
    pub timeout: Duration,
    pub limits: Limits,
    /// With each `repeat` written out.
    pub steps: Vec<Arc<Cue>>,
    pub library: Library,
    /// Those whose objects its steps need to see.
    pub kinds: Vec<Arc<Kind>>,
    pub reads_metrics: bool,
}

/// A step as it is written.
pub struct Cue {
    pub value: Value,
    pub outline: Outline,
}

impl Cue {
    pub fn line(&self) -> u64 {
        self.outline.line_of("")
    }
}

/// Lines that each start with `file:line:`.
pub type Complaints = Vec<String>;

fn complaint(file: &Path, outline: &Outline, flaw: &Flaw) -> String {
    let colon = if flaw.path.is_empty() { "" } else { ": " };
    format!("{}:{}: {}{colon}{}", file.display(), outline.line_of(&flaw.path), flaw.path, flaw.message)
}

/// The scenarios of files, and of folders with all that is below them. There a file of manifests is passed over.
pub fn find(paths: &[PathBuf], complaints: &mut Complaints) -> Vec<Draft> {
    let (mut drafts, mut done) = (Vec::new(), std::collections::BTreeSet::new());
    for path in paths {
        let is_visible =
            |it: &walkdir::DirEntry| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".");
        let (before, mut is_repeated) = ((drafts.len(), complaints.len()), false);
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let is_yaml = |file: &Path| {
                file.extension().is_some_and(|it| ["yaml", "yml"].iter().any(|known| it.eq_ignore_ascii_case(known)))
            };
            match entry {
                Err(error) => {
                    let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                    complaints.push(format!("cannot read {}: {cause}", error.path().unwrap_or(path).display()));
                }
                Ok(entry) if entry.file_type().is_dir() || entry.depth() > 0 && !is_yaml(entry.path()) => {}
                Ok(entry) if !done.insert(entry.path().canonicalize().unwrap_or_else(|_| entry.path().into())) => {
                    is_repeated = true;
                }
                Ok(entry) => match read(entry.path()) {
                    Ok(found) => drafts.extend(found),
                    Err(found) => complaints.extend(found),
                },
            }
        }
        if before == (drafts.len(), complaints.len()) && !is_repeated {
            complaints.push(format!("{} holds no scenario", path.display()));
        }
    }
    drafts
}

fn read(file: &Path) -> Result<Vec<Draft>, Complaints> {
    let open = |opened: File| match opened.metadata()?.len() {
        0..=MAX_FILE_BYTES => read_text(opened),
        _ => Err(std::io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20))),
    };
    let text =
        File::open(file).and_then(open).map_err(|error| vec![format!("cannot read {}: {error}", file.display())])?;
    let unreadable = |error: yaml::Error| {
        let line = error.location().map(|location| format!(":{}", location.line())).unwrap_or_default();
        vec![format!("{}{line}: {}", file.display(), error.render_with_formatter(&serde_saphyr::UserMessageFormatter))]
    };
    let values: Vec<Value> =
        serde_saphyr::from_multiple_with_options(&text, yaml::strict_options()).map_err(unreadable)?;
    if values.iter().all(|it| it["kind"].is_string() && it["steps"].is_null() && it["scenario"].is_null()) {
        return Ok(Vec::new());
    }
    let outlines: Vec<Outline> =
        serde_saphyr::from_multiple_with_options(&text, yaml::strict_options()).map_err(unreadable)?;
    let (is_alone_in_file, mut drafts, mut complaints) = (values.len() == 1, Vec::<Draft>::new(), Vec::new());
    for (value, outline) in values.into_iter().zip(outlines) {
        match format::read(&value) {
            Ok(written) if drafts.iter().any(|it| it.name() == written.scenario) => {
                complaints.push(complaint(file, &outline, &Flaw::at("scenario", "another in this file has this name")));
            }
            Ok(written) => drafts.push(Draft { file: file.into(), is_alone_in_file, written, value, outline }),
            Err(mut flaws) => {
                flaws.sort_by_key(|flaw| outline.line_of(&flaw.path));
                complaints.extend(flaws.iter().map(|flaw| complaint(file, &outline, flaw)));
            }
        }
    }
    if complaints.is_empty() { Ok(drafts) } else { Err(complaints) }
}

impl Draft {
    pub fn name(&self) -> &str {
        &self.written.scenario
    }

    /// Reads its manifests, and checks each step against `site`.
    pub fn finish(self, site: &Site) -> Result<Script, Complaints> {
        let Self { file, is_alone_in_file, written, value, outline } = self;
        let cluster = outline.part("cluster");
        let steps = unroll(&written.steps, outline.part("steps")).within("steps");
        let steps = steps.map_err(|flaw| vec![complaint(&file, &outline, &flaw)])?;
        let holders = steps.iter().map(|cue| (&cue.value, &cue.outline));
        let format::Setting { nodes, from, apply } = written.cluster.unwrap_or_default();
        let mut site = site.clone();
        let twin = from.map(|path| original::read(&file, &path, nodes, &mut site)).transpose();
        let (twin, site) = (twin.map_err(|flaw| vec![complaint(&file, cluster, &flaw)])?, &site);
        let library = Library::gather(&file, site, [(&value["cluster"], cluster)].into_iter().chain(holders))?;
        let setting = apply.map(|sources| library.manifests(sources, cluster.part("apply"), true)).transpose();
        let setting = setting.within("apply").and_then(|it| check_size(nodes, it.unwrap_or_default(), site));
        let setting = setting.map_err(|flaw| vec![complaint(&file, cluster, &flaw)])?;
        let mut script = Script {
            file,
            is_alone_in_file,
            name: written.scenario,
            line: cluster.line_of(""),
            nodes,
            twin,
            setting,
            timeout: written.timeout.map_or(DEFAULT_TIMEOUT, |it| it.0),
            limits: written.limits.unwrap_or_default(),
            steps,
            library,
            kinds: Vec::new(),
            reads_metrics: false,
        };
        review::review(&mut script).map(|()| script)
    }
}

type Setting = Vec<(Arc<Kind>, Manifest)>;

fn check_size(nodes: Option<u32>, setting: Setting, site: &Site) -> Result<Setting, Flaw> {
    let has_group = setting.iter().any(|(kind, _)| kind.resource() == coracle_model::Resource::INSTANCE_GROUPS);
    match (nodes, site.live_nodes) {
        (Some(1..), _) if has_group => {
            Err(Flaw::at("nodes", "the cluster applies an InstanceGroup, which gives its size"))
        }
        (Some(wanted), Some(present)) if wanted as usize > present => {
            Err(Flaw::at("nodes", format!("the live cluster has only {present}")))
        }
        _ => Ok(setting),
    }
}

fn unroll(steps: &[Value], outline: &Outline) -> Result<Vec<Arc<Cue>>, Flaw> {
    let mut cues = Vec::new();
    for (index, value) in steps.iter().enumerate() {
        let outline = outline.part(&index.to_string());
        // One with other keys is left for the review to refuse.
        if value["repeat"].is_null() || value.members().any(|(key, _)| key != "repeat" && key != "description") {
            cues.push(Arc::new(Cue { value: value.clone(), outline: outline.clone() }));
            continue;
        }
        let inner = unroll(value["repeat"]["steps"].items(), outline.part("repeat").part("steps"));
        let inner = inner.within("repeat.steps").within(index)?;
        let times = value["repeat"]["times"].as_u64().and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX);
        if inner.len().saturating_mul(times).saturating_add(cues.len()) > MAX_STEPS {
            return Err(Flaw::at(index, format!("this makes more than {MAX_STEPS} steps")));
        }
        (0..times).for_each(|_| cues.extend(inner.iter().cloned()));
    }
    Ok(cues)
}
