//! Which server leads: the one whose lease holds the leader's key. Each of its writes compares that key.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::layout::LEADER;
use super::members::CALL_LIMIT;
use super::messages::{Entry, GRANT, Grant, Granted, Lease, Operation, RENEW, REVOKE};
use super::{Etcd, EtcdError, Seen};

const LEASE_SECONDS: u64 = 10;
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

impl Seen {
    pub(super) fn set_leader(&mut self, leader: Option<Entry>) {
        if self.term.as_ref().is_some_and(|term| leader.as_ref().is_none_or(|it| it.modified != term.modified)) {
            self.halt.get_or_insert(EtcdError::Deposed);
        }
        self.leader = leader;
    }
}

impl Etcd {
    /// Takes the lead if nobody has it, and tells whether it did. The mirror then has all that earlier leaders wrote.
    /// If the lead is ever lost, the store halts.
    pub async fn campaign(self: &Arc<Self>, introduction: &str) -> Result<bool, EtcdError> {
        if self.leader().is_some() {
            return Ok(false);
        }
        let Granted { lease } = self.members.insist(GRANT, Grant { seconds: LEASE_SECONDS }).await?;
        let (key, renewal) = (self.layout.key(LEADER), self.world.spawn(self.clone().renew(lease)));
        let claim = async {
            self.put_if_unchanged(&key, 0, Operation::put_leased(key.clone(), introduction.into(), lease)).await?;
            self.reach_head().await?;
            let mut seen = self.seen.lock();
            seen.term = seen.leader.clone().filter(|leader| leader.lease == lease);
            Ok(seen.term.is_some())
        };
        let outcome = claim.await;
        if outcome != Ok(true) {
            renewal.abort();
        }
        outcome
    }

    async fn renew(self: Arc<Self>, lease: i64) {
        loop {
            sleep(RENEWAL_INTERVAL).await;
            // If it has run out, the mirror hears of that.
            let _ = self.members.insist::<()>(RENEW, Lease { lease }).await;
        }
    }

    pub fn leads(&self) -> bool {
        self.seen.lock().term.is_some()
    }

    /// How the leader introduced itself.
    pub fn leader(&self) -> Option<String> {
        self.seen.lock().leader.as_ref().map(|leader| String::from_utf8_lossy(&leader.value).into())
    }

    /// Waits until nobody leads.
    pub async fn vacancy(&self) -> Result<(), EtcdError> {
        self.until(|seen| seen.leader.is_none().then_some(())).await
    }

    /// Spares the others the wait for the lease to run out. It works after the world has stopped.
    pub async fn resign(&self) {
        let lease = self.seen.lock().term.as_ref().map(|term| term.lease);
        if let Some(lease) = lease {
            let _ = timeout(CALL_LIMIT, self.members.insist::<()>(REVOKE, Lease { lease })).await;
        }
    }
}
