//! Claims usage by compare-and-swap on each quota's status. Claims that arrive together share one write.

use std::sync::{Arc, Weak};

use coracle_model::json::Json;
use coracle_model::{Object, Resource, Text};
use coracle_store::{Write, WriteError};
use futures_util::future::join_all;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock, oneshot};

use super::demand::Balance;
use super::{Demand, Quota};
use crate::Api;

/// The namespaces in which claims are under way.
#[derive(Default)]
pub struct Ledger(Mutex<FxHashMap<Text, Weak<Desk>>>);

#[derive(Default)]
struct Desk {
    /// Claims share it, and a recount has it alone.
    gate: Arc<RwLock<()>>,
    waiting: Mutex<Vec<Waiter>>,
    /// Whoever has the turn settles all that wait.
    turn: tokio::sync::Mutex<()>,
}

struct Waiter {
    demand: Arc<Demand>,
    reply: oneshot::Sender<Result<(), Refusal>>,
}

#[derive(Clone)]
pub enum Refusal {
    ByQuota(String),
    ByStore(WriteError),
}

/// Usage that was granted to an object which is not stored yet. A recount would miss it, and so waits until this drops.
pub struct Claim {
    _guard: OwnedRwLockReadGuard<()>,
    _desk: Arc<Desk>,
}

/// While this lives, no write of this server is between its claim and its commit.
pub struct Pause {
    _guard: OwnedRwLockWriteGuard<()>,
    _desk: Arc<Desk>,
}

impl Ledger {
    fn desk(&self, namespace: &Text) -> Arc<Desk> {
        let mut desks = self.0.lock();
        desks.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let desk = Arc::default();
            desks.retain(|_, desk| desk.strong_count() > 0);
            desks.insert(namespace.clone(), Arc::downgrade(&desk));
            desk
        })
    }
}

impl Api {
    /// For a recount, which must not overwrite what has been claimed for objects that it cannot see yet.
    pub async fn pause_quota_claims(&self, namespace: &Text) -> Pause {
        let desk = self.ledger.desk(namespace);
        Pause { _guard: desk.gate.clone().write_owned().await, _desk: desk }
    }

    pub(crate) async fn claim_usage(
        &self,
        namespace: &Text,
        demand: Demand,
        dry_run: bool,
    ) -> Result<Option<Claim>, Refusal> {
        if !demand.charge(&mut self.balances(namespace)).map_err(Refusal::ByQuota)? || dry_run {
            return Ok(None);
        }
        let (desk, demand) = (self.ledger.desk(namespace), Arc::new(demand));
        let guard = desk.gate.clone().read_owned().await;
        loop {
            let (reply, mut verdict) = oneshot::channel();
            desk.waiting.lock().push(Waiter { demand: demand.clone(), reply });
            let heard = tokio::select! {
                biased;
                heard = &mut verdict => heard,
                _turn = desk.turn.lock() => {
                    let waiting = std::mem::take(&mut *desk.waiting.lock());
                    self.settle(namespace, waiting).await;
                    verdict.await
                }
            };
            // Nothing is heard if the request that had the turn was cancelled.
            if let Ok(verdict) = heard {
                return verdict.map(|()| Some(Claim { _guard: guard, _desk: desk }));
            }
        }
    }

    fn balances(&self, namespace: &str) -> Vec<Balance> {
        self.cache.list::<Quota>(namespace).into_iter().map(Balance::from).collect()
    }

    async fn settle(&self, namespace: &str, mut waiting: Vec<Waiter>) {
        let mut balances = self.balances(namespace);
        let mut outcome = Ok(());
        while !balances.is_empty() && outcome.is_ok() {
            for waiter in std::mem::take(&mut waiting) {
                match waiter.demand.charge(&mut balances) {
                    Ok(_) => waiting.push(waiter),
                    Err(cause) => drop(waiter.reply.send(Err(Refusal::ByQuota(cause)))),
                }
            }
            // Only a quota that lost its race is charged again.
            let written = join_all(balances.iter().map(|balance| self.record(balance))).await;
            for (balance, written) in std::mem::take(&mut balances).into_iter().zip(written) {
                match written {
                    Ok(()) => {}
                    Err(WriteError::Conflict) => {
                        balances.extend(self.cache.get::<Quota>(namespace, balance.quota.name()).map(Balance::from));
                    }
                    Err(error) => outcome = Err(Refusal::ByStore(error)),
                }
            }
        }
        waiting.into_iter().for_each(|waiter| drop(waiter.reply.send(outcome.clone())));
    }

    async fn record(&self, Balance { quota, used }: &Balance) -> Result<(), WriteError> {
        if *used == quota.status.used {
            return Ok(());
        }
        let mut value = quota.object.to_value();
        used.iter().for_each(|(name, amount)| value.at("status").at("used").set(name, amount.to_string()));
        let object =
            Object::new(Resource::RESOURCE_QUOTAS, &value).map_err(|error| WriteError::Disk(error.to_string()))?;
        self.store.write(Write::Update { object, expected: quota.object.revision }).await.map(drop)
    }
}
