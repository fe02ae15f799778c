//! Makes one snapshot of all that was read, and claims no more coverage than the lists prove.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::{Resource, Text};

use super::kinds::Kinds;
use super::listing::{Contents, Extent, Listing};
use super::{omissions, singles};
use crate::intake::{Item, Restored, parallel};
use crate::{Coverage, Kind, Snapshot};

pub fn snapshot(contents: Contents, title: String) -> Snapshot {
    let mut snapshot = Snapshot::new(contents.cluster.unwrap_or(title), contents.answered);
    let kinds = Kinds::of(&contents.listings);
    kinds.all().for_each(|kind| snapshot.learn(kind.clone()));
    let (mut malformed, mut single_kinds) = (BTreeMap::new(), BTreeSet::new());
    for Listing { kind, group, items, extent } in contents.listings {
        let restore = |item: Item| kinds.get(item.group(), &item.kind).map(|it| (it, item.restore(it)));
        let objects = Vec::from_iter(parallel::map(items, restore).into_iter().flatten());
        for (kind, namespace) in covered(&extent, kinds.get(&group, &kind), &objects) {
            if matches!(extent, Extent::Requested { .. }) {
                forget(&mut snapshot, kind.resource, &namespace);
            }
            snapshot.widen(kind.resource, namespace);
        }
        single_kinds.extend(objects.iter().filter(|_| extent == Extent::Single).map(|(kind, _)| kind.resource));
        for (kind, restored) in objects {
            match restored {
                Ok(_) => snapshot.admit(kind.resource, restored),
                Err(cause) => drop(malformed.entry(kind.resource).or_insert(cause)),
            }
        }
    }
    omissions::restore(&mut snapshot);
    singles::cover(&mut snapshot, &single_kinds);
    malformed.into_iter().for_each(|(resource, cause)| snapshot.cover(resource, Coverage::Nowhere(cause)));
    let groups: BTreeMap<_, _> = contents.groups.into_iter().map(|group| (group.name.clone(), group)).collect();
    snapshot.kops_groups = groups.into_values().collect();
    snapshot.minor_version = contents.minor_version.or_else(|| snapshot.newest_kubelet());
    snapshot
}

/// The kinds of which a listing has every object, each with the namespace, which is empty for all.
fn covered<'a>(extent: &Extent, listed: Option<&'a Kind>, objects: &[(&'a Kind, Restored)]) -> Vec<(&'a Kind, Text)> {
    let namespaces = objects.iter().filter_map(|(_, restored)| Some(restored.as_ref().ok()?.0.namespace()));
    let namespaces: BTreeSet<_> = namespaces.filter(|namespace| !namespace.is_empty()).collect();
    let spanned = if namespaces.len() > 1 { Some(Text::default()) } else { namespaces.first().copied().cloned() };
    let (kinds, namespace) = match extent {
        Extent::Unknown | Extent::Single => return Vec::new(),
        Extent::Mixed => {
            let present: BTreeMap<_, _> = objects.iter().map(|(kind, _)| (kind.resource, *kind)).collect();
            (Vec::from_iter(present.into_values()), spanned)
        }
        Extent::OneKind { namespace } => (Vec::from_iter(listed), spanned.or_else(|| namespace.clone())),
        // Concurrent requests are logged in any order, so a body may follow another's URL.
        Extent::Requested { plural, namespace } => {
            let fits = namespace.is_empty() || namespaces.iter().all(|it| *it == namespace);
            (Vec::from_iter(listed.filter(|kind| fits && kind.resource.plural() == plural)), Some(namespace.clone()))
        }
    };
    let scope = |kind: &'a Kind| Some((kind, if kind.namespaced { namespace.clone()? } else { Text::default() }));
    kinds.into_iter().filter_map(scope).collect()
}

/// What an earlier answer had and a later one lacks is gone.
fn forget(snapshot: &mut Snapshot, resource: Resource, namespace: &str) {
    for key in Vec::from_iter(snapshot.objects(resource, namespace).map(|object| object.key.clone())) {
        snapshot.remove(&key);
    }
}
