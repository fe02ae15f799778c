//! The one write path: authorise, default, patch, admit, validate. `kinds` holds each kind's rules.

mod admission;
mod allocation;
pub mod auth;
pub mod bootstrap;
mod bootstrap_policy;
mod catalog;
mod cel;
mod client;
mod conversion;
pub mod custom;
mod error;
mod import;
pub mod kind;
pub mod kinds;
pub mod managed;
pub mod nodes;
mod options;
pub mod outbound;
mod patch;
mod questions;
pub mod quota;
mod read;
mod request;
mod reset;
mod selection;
pub mod subresources;
pub mod validation;
mod watch;
mod write;

use std::sync::{Arc, OnceLock, Weak};

pub use admission::protection_finalizer;
pub use catalog::Catalog;
pub use cel::Predicate;
pub use client::Client;
use coracle_cache::{Cache, Selections};
use coracle_model::world::Chance;
use coracle_model::{Key, Resource, World};
use coracle_store::{Etcd, Store};
pub use custom::pattern::Pattern;
pub use error::{ApiError, Reason, Result, unless_gone};
pub use options::{Options, Plugin};
use parking_lot::{Mutex, MutexGuard};
pub use patch::Patch;
use prometheus_client::registry::Registry;
pub use read::{Freshness, List, ListOptions};
pub use request::{FieldValidation, Request};
pub use selection::Selection;
use subresources::TokenSigner;
pub use watch::{EventType, Watch};
pub use write::{DeleteOptions, Deleted, Mutation, Preconditions, Propagation, Updated};

/// How deep an object may nest. `serde_json` reads 128 levels, and a list or an event wraps the object in more.
pub const MAX_DEPTH: usize = 100;

pub struct Api {
    world: World,
    store: Store,
    cache: Cache,
    /// The pods behind the Services of webhooks and aggregated servers.
    backends: Selections,
    registry: custom::Registry,
    chance: Mutex<Chance>,
    cursor: allocation::Cursor,
    ledger: quota::Ledger,
    metrics: Mutex<Registry>,
    outside: Outside,
    nodes: OnceLock<Weak<dyn nodes::Nodes>>,
}

/// What the API needs from above. Requests that need a part which is absent are refused.
#[derive(Clone, Default)]
pub struct Outside {
    pub signer: Option<Arc<dyn TokenSigner>>,
    pub transport: Option<Arc<dyn outbound::Transport>>,
    pub caveats: &'static [Caveat],
    /// Whether there are nodes even while none are attached, because another server leads.
    pub leader_runs_nodes: bool,
    pub options: Options,
}

/// A warning for each create of something that nothing above acts on.
pub struct Caveat {
    pub resource: Resource,
    /// A JSON pointer to the field in question. Empty for the whole object.
    pub field: &'static str,
    pub warning: &'static str,
    /// Whether it holds for the cluster as it is now.
    pub holds: fn(&Api) -> bool,
}

impl Api {
    pub fn new(world: &World, store: Store, outside: Outside) -> Arc<Self> {
        // A seeded cluster that is opened again must not repeat its UIDs.
        let mut chance = world.chance(&format!("api from revision {}", store.revision()));
        let cache = Cache::following(&store);
        let api = Arc::new(Self {
            world: world.clone(),
            backends: Selections::following(&cache, Resource::SERVICES),
            cache,
            registry: custom::Registry::default(),
            cursor: allocation::Cursor::starting_at(u32::from_le_bytes(chance.bytes())),
            chance: Mutex::new(chance),
            ledger: quota::Ledger::default(),
            metrics: Mutex::default(),
            store,
            outside,
            nodes: OnceLock::new(),
        });
        custom::Registry::follow(&api);
        api
    }

    pub fn world(&self) -> &World {
        &self.world
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Present if other servers may share the store.
    pub fn etcd(&self) -> Option<&Arc<Etcd>> {
        self.store.etcd()
    }

    /// Waits until this server has every write that another has acknowledged.
    pub async fn catch_up(&self) -> Result<()> {
        let Some(etcd) = self.etcd() else { return Ok(()) };
        etcd.catch_up().await.map_err(|error| ApiError::new(Reason::ServiceUnavailable, error))
    }

    /// Makes the offset of the world's clock durable.
    pub async fn save_clock(&self) -> Result<()> {
        Ok(self.store.save_clock().await?)
    }

    /// What components register here is served on `/metrics`.
    pub fn metrics(&self) -> MutexGuard<'_, Registry> {
        self.metrics.lock()
    }

    /// The kinds that are served now.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.registry.catalog()
    }

    fn request(&self, user: Arc<auth::User>, key: &Key) -> Result<Request> {
        let kind = self.catalog().by_resource(key.resource).cloned().ok_or_else(|| ApiError::not_found(key))?;
        Ok(Request::new(user, kind, key.namespace.clone(), key.name.clone()))
    }
}
