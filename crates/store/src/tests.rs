//! One suite for every store.

use futures_util::future::join_all;
use serde_json::json;

use super::*;

pub const MAPS: Resource = Resource::CONFIG_MAPS;

pub fn map(namespace: &str, name: &str, text: &str) -> Object {
    Object::new(MAPS, &json!({"metadata": {"namespace": namespace, "name": name}, "data": {"text": text}})).unwrap()
}

pub async fn create(store: &Store, name: &str) -> Arc<Object> {
    store.write(Write::Create(map("a", name, "first"))).await.unwrap()
}

pub async fn update(store: &Store, old: &Object, text: &str) -> Result<Arc<Object>, WriteError> {
    store.write(Write::Update { object: map("a", old.name(), text), expected: old.revision }).await
}

pub async fn delete(store: &Store, old: &Object) -> Arc<Object> {
    store.write(Write::Delete { last: old.clone(), expected: old.revision }).await.unwrap()
}

fn revisions<'a>(objects: impl IntoIterator<Item = &'a Arc<Object>>) -> Vec<Revision> {
    objects.into_iter().map(|object| object.revision).collect()
}

async fn a_stale_write_is_refused(_: World, store: Store) {
    let first = create(&store, "x").await;
    let second = update(&store, &first, "second").await.unwrap();
    assert!(second.revision > first.revision);
    assert_eq!(update(&store, &first, "third").await.unwrap_err(), WriteError::Conflict);
    assert_eq!(store.write(Write::Create(map("a", "x", ""))).await.unwrap_err(), WriteError::Exists);
    assert_eq!(store.get(&first.key).unwrap().revision, second.revision);
}

async fn of_rival_writes_in_one_batch_one_wins(_: World, store: Store) {
    let first = create(&store, "x").await;
    let outcomes = join_all((0..20).map(|_| update(&store, &first, "rival"))).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
}

async fn a_watch_replays_then_follows(_: World, store: Store) {
    let start = store.revision();
    let created = create(&store, "x").await;
    let mut watcher = store.watch(MAPS, start);
    assert_eq!(watcher.next().await.unwrap()[0].object.revision, created.revision);
    let (changes, last) = tokio::join!(watcher.next(), delete(&store, &created));
    let change = &changes.unwrap()[0];
    assert!(change.deleted);
    assert_eq!(revisions(change.previous.iter().chain([&change.object])), [created.revision, last.revision]);
}

async fn old_history_is_gone(world: World, store: Store) {
    let start = store.revision();
    let names: Vec<_> = (0..history::KEPT_AT_ANY_AGE).map(|number| number.to_string()).collect();
    join_all(names.iter().map(|name| create(&store, name))).await;
    world.advance(history::MAX_AGE * 2).await;
    let mut watcher = store.watch(MAPS, start);
    create(&store, "last").await;
    let gone = RevisionError::Compacted { asked: start, oldest: start + 1 };
    assert_eq!(watcher.next().await.unwrap_err(), gone);
    assert_eq!(store.list(&Scope::new(MAPS, ""), None, Some(start), 1).err(), Some(gone));
    assert_eq!(store.watch(MAPS, start + 1).next().await.unwrap().len(), history::KEPT_AT_ANY_AGE);
}

async fn later_pages_show_the_state_of_the_first(_: World, store: Store) {
    let all = join_all(["b", "d", "f", "h"].map(|name| create(&store, name))).await;
    store.write(Write::Create(map("other", "z", ""))).await.unwrap();
    let scope = Scope::new(MAPS, "a");
    let first = store.list(&scope, None, None, 1).unwrap();
    create(&store, "c").await;
    update(&store, &all[1], "changed").await.unwrap();
    delete(&store, &all[3]).await;
    let rest = store.list(&scope, Some(&first.objects[0].key), Some(first.revision), 3).unwrap();
    assert_eq!((first.more, rest.more), (true, false));
    assert_eq!(revisions(first.objects.iter().chain(&rest.objects)), revisions(&all));
}

async fn followers_hear_before_the_writer(_: World, store: Store) {
    let before = create(&store, "before").await;
    let heard = Arc::new(Mutex::new(Vec::new()));
    let record = heard.clone();
    store.follow(move |batch| record.lock().extend(batch.iter().map(|change| change.object.revision)));
    let after = create(&store, "after").await;
    assert_eq!(*heard.lock(), [before.revision, after.revision]);
}

macro_rules! on_every_store {
    ($($case:ident),*) => {$(
        mod $case {
            use super::*;

            #[tokio::test]
            async fn in_memory() {
                let world = World::simulated(1);
                $case(world.clone(), Store::in_memory(&world)).await;
            }

            #[tokio::test]
            async fn on_sqlite() {
                let (world, dir) = (World::simulated(1), tempfile::tempdir().unwrap());
                $case(world.clone(), Store::on_sqlite(&world, &dir.path().join("db")).unwrap()).await;
            }

            #[tokio::test]
            #[ignore = "needs etcd"]
            async fn on_etcd() {
                let (world, member) = (World::simulated(1), etcd::tests::Member::start().await);
                $case(world.clone(), member.open(&world).await).await;
            }
        }
    )*};
}

on_every_store!(
    a_stale_write_is_refused,
    of_rival_writes_in_one_batch_one_wins,
    a_watch_replays_then_follows,
    old_history_is_gone,
    later_pages_show_the_state_of_the_first,
    followers_hear_before_the_writer
);

#[tokio::test]
async fn sqlite_reopens_with_its_objects_and_never_reuses_a_revision() {
    let (world, dir) = (World::simulated(1), tempfile::tempdir().unwrap());
    let store = Store::on_sqlite(&world, &dir.path().join("db")).unwrap();
    let kept = update(&store, &*create(&store, "kept").await, "second").await.unwrap();
    let last = delete(&store, &*create(&store, "gone").await).await;
    world.stop().await;

    let store = Store::on_sqlite(&World::simulated(1), &dir.path().join("db")).unwrap();
    let objects = store.list(&Scope::new(MAPS, ""), None, None, 10).unwrap().objects;
    assert_eq!(objects.iter().map(|object| object.to_served_value()).collect::<Vec<_>>(), [kept.to_served_value()]);
    assert_eq!(create(&store, "new").await.revision, last.revision + 1);
    assert!(store.watch(MAPS, kept.revision).next().await.is_err());
}

#[tokio::test]
async fn a_damaged_database_is_reported_and_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let (path, rubbish) = (dir.path().join("db"), "not a database, but long enough to be taken for one".repeat(20));
    std::fs::write(&path, &rubbish).unwrap();
    let error = Store::on_sqlite(&World::simulated(1), &path).err().unwrap();
    assert!(error.to_string().contains("not a database"), "{error}");
    assert_eq!(std::fs::read_to_string(&path).unwrap(), rubbish);
}
