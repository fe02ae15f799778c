//! Keeps this server's state the same as etcd's: one list, and then one watch.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::{Key, Object, Revision};
use prost::Message;
use rustc_hash::FxHashMap;
use tokio::time::sleep;
use tonic::{Code, Status};

use super::layout::{Place, Receipt, read_object};
use super::members::{PAUSE, is_refusal};
use super::messages::{Entries, Entry, Event, RANGE, Range, Span, Watch};
use super::{Etcd, EtcdError};
use crate::Change;

const KEYS_IN_A_PAGE: u64 = 1000;
const PAGE_LIMIT: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Listing {
    objects: BTreeMap<Key, Arc<Object>>,
    head: Revision,
    epoch: Revision,
    leader: Option<Entry>,
    /// Of all etcd.
    revision: Revision,
}

impl Etcd {
    /// `through` is the revision of etcd up to which all is known.
    pub(super) async fn mirror(self: Arc<Self>, through: Revision) {
        let Err(cause) = self.follow(through).await;
        self.halt(cause);
    }

    async fn follow(&self, mut through: Revision) -> Result<Infallible, EtcdError> {
        loop {
            let is_compacted = self.watch(&mut through).await?;
            sleep(PAUSE).await;
            // An etcd that was restored would take a watch from its future, and say nothing.
            self.read_head().await?;
            if is_compacted {
                through = self.list().await?;
            }
        }
    }

    /// Returns when the watch ends, and tells whether etcd no longer has the changes since `through`.
    async fn watch(&self, through: &mut Revision) -> Result<bool, EtcdError> {
        // Not from the next revision: a compaction at just that one would drop its deletion unnoticed.
        let create = Span { key: self.layout.key(""), end: self.layout.end(), from: *through };
        let Ok((link, mut stream)) = self.members.watch(Watch { create }).await else { return Ok(false) };
        let failure = loop {
            let mut news = match link.failed.run_until_cancelled(stream.message()).await {
                None => return Ok(false),
                Some(Ok(Some(news))) if news.compacted > 0 => return Ok(true),
                Some(Ok(Some(news))) if news.canceled => break Status::unavailable(news.reason),
                Some(Ok(Some(news))) => news.events,
                Some(Ok(None)) => break Status::unavailable("the watch has ended"),
                Some(Err(status)) => break status,
            };
            news.retain(|event| event.entry.modified > *through);
            *through = news.last().map_or(*through, |last| last.entry.modified);
            self.absorb(&news)?;
        };
        self.members.give_up(&link, failure);
        Ok(false)
    }

    /// etcd never parts the events of one revision.
    fn absorb(&self, events: &[Event]) -> Result<(), EtcdError> {
        let (mut batch, mut tickets) = (Vec::<Change>::new(), Vec::new());
        let mut latest = FxHashMap::<Key, usize>::default();
        let (mut head, mut epoch, mut leader) = (0, 0, None);
        for transaction in events.chunk_by(|a, b| a.entry.modified == b.entry.modified) {
            let mut receipt = Receipt::default();
            // Backwards, because the head is written last.
            for Event { deleted, entry } in transaction.iter().rev() {
                match self.layout.place(&entry.key) {
                    Place::Head | Place::Epoch if *deleted => return Err(EtcdError::Rewound),
                    Place::Head => {
                        (head, receipt) = (entry.modified, Receipt::decode(&*entry.value).unwrap_or_default())
                    }
                    Place::Epoch => epoch = entry.modified,
                    Place::Leader => leader = Some((!deleted).then(|| entry.clone())),
                    Place::Object(key) => {
                        let previous = match latest.get(&key) {
                            Some(&place) => batch[place].current().cloned(),
                            None => self.shared.state.read().objects.get(&key).cloned(),
                        };
                        let object = if *deleted {
                            let last = receipt.last.take().and_then(|last| last.restore(key.resource, entry.modified));
                            last.or_else(|| Some(at_revision(previous.as_ref()?, entry.modified)))
                        } else {
                            Some(read_object(&key, entry)?)
                        };
                        let Some(object) = object.map(Arc::new) else { continue };
                        tickets.push((std::mem::take(&mut receipt.ticket), object.clone()));
                        latest.insert(key, batch.len());
                        batch.push(Change { object, previous, deleted: *deleted });
                    }
                    Place::Other => {}
                }
            }
        }
        self.shared.publish(&batch, self.world.now(), |state| state.revision = state.revision.max(head));
        let mut seen = self.seen.lock();
        for (ticket, object) in tickets {
            seen.awaited.entry(ticket).and_modify(|awaited| *awaited = Some(object));
        }
        (seen.head, seen.epoch) = (seen.head.max(head), seen.epoch.max(epoch));
        leader.into_iter().for_each(|leader| seen.set_leader(leader));
        drop(seen);
        self.moved.notify_waiters();
        Ok(())
    }

    /// Takes etcd's present state, and returns its revision. Followers hear of what differs, and watchers must list.
    pub(super) async fn list(&self) -> Result<Revision, EtcdError> {
        let Listing { objects, head, epoch, leader, revision } = loop {
            match self.read_all().await? {
                Some(listing) => break listing,
                None => sleep(PAUSE).await,
            }
        };
        let has_missed_changes = head != self.seen.lock().head;
        if has_missed_changes {
            self.shared.publish(&self.differences(objects, head), self.world.now(), |state| state.leap_to(head));
        }
        let mut seen = self.seen.lock();
        (seen.head, seen.epoch) = (head, epoch);
        seen.gaps += u64::from(has_missed_changes);
        seen.set_leader(leader);
        drop(seen);
        self.moved.notify_waiters();
        Ok(revision)
    }

    fn differences(&self, mut listed: BTreeMap<Key, Arc<Object>>, head: Revision) -> Vec<Change> {
        let (mut deletions, mut others) = (Vec::new(), Vec::new());
        for old in self.shared.state.read().objects.all() {
            let (new, previous) = (listed.remove(&old.key), Some(old.clone()));
            match new {
                Some(new) if new.revision == old.revision => {}
                Some(new) if new.meta.uid == old.meta.uid => {
                    others.push(Change { object: new, previous, deleted: false })
                }
                successor => {
                    deletions.push(Change { object: Arc::new(at_revision(old, head)), previous, deleted: true });
                    others.extend(successor.map(Change::creation));
                }
            }
        }
        others.extend(listed.into_values().map(Change::creation));
        deletions.extend(others);
        deletions
    }

    /// Nothing if it must start again.
    async fn read_all(&self) -> Result<Option<Listing>, EtcdError> {
        let (mut listing, mut key) = (Listing::default(), self.layout.key(""));
        loop {
            let (end, revision) = (self.layout.end(), listing.revision);
            let range = Range { key, end, limit: KEYS_IN_A_PAGE, revision, keys_only: false };
            let page: Entries = match self.members.call_within(PAGE_LIMIT, RANGE, range).await {
                Ok(page) => page,
                Err(status) if is_refusal(&status) && status.code() != Code::OutOfRange => {
                    return Err(EtcdError::Refused(status.message().into()));
                }
                Err(_) => return Ok(None),
            };
            listing.revision = if revision == 0 { page.header.revision } else { revision };
            key = page.entries.last().map(|last| [&last.key[..], &[0]].concat()).unwrap_or_default();
            for entry in page.entries {
                match self.layout.place(&entry.key) {
                    Place::Head => listing.head = entry.modified,
                    Place::Epoch => listing.epoch = entry.modified,
                    Place::Leader => listing.leader = Some(entry),
                    Place::Object(key) => drop(listing.objects.insert(key.clone(), read_object(&key, &entry)?.into())),
                    Place::Other => {}
                }
            }
            if !page.more {
                return Ok(Some(listing));
            }
        }
    }
}

pub fn at_revision(object: &Object, revision: Revision) -> Object {
    let mut object = object.clone();
    object.revision = revision;
    object
}
