//! Runs the cases in `xtask/why`: `coracle why` names each cause, and each of its fixes works on a fresh cluster.

mod objects;
mod session;

use std::{collections::BTreeMap, fs, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;

use super::{Tally, expect};
use crate::{
    sandbox::Sandbox,
    upstream::{Binaries, Upstream},
};
use session::{Answer, Finding, Session};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/why");
/// A cluster spends most of its time waiting.
const SIDE_BY_SIDE: usize = 6;

/// Scripts and questions are for `sh`, with the functions of [`session`] and the variables of `setup`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    #[serde(skip)]
    pub name: String,
    /// It runs on upstream's control plane, where no kubelet does.
    #[serde(default)]
    upstream: bool,
    /// By `Kind/name`, in the short form that [`objects`] reads.
    objects: BTreeMap<String, Value>,
    /// Objects that the function `pin` creates, with a real node's name in place of `$NODE`.
    #[serde(default)]
    pinned: BTreeMap<String, Value>,
    #[serde(default)]
    setup: String,
    /// The arguments of `why`. Each must give the same findings, and the fixes are taken from the first.
    ask: Vec<String>,
    /// `Reason Kind/name`.
    finds: String,
    says: Vec<String>,
    /// The other findings, each of whose first checked fix is applied as well.
    #[serde(default)]
    also: Vec<String>,
    /// Words from the summary of each checked fix, in order.
    #[serde(default)]
    fixes: Vec<String>,
    /// Words from advice that is to work too.
    #[serde(default)]
    advice: Vec<String>,
    /// Succeeds once the trouble is over.
    #[serde(default)]
    cured: String,
    /// The reasons that `why` may still give then.
    #[serde(default)]
    leaves: Vec<String>,
}

pub fn cases() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for entry in fs::read_dir(FOLDER)? {
        let path = entry?.path();
        let named: BTreeMap<String, Case> =
            serde_saphyr::from_str(&fs::read_to_string(&path)?).with_context(|| path.display().to_string())?;
        let topic = path.file_stem().unwrap_or_default().display();
        cases.extend(named.into_iter().map(|(name, case)| Case { name: format!("why::{topic}::{name}"), ..case }));
    }
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(cases)
}

pub(super) async fn run(cases: &[Case], binary: &Path, binaries: &Binaries, tally: &mut Tally) {
    let timed = async |case| (case, Instant::now(), Case::run(case, binary, binaries).await);
    let mut outcomes = stream::iter(cases).map(timed).buffer_unordered(SIDE_BY_SIDE);
    while let Some((case, started, outcome)) = outcomes.next().await {
        tally.record(&case.name, started, outcome);
    }
}

impl Case {
    async fn run(&self, binary: &Path, binaries: &Binaries) -> Result<()> {
        let remedies = Vec::from_iter(self.fixes.iter().chain(&self.advice));
        for round in 0..remedies.len().max(1) {
            let mut sandbox = Sandbox::new(binary)?;
            let questions = if round == 0 { self.ask.len() } else { 1 };
            let remedy = remedies.get(round).map(|it| it.as_str());
            let outcome = self.play(&sandbox, binary, binaries, questions, remedy).await;
            if outcome.is_err() {
                sandbox.keep();
            }
            outcome.with_context(|| format!("in {}", sandbox.folder().display()))?;
        }
        Ok(())
    }

    async fn play(
        &self,
        sandbox: &Sandbox,
        binary: &Path,
        binaries: &Binaries,
        questions: usize,
        remedy: Option<&str>,
    ) -> Result<()> {
        fs::write(sandbox.folder().join("objects.json"), objects::list(&self.objects)?.to_string())?;
        fs::write(sandbox.folder().join("pinned.json"), objects::list(&self.pinned)?.to_string())?;
        let mut upstream = if self.upstream { Some(Upstream::start(binaries).await?) } else { None };
        let flags = if self.objects.is_empty() { "--store memory" } else { "--store memory -f objects.json" };
        let kubeconfig = match &mut upstream {
            Some(upstream) => upstream.start_scheduler_and_controllers().map(|()| upstream.kubeconfig())?,
            None => sandbox.up(flags).await.map(|_| sandbox.cluster_file("kubeconfig"))?,
        };
        let session = Session::open(sandbox.folder(), kubeconfig, binary, binaries, &self.setup).await?;
        let mut answers = Vec::new();
        for question in self.ask.iter().take(questions) {
            let is_first = answers.is_empty();
            answers.push(session.ask_until(question, |answer| self.judge(answer, is_first)).await?);
        }
        match remedy.zip(answers.first()) {
            Some((words, answer)) => self.cure(&session, answer, words).await.with_context(|| format!("fix {words:?}")),
            None => Ok(()),
        }
    }

    fn judge(&self, answer: &Answer, is_first: bool) -> Result<()> {
        let mut found = Vec::from_iter(answer.findings.iter().map(Finding::title));
        let mut expected = Vec::from_iter(self.also.iter().chain([&self.finds]).cloned());
        found.sort();
        expected.sort();
        ensure!(found == expected, "expected {expected:?}, found {found:?}");
        if !is_first {
            return Ok(());
        }
        let finding = answer.finding(&self.finds)?;
        let text = format!("{} {}", finding.message, finding.details.join(" "));
        expect::mentions(&text, &Vec::from_iter(self.says.iter().map(String::as_str)))?;
        let checked = Vec::from_iter(finding.fixes.iter().filter(|fix| fix.checked).map(|fix| &fix.summary));
        let are_listed = checked.len() == self.fixes.len()
            && checked.iter().zip(&self.fixes).all(|(summary, words)| summary.contains(words));
        ensure!(are_listed, "expected the checked fixes {:?}, got {checked:?}", self.fixes);
        Ok(())
    }

    async fn cure(&self, session: &Session, answer: &Answer, words: &str) -> Result<()> {
        let fix = answer.finding(&self.finds)?.fixes.iter().find(|fix| fix.summary.contains(words));
        let mut commands = fix.context("there is no such fix")?.commands.clone();
        ensure!(!commands.is_empty(), "it has no command");
        for title in &self.also {
            let fix = answer.finding(title)?.fixes.iter().find(|fix| fix.checked);
            commands.extend(fix.into_iter().flat_map(|fix| fix.commands.clone()));
        }
        session.run(&commands.join("\n")).await?;
        session.run_until_it_works(&self.cured).await?;
        let is_over = |answer: &Answer| {
            let is_expected = |finding: &Finding| self.leaves.contains(&finding.reason);
            ensure!(answer.findings.iter().all(is_expected), "the cluster is not healthy");
            Ok(())
        };
        session.ask_until("", is_over).await.map(drop)
    }
}
