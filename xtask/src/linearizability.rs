//! Records what concurrent clients read, write and watch over HTTPS, and asks `todc-utils`' checker (Wing, Gong and
//! Lowe's algorithm) whether one copy of the objects, taking one request at a time, could have given those answers.

mod model;
mod recording;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use todc_utils::linearizability::{
    WGLChecker,
    history::{self, Action},
};

use crate::client::Client;
use model::{Change, Maps, Operation};

/// Many short histories: the search grows much faster than their length.
const HISTORIES: usize = 5;

#[derive(Clone, Debug)]
struct History {
    /// Each client's calls and their answers, in the order in which they happened.
    actions: Vec<(usize, Action<Operation>)>,
    /// What each watcher was told.
    watches: Vec<Vec<Change>>,
}

/// Spreads clients and watchers over the servers of `kubeconfigs`, which must be of one cluster and stay up.
pub async fn check(kubeconfigs: &[impl AsRef<Path>]) -> Result<()> {
    let servers = kubeconfigs.iter().map(|path| Client::from_kubeconfig(path.as_ref())).collect::<Result<Vec<_>>>()?;
    ensure!(!servers.is_empty(), "there is no server to check");
    for _ in 0..HISTORIES {
        let history = recording::record(&servers).await?;
        history.verify().with_context(|| history.describe())?;
    }
    Ok(())
}

/// Shows that the check can fail: a true history passes, and is rejected with any one lie in it.
pub async fn check_the_check(kubeconfig: &Path) -> Result<()> {
    let truth = recording::record(&[Client::from_kubeconfig(kubeconfig)?]).await?;
    truth.verify()?;
    let changes = truth.changes();
    let (first, last) = changes.first().zip(changes.last()).context("nothing was written")?;
    let rejects = |lie: &str, falsify: &dyn Fn(&mut History)| {
        let mut history = truth.clone();
        falsify(&mut history);
        ensure!(history.verify().is_err(), "a history with {lie} passed");
        Ok(())
    };
    let stale = Operation::Get { key: first.key, found: first.entry() };
    rejects("a stale read", &|it| it.actions.extend(at_once(0, stale.clone())))?;
    let early = Operation::Get { key: last.key, found: last.entry() };
    rejects("a read from the future", &|it| drop(it.actions.splice(..0, at_once(0, early.clone()))))?;
    let unripe = Operation::Heard(last.revision);
    rejects("an event before its write", &|it| drop(it.actions.splice(..0, at_once(0, unripe.clone()))))?;
    rejects("a gap in a watch", &|it| it.watches[0].retain(|change| change != first))?;
    rejects("a watch out of order", &|it| it.watches[0].swap(0, 1))
}

fn at_once(client: usize, operation: Operation) -> [(usize, Action<Operation>); 2] {
    [(client, Action::Call(operation.clone())), (client, Action::Response(operation))]
}

impl History {
    /// The acknowledged writes, by revision.
    fn changes(&self) -> Vec<Change> {
        let acknowledged = self.actions.iter().filter_map(|(_, action)| match action {
            Action::Response(Operation::Write { change, .. }) => Some(*change),
            _ => None,
        });
        let mut changes = Vec::from_iter(acknowledged);
        changes.sort_by_key(|change| change.revision);
        changes
    }

    fn verify(&self) -> Result<()> {
        let changes = self.changes();
        for heard in &self.watches {
            ensure!(*heard == changes, "a watch differs from the acknowledged writes: {heard:?}");
        }
        let history = history::History::from_actions(self.actions.clone());
        ensure!(WGLChecker::<Maps>::is_linearizable(history), "the history is not linearizable");
        Ok(())
    }

    fn describe(&self) -> String {
        let line = |(client, action): &(usize, _)| match action {
            Action::Call(_) => format!("{client} calls\n"),
            Action::Response(operation) => format!("{client} gets {operation:?}\n"),
        };
        self.actions.iter().map(line).collect()
    }
}
