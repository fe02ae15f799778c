//! Current objects, their indexes and typed views.
//!
//! The cache follows the store's one stream. When a write returns, the cache holds it and every listener has heard of
//! it, so a component always reads its own writes.

mod index;
mod selections;

use std::sync::Arc;

use coracle_model::views::{PodState, Typed, View};
use coracle_model::{Imported, Key, Object, Resource, Text};
pub use coracle_store::Change;
use coracle_store::{Objects, Scope, Store};
use index::Index;
use parking_lot::{Mutex, RwLock};
pub use selections::Selections;
use tokio::sync::mpsc;

#[derive(Clone)]
pub struct Cache(Arc<Shared>);

#[derive(Default)]
struct Shared {
    contents: RwLock<Contents>,
    /// Locked before `contents` where both are.
    listeners: Mutex<Vec<Listener>>,
}

struct Contents {
    objects: Objects,
    by_owner: Index,
    pods_by_node: Index,
}

impl Default for Contents {
    fn default() -> Self {
        let owners = |object: &Object| object.meta.owner_references.iter().map(|owner| owner.uid.clone()).collect();
        let node = |object: &Object| match object.key.resource {
            Resource::PODS => vec![object.view::<PodState>().node_name.clone()],
            _ => Vec::new(),
        };
        Self { objects: Objects::default(), by_owner: Index::new(owners), pods_by_node: Index::new(node) }
    }
}

type Hear = Box<dyn FnMut(&Cache, &Change) + Send>;

struct Listener {
    /// Empty for all.
    resources: Vec<Resource>,
    hear: Hear,
}

impl Listener {
    fn tell(&mut self, cache: &Cache, change: &Change) {
        if self.resources.is_empty() || self.resources.contains(&change.object.key.resource) {
            (self.hear)(cache, change);
        }
    }
}

impl Cache {
    pub fn following(store: &Store) -> Self {
        let cache = Self(Arc::default());
        let weak = Arc::downgrade(&cache.0);
        store.follow(move |batch| {
            if let Some(shared) = weak.upgrade() {
                Self(shared).apply(batch);
            }
        });
        cache
    }

    fn apply(&self, batch: &[Change]) {
        let mut listeners = self.0.listeners.lock();
        let mut contents = self.0.contents.write();
        if contents.objects.is_empty() && batch.iter().all(|change| change.previous.is_none()) {
            contents.objects = batch.iter().map(|change| change.object.clone()).collect();
        } else {
            batch.iter().for_each(|change| contents.objects.apply(change));
        }
        for change in batch {
            contents.by_owner.apply(change);
            contents.pods_by_node.apply(change);
        }
        drop(contents);
        for change in batch {
            listeners.iter_mut().for_each(|listener| listener.tell(self, change));
        }
    }

    pub fn object(&self, key: &Key) -> Option<Arc<Object>> {
        self.0.contents.read().objects.get(key).cloned()
    }

    /// In the order of their keys. An empty `namespace` means all.
    pub fn objects(&self, resource: Resource, namespace: &str) -> Vec<Arc<Object>> {
        self.0.contents.read().objects.within(&Scope::new(resource, namespace), None).cloned().collect()
    }

    /// `namespace` is empty for a cluster-scoped object.
    pub fn get<V: View>(&self, namespace: &str, name: &str) -> Option<Typed<V>> {
        self.object(&V::RESOURCE.key(namespace, name)).map(Typed::new)
    }

    /// In the order of their keys. An empty `namespace` means all.
    pub fn list<V: View>(&self, namespace: &str) -> Vec<Typed<V>> {
        self.objects(V::RESOURCE, namespace).into_iter().map(Typed::new).collect()
    }

    /// Present in a twin of another cluster.
    pub fn imported(&self) -> Option<Typed<Imported>> {
        self.object(&Imported::key()).map(Typed::new)
    }

    /// Whether this is a twin's copy that nobody has changed, and which is therefore left as it was found.
    pub fn rests(&self, object: &Object) -> bool {
        self.imported().is_some_and(|imported| imported.rests(object))
    }

    /// The objects of any resource and namespace that name this owner.
    pub fn dependents(&self, owner_uid: &Text) -> Vec<Arc<Object>> {
        self.0.contents.read().by_owner.get(owner_uid).cloned().collect()
    }

    /// The objects of one resource that `owner` manages.
    pub fn controlled_by<V: View>(&self, owner: &Object) -> Vec<Typed<V>> {
        let is_controlled = |object: &Arc<Object>| {
            object.key.resource == V::RESOURCE
                && (owner.namespace().is_empty() || owner.namespace() == object.namespace())
                && object.meta.controller().is_some_and(|controller| controller.uid == owner.meta.uid)
        };
        self.dependents(&owner.meta.uid).into_iter().filter(is_controlled).map(Typed::new).collect()
    }

    /// The pods bound to a node or, for the empty name, to none.
    pub fn pods_on(&self, node: &str) -> Vec<Typed<PodState>> {
        self.0.contents.read().pods_by_node.get(node).cloned().map(Typed::new).collect()
    }

    /// Calls `hear` with each current object of `resources` (of all, if empty) as a creation, then with each change.
    ///
    /// It runs on the commit path, so it should do little more than queue a key. The cache that it is given may
    /// already hold later changes. It must not add listeners.
    pub fn listen(&self, resources: &[Resource], hear: impl FnMut(&Cache, &Change) + Send + 'static) {
        let mut listeners = self.0.listeners.lock();
        let mut listener = Listener { resources: resources.to_vec(), hear: Box::new(hear) };
        let existing = match resources {
            [] => self.0.contents.read().objects.all().cloned().collect(),
            _ => resources.iter().flat_map(|&resource| self.objects(resource, "")).collect::<Vec<_>>(),
        };
        existing.into_iter().for_each(|object| listener.tell(self, &Change::creation(object)));
        listeners.push(listener);
    }

    /// Drops every listener. Many hold the cache, which would otherwise never be freed.
    pub fn dismiss_listeners(&self) {
        drop(std::mem::take(&mut *self.0.listeners.lock()));
    }

    /// [`Self::listen`] as a stream, for a component that keeps state of its own. It must keep up.
    pub fn subscribe(&self, resources: &[Resource]) -> mpsc::UnboundedReceiver<Change> {
        let (sender, changes) = mpsc::unbounded_channel();
        self.listen(resources, move |_, change| drop(sender.send(change.clone())));
        changes
    }
}

#[cfg(test)]
mod tests {
    use coracle_model::World;
    use coracle_store::Write;
    use serde_json::json;

    use super::*;

    fn pod(node: &str, owner: &str) -> Object {
        let metadata = json!({"name": "web", "namespace": "a", "ownerReferences": [{"uid": owner}]});
        Object::new(Resource::PODS, &json!({"metadata": metadata, "spec": {"nodeName": node}})).unwrap()
    }

    #[tokio::test]
    async fn indexes_and_subscribers_follow_each_write() {
        let store = Store::in_memory(&World::simulated(1));
        let created = store.write(Write::Create(pod("", "first"))).await.unwrap();
        let cache = Cache::following(&store);
        let mut changes = cache.subscribe(&[Resource::PODS]);
        let counts = || {
            let dependents = |uid: &str| cache.dependents(&uid.into()).len();
            [cache.pods_on("").len(), cache.pods_on("n").len(), dependents("first"), dependents("second")]
        };
        assert_eq!(counts(), [1, 0, 1, 0]);

        let bound =
            store.write(Write::Update { object: pod("n", "second"), expected: created.revision }).await.unwrap();
        assert_eq!(counts(), [0, 1, 0, 1]);

        let last = store.write(Write::Delete { last: pod("n", "second"), expected: bound.revision }).await.unwrap();
        assert_eq!(counts(), [0; 4]);
        for written in [created, bound, last] {
            assert_eq!(changes.try_recv().unwrap().object.revision, written.revision);
        }
    }
}
