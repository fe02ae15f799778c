//! Brings back the objects of a snapshot, as one more commit.

use std::sync::Arc;
use std::time::Duration;

use coracle_model::{Object, Revision};
use tokio::sync::oneshot;

use crate::commit::Errand;
use crate::state::{Era, State};
use crate::{Change, Objects, Shared, Snapshot, Store, WriteError};

impl Store {
    /// Makes the objects those of `snapshot`, all at once and durably, and returns the store to go on with.
    /// An object that differs gets a new revision. A failure changes nothing, and on etcd it always fails.
    ///
    /// Every earlier handle is cut off: its followers hear no more, its watches end, and its writes are refused.
    pub async fn rewind(&self, snapshot: &Snapshot) -> Result<Self, WriteError> {
        let (reply, outcome) = oneshot::channel();
        let objects = snapshot.objects.iter().cloned().collect();
        self.errands.send(Errand::Rewind(objects, reply)).map_err(|_| WriteError::Stopped)?;
        Ok(Self { era: outcome.await.map_err(|_| WriteError::Stopped)??, ..self.clone() })
    }
}

impl State {
    /// The changes that lead to `saved`, and a revision after them that no client has seen, even if there are none.
    pub(crate) fn way_back_to(&self, saved: &Objects) -> (Arc<[Change]>, Revision) {
        let added = self.objects.all().filter(|now| saved.get(&now.key).is_none()).map(|now| (now, Some(now), true));
        let altered = saved.all().map(|then| (then, self.objects.get(&then.key), false));
        let altered = altered.filter(|(then, now, _)| !now.is_some_and(|now| is_same(then, now)));
        let changes = added.chain(altered).zip(self.revision + 1..).map(|((object, previous, deleted), revision)| {
            let mut object = Object::clone(object);
            object.revision = revision;
            Change { object: Arc::new(object), previous: previous.cloned(), deleted }
        });
        let changes: Arc<[_]> = changes.collect();
        let revision = self.revision + changes.len() as Revision + 1;
        (changes, revision)
    }
}

/// An earlier rewind may have given it another revision.
fn is_same(then: &Arc<Object>, now: &Arc<Object>) -> bool {
    Arc::ptr_eq(then, now) || (then.body() == now.body() && then.managed_fields() == now.managed_fields())
}

impl Shared {
    pub(crate) fn begin_era(&self, batch: &[Change], revision: Revision, clock_offset: Duration) -> Era {
        let mut followers = self.followers.lock();
        followers.clear();
        let mut state = self.state.write();
        batch.iter().for_each(|change| state.objects.apply(change));
        state.clock_offset = clock_offset;
        state.era += 1;
        state.leap_to(revision);
        state.era
    }
}

#[cfg(test)]
mod tests {
    use coracle_model::World;

    use crate::tests::{MAPS, create, delete, map, update};
    use crate::*;

    fn bodies(snapshot: &Snapshot) -> Vec<&[u8]> {
        snapshot.objects.iter().map(|object| object.body()).collect()
    }

    #[tokio::test]
    async fn objects_come_back_at_later_revisions_and_stay_after_a_restart() {
        let (world, folder) = (World::real(), tempfile::tempdir().unwrap());
        let path = folder.path().join("state.db");
        let store = Store::on_sqlite(&world, &path).unwrap();
        let (kept, edited, lost) =
            tokio::join!(create(&store, "kept"), create(&store, "edited"), create(&store, "lost"));
        let saved = store.snapshot();
        update(&store, &edited, "second").await.unwrap();
        delete(&store, &lost).await;
        let last = create(&store, "added").await.revision;

        let store = store.rewind(&saved).await.unwrap().rewind(&saved).await.unwrap();
        assert_eq!(bodies(&store.snapshot()), bodies(&saved));
        assert_eq!(store.get(&kept.key).unwrap().revision, kept.revision);
        assert!([edited, lost].iter().all(|it| store.get(&it.key).unwrap().revision > last));
        world.stop().await;
        let reopened = Snapshot::of_database(&path).unwrap();
        assert_eq!((bodies(&reopened), reopened.revision), (bodies(&saved), store.revision()));
    }

    #[tokio::test]
    async fn earlier_handles_are_cut_off_even_if_nothing_has_changed() {
        let old = Store::in_memory(&World::simulated(1));
        let saved = old.snapshot();
        let mut open = old.watch(MAPS, saved.revision);
        let (ending, new) = tokio::join!(open.next(), old.rewind(&saved));
        let new = new.unwrap();
        assert!(matches!(ending, Err(RevisionError::Compacted { .. })));
        assert!(new.watch(MAPS, saved.revision).ready().is_err());
        assert!(new.list(&Scope::new(MAPS, ""), None, Some(saved.revision), 1).is_err());
        assert!(old.watch(MAPS, new.revision()).ready().is_err());
        assert_eq!(old.write(Write::Create(map("a", "late", ""))).await.unwrap_err(), WriteError::Rewound);

        let mut fresh = new.watch(MAPS, new.revision());
        create(&new, "x").await;
        assert_eq!(fresh.ready().unwrap().len(), 1);
    }
}
