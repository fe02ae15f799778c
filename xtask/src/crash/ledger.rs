//! Writes ConfigMaps, keeps all that the server said of them, and holds the next server to it.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::below;
use crate::client::{Client, Connection, Events, items, revision};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const SELECTION: &str = "/api/v1/namespaces/default/configmaps?labelSelector=crash";
const KEYS_OF_EACH: u64 = 8;
const GLANCE: Duration = Duration::from_millis(1);

/// A key's value, which no other write has. Absent for a deletion.
type Content = Option<u64>;

pub struct Ledger(RefCell<Books>);

#[derive(Default)]
struct Books {
    /// A key has one writer, so it holds what was last acknowledged, or else what was under way.
    acknowledged: BTreeMap<String, Content>,
    unanswered: BTreeMap<String, Content>,
    /// Whatever any reply, event or list has put at each revision.
    revisions: BTreeMap<u64, (String, Content)>,
    /// The highest revision that anyone was told of before the last kill.
    floor: u64,
    /// The objects according to the watch, and how far it has got.
    watched: BTreeMap<String, u64>,
    watched_to: u64,
    /// Writes that are known to have happened, less those that the watch has told of.
    unheard: i64,
    /// Kept apart from errors of the connection, which a kill excuses.
    faults: Vec<String>,
    is_resting: bool,
    values: u64,
    writes: u64,
    resumed: u32,
    expired: u32,
}

impl Books {
    fn note(&mut self, revision: u64, name: &str, content: Content) {
        let write = (name.to_owned(), content);
        if let Some(other) = self.revisions.insert(revision, write.clone()).filter(|other| *other != write) {
            self.faults.push(format!("revision {revision} is both {other:?} and {write:?}"));
        }
    }

    fn hear(&mut self, event: &Value) -> Result<()> {
        let ((name, value), revision) = (read(&event["object"])?, revision(&event["object"])?);
        let content = (event["type"] != "DELETED").then_some(value);
        // Each write names the value that it replaced, so a missed event shows in the next.
        let replaced = if content.is_some() { number(&event["object"], "replaced") } else { Some(value) };
        if revision <= self.watched_to || self.watched.get(&name).copied() != replaced {
            self.faults.push(format!("a gap or a repeat after revision {}: {event}", self.watched_to));
        }
        self.note(revision, &name, content);
        (self.watched_to, self.unheard) = (revision, self.unheard - 1);
        match content {
            Some(value) => self.watched.insert(name, value),
            None => self.watched.remove(&name),
        };
        Ok(())
    }
}

impl Ledger {
    pub async fn open(client: &Client) -> Result<Self> {
        let watched_to = revision(&client.connect().await?.read(SELECTION).await?)?;
        Ok(Self(RefCell::new(Books { watched_to, ..Books::default() })))
    }

    pub async fn watch(&self, client: &Client) -> Result<Events> {
        let after = self.0.borrow().watched_to;
        client.watch(SELECTION, after).await
    }

    pub async fn listen(&self, mut events: Events) -> Result<()> {
        loop {
            let event = events.next().await?;
            self.0.borrow_mut().hear(&event)?;
        }
    }

    /// Until it fails, or is told to [`Self::rest`].
    pub async fn write(&self, writer: u64, connection: &mut Connection) -> Result<()> {
        while !self.0.borrow().is_resting {
            self.write_once(format!("crash-{writer}-{}", below(KEYS_OF_EACH)), true, connection).await?;
        }
        Ok(())
    }

    async fn write_once(&self, name: String, may_delete: bool, connection: &mut Connection) -> Result<()> {
        let (old, new) = {
            let mut books = self.0.borrow_mut();
            books.values += 1;
            let old = books.acknowledged.get(&name).copied().flatten();
            let new = (old.is_none() || !may_delete || below(4) > 0).then_some(books.values);
            books.unanswered.insert(name.clone(), new);
            (old, new)
        };
        // Some span several of the database's pages.
        let padding = "x".repeat(if below(16) == 0 { 40_000 } else { 500 });
        let data = json!({"value": json!(new).to_string(), "replaced": json!(old).to_string(), "padding": padding});
        let map = json!({"metadata": {"name": name, "labels": {"crash": ""}}, "data": data});
        let (code, answer) = match (old, new) {
            (None, _) => connection.answer(Method::POST, MAPS, &map).await?,
            (_, Some(_)) => connection.answer(Method::PUT, &format!("{MAPS}/{name}"), &map).await?,
            (_, None) => connection.answer(Method::DELETE, &format!("{MAPS}/{name}"), &Value::Null).await?,
        };
        let mut books = self.0.borrow_mut();
        if code >= 300 {
            books.faults.push(format!("a write of {name} got {answer}"));
        } else if new.is_some() {
            let (revision, floor) = (revision(&answer)?, books.floor);
            books.faults.extend((revision <= floor).then(|| format!("revision {revision} came after {floor}")));
            books.note(revision, &name, new);
        }
        books.unanswered.remove(&name);
        books.acknowledged.insert(name, new);
        (books.writes, books.unheard) = (books.writes + 1, books.unheard + 1);
        Ok(())
    }

    /// Returns after this many more acknowledgements.
    pub async fn wait_for(&self, writes: u64) {
        let goal = self.0.borrow().writes + writes;
        self.wait(|books| books.writes >= goal).await;
    }

    /// Stops the writers, and returns when the watcher has heard all.
    pub async fn rest(&self) {
        self.0.borrow_mut().is_resting = true;
        self.wait(|books| books.unanswered.is_empty() && books.unheard == 0).await;
    }

    async fn wait(&self, is_over: impl Fn(&Books) -> bool) {
        while !is_over(&self.0.borrow()) {
            sleep(GLANCE).await;
        }
    }

    /// Checks a server that has just been restarted.
    pub async fn audit(&self, client: &Client) -> Result<()> {
        let mut connection = client.connect().await?;
        let list = connection.read(SELECTION).await?;
        self.compare(&list)?;

        // Up to a new write, the old watch must tell of every change, or else say that it cannot.
        let mut events = self.watch(client).await?;
        self.write_once("crash-marker".into(), false, &mut connection).await?;
        let stored = connection.read(SELECTION).await?;
        let objects = items(&stored).iter().map(read).collect::<Result<BTreeMap<_, _>>>()?;
        loop {
            let event = events.next().await?;
            let mut books = self.0.borrow_mut();
            if event["type"] == "ERROR" {
                ensure!(event["object"]["code"] == 410, "a resumed watch got {event}");
                (books.watched, books.watched_to, books.unheard) = (objects, revision(&stored)?, 0);
                books.expired += 1;
                break;
            }
            books.hear(&event)?;
            if books.watched.get("crash-marker") == objects.get("crash-marker") {
                ensure!(books.watched == objects && books.unheard == 0, "a resumed watch has a silent gap");
                books.resumed += 1;
                break;
            }
        }
        let faults = &self.0.borrow().faults;
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        Ok(())
    }

    fn compare(&self, list: &Value) -> Result<()> {
        let books = &mut *self.0.borrow_mut();
        let highest = books.revisions.last_key_value().map_or(0, |(revision, _)| *revision).max(books.watched_to);
        books.floor = revision(list)?;
        ensure!(books.floor >= highest, "the revision went back from {highest} to {}", books.floor);
        let mut stored = BTreeMap::new();
        for item in items(list) {
            let (name, value) = read(item)?;
            books.note(revision(item)?, &name, Some(value));
            stored.insert(name, value);
        }
        for name in BTreeSet::from_iter(stored.keys().chain(books.acknowledged.keys()).cloned()) {
            let (found, promised) = (stored.get(&name).copied(), books.acknowledged.get(&name).copied().flatten());
            let under_way = books.unanswered.get(&name).copied();
            ensure!(found == promised || Some(found) == under_way, "{name} is {found:?}, not {promised:?}");
            let heard = books.watched.get(&name).copied().filter(|&heard| under_way == Some(Some(heard)));
            ensure!(heard.is_none() || heard == found, "a watcher was told of a write of {name} that is lost");
            books.unheard += i64::from(found != promised);
            books.acknowledged.insert(name, found);
        }
        books.unanswered.clear();
        books.is_resting = false;
        Ok(())
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Books { writes, resumed, expired, floor, .. } = *self.0.borrow();
        write!(f, "{writes} writes acknowledged, revision {floor}, {resumed} watches resumed whole, {expired} got 410")
    }
}

fn number(map: &Value, field: &str) -> Option<u64> {
    map["data"][field].as_str()?.parse().ok()
}

fn read(map: &Value) -> Result<(String, u64)> {
    let parts = map["metadata"]["name"].as_str().map(str::to_owned).zip(number(map, "value"));
    parts.ok_or_else(|| anyhow::anyhow!("no writer wrote {map}"))
}
