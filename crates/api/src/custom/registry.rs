//! Keeps the catalog in step with the definitions, and starts the work that a change to one calls for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use coracle_cache::Change;
use coracle_model::world::AbortHandle;
use coracle_model::{Object, Text};
use parking_lot::{Mutex, RwLock};

use super::naming::{Outline, group_of};
use super::{CLEANUP_FINALIZER, DEFINITIONS, Definition};
use crate::kind::Kind;
use crate::{Api, Catalog, kinds};

pub struct Registry {
    built_in: Arc<Catalog>,
    catalog: RwLock<Arc<Catalog>>,
    state: Mutex<State>,
    /// Held while names are given out, so that two definitions cannot take the same.
    pub(super) naming: tokio::sync::Mutex<()>,
}

/// All by the name of the definition.
#[derive(Default)]
struct State {
    established: BTreeMap<Text, Established>,
    cleanups: BTreeMap<Text, AbortHandle>,
    /// The groups that a task is about to give names in.
    unnamed_groups: BTreeSet<Text>,
}

struct Established {
    generation: i64,
    definition: Arc<Definition>,
    kinds: Vec<(Arc<Kind>, bool)>,
}

impl Default for Registry {
    fn default() -> Self {
        let built_in = Arc::new(Catalog::new(kinds::built_in().into_iter().map(|kind| (Arc::new(kind), true))));
        Self { catalog: built_in.clone().into(), built_in, state: Mutex::default(), naming: Default::default() }
    }
}

impl Registry {
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().clone()
    }

    /// The definitions that are stored already are served when this returns.
    pub fn follow(api: &Arc<Api>) {
        let weak = Arc::downgrade(api);
        api.cache.listen(&[DEFINITIONS], move |_, change| {
            if let Some(api) = weak.upgrade() {
                api.registry.serve(change);
                api.registry.start_work(&api, change);
            }
        });
    }

    fn serve(&self, change: &Change) {
        let (object, established) = (&change.object, &mut self.state.lock().established);
        let outline = object.view::<Outline>();
        let (names, is_served) = (&outline.status.accepted_names, !change.deleted && outline.is_established());
        let is_current = |known: &Established| {
            is_served && known.generation == object.meta.generation && known.definition.names == *names
        };
        if !established.get(object.name()).is_some_and(is_current) {
            let retired = established.remove(object.name());
            // A definition cannot take the place of a built-in kind, nor delete its objects.
            if is_served && !self.built_in.all().iter().any(|kind| kind.resource.as_str() == object.name()) {
                let definition = Arc::new(Definition::new(object, names.clone()));
                let entry = Established { generation: object.meta.generation, kinds: definition.kinds(), definition };
                established.insert(object.name().clone(), entry);
            } else if retired.is_none() {
                return;
            }
            let built_in = self.built_in.all().iter().map(|kind| (kind.clone(), true));
            let custom = established.values().flat_map(|known| known.kinds.iter().cloned());
            *self.catalog.write() = Arc::new(Catalog::new(built_in.chain(custom)));
            retired.into_iter().for_each(|retired| retired.definition.retire());
        }
        if let Some(known) = established.get(object.name()) {
            known.definition.terminating.store(object.meta.is_terminating(), Ordering::Relaxed);
        }
    }

    fn start_work(&self, api: &Arc<Api>, change: &Change) {
        let (object, mut state) = (&change.object, self.state.lock());
        let group = Text::from(group_of(object));
        if state.unnamed_groups.insert(group.clone()) {
            let namer = api.clone();
            api.world.spawn(async move {
                namer.registry.state.lock().unnamed_groups.remove(&group);
                namer.persevere("give definitions their names", || namer.name_group(&group)).await;
            });
        }
        if change.deleted || !awaits_cleanup(object) {
            state.cleanups.remove(object.name()).into_iter().for_each(|task| task.abort());
        } else if !state.cleanups.contains_key(object.name()) {
            let resource = state.established.get(object.name()).map(|known| known.definition.resource);
            let (cleaner, definition) = (api.clone(), object.clone());
            let task = api.world.spawn(async move {
                cleaner.persevere("delete a definition's objects", || cleaner.clean_up(&definition, resource)).await;
            });
            state.cleanups.insert(object.name().clone(), task);
        }
    }
}

fn awaits_cleanup(definition: &Object) -> bool {
    definition.meta.is_terminating() && definition.meta.has_finalizer(CLEANUP_FINALIZER)
}

impl Api {
    /// Tries until `work` succeeds. Only a webhook or the disk can fail it.
    async fn persevere<F: Future<Output = crate::Result<()>>>(&self, purpose: &str, work: impl Fn() -> F) {
        const PAUSE: std::time::Duration = std::time::Duration::from_secs(5);
        while let Err(error) = work().await {
            tracing::warn!(%error, "cannot {purpose}");
            self.world.sleep(PAUSE).await;
        }
    }
}
