//! Clients that race for a few ConfigMaps, and note each call and answer.

use std::{cell::RefCell, collections::BTreeMap};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::{try_join, try_join_all};
use http::Method;
use serde_json::{Value, json};
use todc_utils::linearizability::history::Action;

use super::{
    History, at_once,
    model::{Change, Condition, Entry, KEYS, Operation},
};
use crate::client::{Client, Connection, Events, items, revision};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const CLIENTS: usize = 6;
const CALLS_OF_EACH: usize = 25;
/// The first key's last value, at which the watchers stop.
const LAST_VALUE: u64 = 0;

/// All of it runs on one thread, so the order of `actions` is the order in time.
struct Recorder {
    /// Sets this history's objects apart.
    label: String,
    actions: RefCell<Vec<(usize, Action<Operation>)>>,
    /// A deletion's answer has a UID but no revision. By UID: its place in `actions`, and the revision from a watch.
    deletions: RefCell<Vec<(String, usize)>>,
    deleted_at: RefCell<BTreeMap<String, u64>>,
}

#[derive(Clone, Copy, Debug)]
enum Call {
    Get,
    List,
    Create,
    Replace(u64),
    Patch,
    Delete,
}

fn below(limit: usize) -> usize {
    rand::random::<u32>() as usize % limit
}

pub async fn record(servers: &[Client]) -> Result<History> {
    let recorder = Recorder {
        label: format!("history-{}", below(1 << 30)),
        actions: RefCell::default(),
        deletions: RefCell::default(),
        deleted_at: RefCell::default(),
    };
    let mut connections = try_join_all(servers.iter().cycle().take(CLIENTS).map(Client::connect)).await?;
    let selection = recorder.selection();
    let start = revision(&connections[0].read(&selection).await?)?;
    let watches = servers.iter().cycle().take(servers.len().max(2)).map(|server| server.watch(&selection, start));
    let watchers = try_join_all(watches).await?.into_iter().zip(CLIENTS..).map(|(it, id)| recorder.listen(id, it));
    let clients = async {
        try_join_all(connections.iter_mut().enumerate().map(|(id, it)| recorder.race(id, it))).await?;
        // Every key ends at a value that it has not had before.
        for (key, call) in (0..KEYS).rev().flat_map(|key| [(key, Call::Delete), (key, Call::Create)]) {
            recorder.call(0, &mut connections[0], call, key, LAST_VALUE + key as u64).await?;
        }
        Ok(())
    };
    let (watches, ()) = try_join(try_join_all(watchers), clients).await?;

    let mut actions = recorder.actions.take();
    for (uid, place) in recorder.deletions.take() {
        if let Action::Response(Operation::Write { change, .. }) = &mut actions[place].1 {
            change.revision = *recorder.deleted_at.borrow().get(&uid).context("no watcher heard of a deletion")?;
        }
    }
    Ok(History { actions, watches })
}

impl Recorder {
    fn selection(&self) -> String {
        format!("{MAPS}?labelSelector={}", self.label)
    }

    async fn race(&self, client: usize, connection: &mut Connection) -> Result<()> {
        let mut known = [1; KEYS];
        let mut key = 0;
        for number in 0..CALLS_OF_EACH {
            // Staying with a key lets some replacements succeed.
            key = if below(2) == 0 { key } else { below(KEYS) };
            let replace = Call::Replace(known[key]);
            let calls = [Call::Get, Call::Get, Call::List, Call::Create, Call::Create, replace, replace, Call::Patch];
            let call = calls.get(below(calls.len() + 1)).copied().unwrap_or(Call::Delete);
            let value = (KEYS + client * CALLS_OF_EACH + number) as u64;
            match self.call(client, connection, call, key, value).await? {
                Operation::Get { found: Some(entry), .. } => known[key] = entry.revision,
                Operation::Write { change, .. } if change.value.is_some() => known[key] = change.revision,
                _ => {}
            }
        }
        Ok(())
    }

    async fn call(&self, client: usize, via: &mut Connection, call: Call, key: usize, value: u64) -> Result<Operation> {
        let name = format!("{}-{key}", self.label);
        let path = format!("{MAPS}/{name}");
        let metadata = json!({"name": name, "labels": {&self.label: ""}});
        let data = json!({"key": key.to_string(), "value": value.to_string()});
        let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        let (method, path, body, condition) = match call {
            Call::Get => (Method::GET, path, Value::Null, Condition::Present),
            Call::List => (Method::GET, self.selection(), Value::Null, Condition::Present),
            Call::Create => (Method::POST, MAPS.to_owned(), object, Condition::Absent),
            Call::Replace(revision) => {
                object["metadata"]["resourceVersion"] = revision.to_string().into();
                (Method::PUT, path, object, Condition::At(revision))
            }
            Call::Patch => (Method::PATCH, path, object, Condition::Present),
            Call::Delete => (Method::DELETE, path, Value::Null, Condition::Present),
        };
        // The checker reads only the answer's operation.
        self.actions.borrow_mut().push((client, Action::Call(Operation::Heard(0))));
        let (code, answer) = via.answer(method, &path, &body).await?;
        let operation = match (call, code) {
            (Call::List, 200) => {
                let mut found = [None; KEYS];
                for item in items(&answer) {
                    let (key, entry) = read(item)?;
                    found[key] = Some(entry);
                }
                Operation::List { found, revision: revision(&answer)? }
            }
            (Call::Get, 200) => Operation::Get { key, found: Some(read(&answer)?.1) },
            (Call::Get | Call::Replace(_) | Call::Patch | Call::Delete, 404) => Operation::Get { key, found: None },
            (Call::Create | Call::Replace(_), 409) => Operation::Conflict { key, condition },
            (Call::Delete, 200) => {
                self.deletions.borrow_mut().push((answer["details"]["uid"].to_string(), self.actions.borrow().len()));
                Operation::Write { condition, change: Change { key, value: None, revision: 0 } }
            }
            (_, 200 | 201) => {
                Operation::Write { condition, change: Change { key, value: Some(value), revision: revision(&answer)? } }
            }
            _ => bail!("{call:?} of {name} got {code}: {answer}"),
        };
        self.actions.borrow_mut().push((client, Action::Response(operation.clone())));
        Ok(operation)
    }

    async fn listen(&self, watcher: usize, mut events: Events) -> Result<Vec<Change>> {
        let mut heard: Vec<Change> = Vec::new();
        while heard.last().is_none_or(|last| last.value != Some(LAST_VALUE)) {
            let event = events.next().await?;
            let (key, Entry { value, revision }) = read(&event["object"])?;
            let existed = heard.iter().rfind(|change| change.key == key).is_some_and(|change| change.value.is_some());
            ensure!((event["type"] == "ADDED") != existed, "an event of the wrong type: {event}");
            let is_deletion = event["type"] == "DELETED";
            if is_deletion {
                self.deleted_at.borrow_mut().insert(event["object"]["metadata"]["uid"].to_string(), revision);
            }
            self.actions.borrow_mut().extend(at_once(watcher, Operation::Heard(revision)));
            heard.push(Change { key, value: (!is_deletion).then_some(value), revision });
        }
        Ok(heard)
    }
}

fn read(map: &Value) -> Result<(usize, Entry)> {
    let field = |name: &str| map["data"][name].as_str().with_context(|| format!("no {name} in {map}"));
    let key = field("key")?.parse()?;
    ensure!(key < KEYS, "no client wrote {map}");
    Ok((key, Entry { value: field("value")?.parse()?, revision: revision(map)? }))
}
