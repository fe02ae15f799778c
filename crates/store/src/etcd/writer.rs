//! Writes an object exactly once, and finds out what became of a write whose answer was lost.

use std::sync::Arc;

use coracle_model::{Object, Revision};
use prost::Message;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::sleep;

use super::layout::{EPOCH, LEADER, Receipt, Stored};
use super::members::{PAUSE, is_refusal};
use super::messages::{Comparison, Operation, TXN, Transaction, Verdict};
use super::mirror::at_revision;
use super::{Etcd, EtcdError};
use crate::commit::Pending;
use crate::{Write, WriteError};

/// Enough to share etcd's syncs, and few enough that a busy etcd answers each in time.
const WRITES_IN_FLIGHT: usize = 128;

struct Intent {
    object: Object,
    /// Zero for a creation.
    expected: Revision,
    deletes: bool,
    ticket: Vec<u8>,
}

impl Etcd {
    pub(super) async fn serve_writes(self: Arc<Self>, mut inbox: mpsc::UnboundedReceiver<Pending>) {
        let (room, server) = (Arc::new(Semaphore::new(WRITES_IN_FLIGHT)), rand::random::<u64>());
        for number in 0_u64.. {
            let Some(Pending { write, reply, .. }) = inbox.recv().await else { return };
            let Ok(permit) = room.clone().acquire_owned().await else { return };
            let (object, expected, deletes) = match write {
                Write::Create(object) => (object, 0, false),
                // etcd would take zero for "absent", and no object is ever at one.
                Write::Update { object, expected } => (object, expected.max(1), false),
                Write::Delete { last, expected } => (last, expected.max(1), true),
            };
            let intent = Intent { object, expected, deletes, ticket: [server, number].map(u64::to_be_bytes).concat() };
            let (etcd, on_the_network) = (self.clone(), self.world.hold());
            self.world.spawn(async move {
                etcd.seen.lock().awaited.insert(intent.ticket.clone(), None);
                let _ = reply.send(etcd.write(&intent).await);
                etcd.seen.lock().awaited.remove(&intent.ticket);
                drop((permit, on_the_network));
            });
        }
    }

    /// It has no time limit: a component that went on without knowing could do the same thing twice.
    async fn write(&self, intent: &Intent) -> Result<Arc<Object>, WriteError> {
        let unknown = |cause: EtcdError| WriteError::Unknown(cause.to_string());
        let landed = || self.seen.lock().awaited.get(&intent.ticket).cloned().flatten();
        loop {
            let before = self.until(|seen| Some((seen.epoch, seen.gaps, seen.term.as_ref().map(|it| it.modified))));
            let (epoch, gaps, term) = before.await.map_err(|_| WriteError::Stopped)?;
            let failure = match self.members.call(TXN, self.transaction(intent, epoch, term)).await {
                Ok(Verdict { succeeded: true, header }) => {
                    self.reach(header.revision).await.map_err(unknown)?;
                    return Ok(landed().unwrap_or_else(|| Arc::new(at_revision(&intent.object, header.revision))));
                }
                Ok(_) => {
                    self.reach_head().await.map_err(|_| WriteError::Stopped)?;
                    let current = self.shared.state.read().objects.get(&intent.object.key).map_or(0, |it| it.revision);
                    if current != intent.expected {
                        return Err(if intent.expected == 0 { WriteError::Exists } else { WriteError::Conflict });
                    }
                    // It was the epoch or the lease, of whose end the mirror may not have heard yet.
                    sleep(PAUSE).await;
                    continue;
                }
                Err(failure) => failure,
            };
            // Even a refusal needs checking: etcd applies the write that takes it over its quota, and then refuses it.
            if !is_refusal(&failure) {
                self.end_epoch(epoch).await;
            }
            self.reach_head().await.map_err(unknown)?;
            if let Some(object) = landed() {
                return Ok(object);
            } else if self.seen.lock().gaps != gaps {
                return Err(WriteError::Unknown(failure.message().into()));
            } else if is_refusal(&failure) {
                return Err(WriteError::Disk(failure.message().into()));
            }
        }
    }

    /// Afterwards no write that was sent in `epoch` can be applied, however late it arrives.
    async fn end_epoch(&self, epoch: Revision) {
        let key = self.layout.key(EPOCH);
        while self.seen.lock().epoch == epoch
            && self.put_if_unchanged(&key, epoch, Operation::put(key.clone(), Vec::new())).await.is_err()
        {
            sleep(PAUSE).await;
        }
    }

    fn transaction(&self, intent: &Intent, epoch: Revision, term: Option<Revision>) -> Transaction {
        let (key, stored) = (self.layout.key_of(&intent.object.key), Stored::of(&intent.object));
        let mut conditions = vec![
            Comparison::unchanged(key.clone(), intent.expected),
            Comparison::unchanged(self.layout.key(EPOCH), epoch),
        ];
        conditions.extend(term.map(|term| Comparison::unchanged(self.layout.key(LEADER), term)));
        let (operation, last) = match intent.deletes {
            true => (Operation::delete(key), Some(stored)),
            false => (Operation::put(key, stored.encode_to_vec()), None),
        };
        let receipt = Receipt { ticket: intent.ticket.clone(), last };
        Transaction { conditions, operations: vec![operation, self.layout.move_head(&receipt)] }
    }
}
