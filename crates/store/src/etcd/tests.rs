//! What only a shared store must do. Each test starts an etcd of its own.

mod rig;

use futures_util::future::join_all;
pub use rig::Member;
use rig::{Loss, Relay};

use super::*;
use crate::tests::{MAPS, create, delete, map, update};
use crate::{RevisionError, Scope, Write, WriteError};

fn names(store: &Store) -> Vec<String> {
    let page = store.list(&Scope::new(MAPS, ""), None, None, usize::MAX).unwrap();
    page.objects.iter().map(|object| object.name().to_string()).collect()
}

/// One store that reaches etcd through the relay, and one that does so directly.
async fn two_servers(member: &Member) -> (Relay, Store, Store) {
    let relay = Relay::to(member.port).await;
    let relayed = rig::open(&World::real(), relay.port, "/test").await.unwrap();
    (relay, relayed, member.open(&World::real()).await)
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn servers_see_each_other_s_writes_and_no_other_cluster_s() {
    let member = Member::start().await;
    let (_relay, one, two) = two_servers(&member).await;
    let neighbour = rig::open(&World::real(), member.port, "/test2").await.unwrap();
    let first = create(&one, "x").await;
    create(&neighbour, "foreign").await;
    two.etcd().unwrap().catch_up().await.unwrap();
    assert_eq!((names(&two), two.revision()), (vec!["x".to_owned()], first.revision));

    let rivals = join_all([&one, &two].map(|store| update(store, &first, "rival"))).await;
    let [winner] = &rivals.iter().flatten().collect::<Vec<_>>()[..] else { panic!("{rivals:?}") };
    assert_eq!([&one, &two].map(|store| store.get(&first.key).unwrap().revision), [winner.revision; 2]);

    let mut watcher = two.watch(MAPS, winner.revision);
    let last = one.write(Write::Delete { last: map("a", "x", "last words"), expected: winner.revision }).await.unwrap();
    assert_eq!(watcher.next().await.unwrap()[0].object.to_served_value(), last.to_served_value());
    assert_eq!(last.to_value()["data"]["text"], "last words");

    assert_eq!(one.etcd().unwrap().agree_on("keys", "first").await.unwrap(), "first");
    assert_eq!(two.etcd().unwrap().agree_on("keys", "second").await.unwrap(), "first");
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_write_whose_answer_is_lost_succeeds_and_is_not_repeated() {
    let member = Member::start().await;
    let (relay, one, two) = two_servers(&member).await;
    let mut watcher = two.watch(MAPS, two.revision());
    relay.lose(Loss::Answers);
    let (created, deleted) = tokio::join!(create(&one, "x"), async {
        // With the name free again, a blind second try would succeed.
        let deleted = delete(&two, &watcher.next().await.unwrap()[0].object).await;
        relay.lose(Loss::Nothing);
        deleted
    });
    assert!(created.revision < deleted.revision);
    two.etcd().unwrap().catch_up().await.unwrap();
    assert_eq!(names(&two), [""; 0]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_write_that_is_lost_is_sent_again_and_its_first_copy_is_void() {
    let member = Member::start().await;
    let (relay, one, two) = two_servers(&member).await;
    relay.lose(Loss::Requests);
    let (created, ()) = tokio::join!(create(&one, "delayed"), async {
        relay.holds("delayed").await;
        relay.lose(Loss::Nothing);
    });
    let last = delete(&two, &created).await;
    relay.deliver_late().await;
    two.etcd().unwrap().catch_up().await.unwrap();
    assert_eq!((names(&two), two.revision()), (Vec::new(), last.revision));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_server_that_missed_a_compaction_lists_again() {
    let member = Member::start().await;
    let (relay, one, two) = two_servers(&member).await;
    let [_, changed, gone] = &join_all(["kept", "changed", "gone"].map(|it| create(&one, it))).await[..] else {
        panic!()
    };
    let (mut watcher, heard) = (one.watch(MAPS, one.revision()), Arc::new(Mutex::new(Vec::new())));
    let record = heard.clone();
    one.follow(move |batch| record.lock().extend(batch.iter().map(|it| (it.object.name().to_string(), it.deleted))));
    heard.lock().clear();

    relay.lose(Loss::Answers);
    update(&two, changed, "second").await.unwrap();
    delete(&two, gone).await;
    let revision = create(&two, "new").await.revision;
    two.etcd().unwrap().members.insist::<()>(COMPACT, Compaction { revision }).await.unwrap();
    relay.lose(Loss::Nothing);

    assert!(matches!(watcher.next().await, Err(RevisionError::Compacted { .. })));
    one.etcd().unwrap().catch_up().await.unwrap();
    assert_eq!((names(&one), one.revision()), (names(&two), revision));
    assert_eq!(*heard.lock(), [("gone".into(), true), ("changed".into(), false), ("new".into(), false)]);
    assert!(create(&one, "later").await.revision > revision);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_leader_that_has_not_heard_of_its_fall_cannot_write() {
    let member = Member::start().await;
    let (relay, one, two) = two_servers(&member).await;
    let (old, new) = (one.etcd().unwrap(), two.etcd().unwrap());
    assert_eq!((old.campaign("old").await, new.campaign("new").await), (Ok(true), Ok(false)));
    create(&one, "before").await;

    relay.lose(Loss::Answers);
    let lease = old.seen.lock().term.as_ref().unwrap().lease;
    new.members.insist::<()>(messages::REVOKE, messages::Lease { lease }).await.unwrap();
    new.vacancy().await.unwrap();
    assert_eq!((new.campaign("new").await, old.leader()), (Ok(true), Some("old".into())));
    let (outcome, ()) = tokio::join!(one.write(Write::Create(map("a", "after", ""))), async {
        relay.holds("objects/configmaps/a/after").await;
        sleep(PAUSE).await;
        relay.lose(Loss::Nothing);
    });
    assert!(outcome.is_err());
    assert_eq!(old.halted().await, EtcdError::Deposed);
    assert_eq!(one.write(Write::Create(map("a", "later", ""))).await.unwrap_err(), WriteError::Stopped);
    new.catch_up().await.unwrap();
    assert_eq!(names(&two), ["before"]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn old_revisions_are_compacted_and_all_objects_are_read_at_the_start() {
    let (member, world) = (Member::start().await, World::real());
    let settings = EtcdSettings { compaction_interval: PAUSE, ..rig::settings(member.port, "/test") };
    let store = Store::on_etcd(&world, &settings).await.unwrap();
    let (revision, etcd) = (store.revision(), store.etcd().unwrap());
    let many: Vec<_> = (0..1100).map(|number| number.to_string()).collect();
    join_all(many.iter().map(|name| create(&store, name))).await;
    while etcd.members.insist::<Entries>(RANGE, Range { revision, ..etcd.range_of_head() }).await.is_ok() {
        sleep(PAUSE).await;
    }
    assert_eq!(names(&member.open(&world).await).len(), many.len());
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn what_etcd_refuses_or_should_not_hold_is_reported() {
    let (member, world) = (Member::start().await, World::real());
    let store = member.open(&world).await;
    let refusal = store.write(Write::Create(map("a", "huge", &"x".repeat(7 << 18)))).await.unwrap_err();
    assert_eq!(refusal, WriteError::Disk("etcdserver: request is too large".into()));

    let etcd = store.etcd().unwrap();
    let key = etcd.layout.key_of(&MAPS.key("a", "x"));
    etcd.put_if_unchanged(&key, 0, Operation::put(key.clone(), "rubbish".into())).await.unwrap();
    let damage = EtcdError::Damaged("/test/objects/configmaps/a/x".into());
    assert_eq!(etcd.halted().await, damage);
    assert_eq!(rig::open(&world, member.port, "/test").await.err(), Some(damage));

    let key = Layout::new("/newer").key("agreed/format");
    etcd.put_if_unchanged(&key, 0, Operation::put(key.clone(), "2".into())).await.unwrap();
    assert_eq!(rig::open(&world, member.port, "/newer").await.err(), Some(EtcdError::Format("2".into())));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_server_halts_if_etcd_has_gone_back_unseen() {
    let (member, restored) = tokio::join!(Member::start(), Member::start());
    let (relay, one, _) = two_servers(&member).await;
    create(&one, "x").await;
    restored.open(&World::real()).await;
    relay.lead_to(restored.port);
    assert_eq!(one.etcd().unwrap().halted().await, EtcdError::Rewound);
}
