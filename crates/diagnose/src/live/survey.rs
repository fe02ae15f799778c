//! Decides what to ask a server for, and fills a snapshot with the answers.

use std::time::Duration;

use coracle_api::custom::DEFINITIONS;
use coracle_model::json::Json;
use coracle_model::{Resource, Text};
use futures_util::{StreamExt, future, stream};

use super::discovery::{Discovered, discover};
use super::server::{Detail, RequestError, Served, Server, Transport};
use super::{LiveError, Wanted};
use crate::intake::{Item, minor_of, parallel};
use crate::{Coverage, GapCause, Kind, Report, Snapshot};

pub const CONCURRENT_REQUESTS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(60);
/// For what an aggregated server or a conversion webhook may hold up, and no check needs.
const SHORT_PATIENCE: Duration = Duration::from_secs(5);
const SYSTEM: &str = "kube-system";
const AUTOSCALER_CONFIG_MAPS: [&str; 2] = ["cluster-autoscaler-status", "cluster-autoscaler-priority-expander"];

/// The items, and the namespace that they are all of, which is empty for all.
type Listed = Result<(Vec<Item>, Text), RequestError>;

pub async fn survey(
    transport: &impl Transport,
    wanted: Wanted<'_>,
    default_namespace: &str,
    snapshot: &mut Snapshot,
) -> Result<(), LiveError> {
    let (server, hasty) = (Server { transport, patience: PATIENCE }, Server { transport, patience: SHORT_PATIENCE });
    snapshot.minor_version = match server.value("/version").await {
        Ok(version) => minor_of(version["gitVersion"].text()),
        Err(error) if matches!(error.code(), Some(403 | 404)) => None,
        Err(error) => return Err(LiveError::Unreachable(error)),
    };
    snapshot.cover(Resource::SECRETS, Coverage::Nowhere(GapCause::Confidential));
    if matches!(wanted, Wanted::Validation) {
        let kinds = Kind::examined().filter(|kind| Report::KINDS.contains(&kind.resource)).map(Served::usual);
        return list_examined(&server, kinds.collect(), SYSTEM, Detail::Metadata, snapshot).await;
    }

    let discovered = discover(&hasty).await;
    discovered.iter().for_each(|it| snapshot.learn(it.served.kind.clone()));
    let served = |kind: &Kind| {
        let found = discovered.iter().find(|it| it.served.kind.resource == kind.resource);
        found.map_or_else(|| Served::usual(kind.clone()), |it| it.served.clone())
    };
    let (focus, subject) = focus(wanted, snapshot)?;
    let examined = Kind::examined().filter(|kind| kind.resource != Resource::SECRETS).map(|kind| served(&kind));
    let fallback = if focus.is_empty() { default_namespace } else { focus };
    if matches!(wanted, Wanted::Copy) {
        list_examined(&server, examined.collect(), fallback, Detail::Whole, snapshot).await?;
        copy_others(&server, &discovered, fallback, snapshot).await;
        return Ok(());
    }
    list_examined(&server, examined.collect(), fallback, Detail::Metadata, snapshot).await?;
    list_others(&hasty, &discovered, focus, fallback, snapshot).await;

    let config_maps = snapshot.kind(Resource::CONFIG_MAPS).cloned();
    let statuses = config_maps.iter().flat_map(|kind| AUTOSCALER_CONFIG_MAPS.map(|name| (kind.clone(), SYSTEM, name)));
    let whole = statuses.chain(subject).filter(|(kind, ..)| kind.resource != Resource::SECRETS);
    let get = async |(kind, namespace, name)| (server.object(&served(&kind), namespace, name).await, kind);
    // The list has said already whether it is absent or forbidden.
    for (item, kind) in future::join_all(whole.map(get)).await {
        item.into_iter().for_each(|item| snapshot.admit(kind.resource, item.restore(&kind)));
    }
    snapshot.minor_version = snapshot.minor_version.or_else(|| snapshot.newest_kubelet());
    Ok(())
}

type Subject<'a> = (Kind, &'a str, &'a str);

/// The namespace that matters, which is empty for all, and the object that was asked about.
fn focus<'a>(wanted: Wanted<'a>, snapshot: &Snapshot) -> Result<(&'a str, Option<Subject<'a>>), LiveError> {
    // Even when escaped, a slash would lead to another resource.
    let checked = |name: &'a str| {
        let is_segment = !name.contains('/') && name != "." && name != "..";
        is_segment.then_some(name).ok_or_else(|| LiveError::Name(name.to_owned()))
    };
    Ok(match wanted {
        Wanted::Validation | Wanted::Everything | Wanted::Copy => ("", None),
        Wanted::Namespace(namespace) => (checked(namespace)?, None),
        Wanted::Object { kind, namespace, name } => {
            let (namespace, name) = (checked(namespace)?, checked(name)?);
            match snapshot.kinds().iter().find(|it| it.answers_to(kind) && !name.is_empty()).cloned() {
                Some(kind) if kind.resource == Resource::NAMESPACES => (name, Some((kind, "", name))),
                Some(kind) if kind.namespaced => (namespace, Some((kind, namespace, name))),
                Some(kind) => ("", Some((kind, "", name))),
                None => (namespace, None),
            }
        }
    })
}

/// In all namespaces, whatever the focus: any pod may hold what another needs.
async fn list_examined(
    server: &Server<'_, impl Transport>,
    kinds: Vec<Served>,
    fallback: &str,
    config_maps: Detail,
    snapshot: &mut Snapshot,
) -> Result<(), LiveError> {
    let read = async |served: Served| {
        let detail = if served.kind.resource == Resource::CONFIG_MAPS { config_maps } else { Detail::Whole };
        (list(server, &served, "", fallback, detail).await, served.kind)
    };
    for (listed, kind) in stream::iter(kinds).map(read).buffered(CONCURRENT_REQUESTS).collect::<Vec<_>>().await {
        let is_vital = matches!(kind.resource, Resource::NODES | Resource::PODS);
        match listed {
            Err(source) if source.code() == Some(401) || (is_vital && source.code() != Some(403)) => {
                return Err(LiveError::List { resource: kind.resource, source });
            }
            listed => record(snapshot, &kind, listed),
        }
    }
    Ok(())
}

/// Metadata is enough to show an owner, or what is stuck Terminating.
async fn list_others(
    server: &Server<'_, impl Transport>,
    discovered: &[Discovered],
    focus: &str,
    fallback: &str,
    snapshot: &mut Snapshot,
) {
    let examined = Vec::from_iter(Kind::examined().map(|kind| kind.resource));
    let others = discovered.iter().filter(|it| it.is_kept && !examined.contains(&it.served.kind.resource));
    let lists = stream::iter(others).map(|Discovered { served, .. }| async move {
        let namespace = if served.kind.namespaced { focus } else { "" };
        (list(server, served, namespace, fallback, Detail::Metadata).await, &served.kind)
    });
    for (listed, kind) in lists.buffer_unordered(CONCURRENT_REQUESTS).collect::<Vec<_>>().await {
        record(snapshot, kind, listed);
    }
}

/// The built-in kinds come first, as the definitions among them tell the custom kinds from the aggregated.
async fn copy_others(
    server: &Server<'_, impl Transport>,
    discovered: &[Discovered],
    fallback: &str,
    snapshot: &mut Snapshot,
) {
    let (examined, own) = (Vec::from_iter(Kind::examined().map(|kind| kind.resource)), coracle_api::kinds::built_in());
    let others = discovered.iter().filter(|it| it.is_kept && !examined.contains(&it.served.kind.resource));
    let (built_in, mut custom): (Vec<_>, Vec<_>) =
        others.map(|it| &it.served).partition(|it| own.iter().any(|kind| kind.resource == it.kind.resource));
    let copy = async |kinds: Vec<&Served>, snapshot: &mut Snapshot| {
        let lists = stream::iter(kinds)
            .map(|served| async move { (list(server, served, "", fallback, Detail::Whole).await, &served.kind) });
        for (listed, kind) in lists.buffer_unordered(CONCURRENT_REQUESTS).collect::<Vec<_>>().await {
            record(snapshot, kind, listed);
        }
    };
    copy(built_in, snapshot).await;
    let is_aggregated = |it: &Served| {
        let (version, group) = (it.api_version.rsplit('/').next().unwrap_or_default(), it.kind.resource.group());
        match snapshot.object(&Resource::API_SERVICES.key("", format!("{version}.{group}"))) {
            _ if snapshot.object(&DEFINITIONS.key("", it.kind.resource.as_str())).is_some() => false,
            Some(api) if !api.to_value()["spec"]["service"].is_null() => true,
            _ => snapshot.gap(DEFINITIONS, "").is_none(),
        }
    };
    custom.retain(|it| !is_aggregated(it));
    copy(custom, snapshot).await;
}

async fn list(
    server: &Server<'_, impl Transport>,
    served: &Served,
    namespace: &str,
    fallback: &str,
    detail: Detail,
) -> Listed {
    match server.list(served, namespace, detail).await {
        Err(error) if error.code() == Some(403) && served.kind.namespaced && namespace != fallback => {
            Ok((server.list(served, fallback, detail).await?, fallback.into()))
        }
        items => Ok((items?, namespace.into())),
    }
}

fn record(snapshot: &mut Snapshot, kind: &Kind, listed: Listed) {
    match listed {
        Ok((items, namespace)) => {
            snapshot.widen(kind.resource, namespace);
            let objects = parallel::map(items, |item| item.restore(kind));
            objects.into_iter().for_each(|restored| snapshot.admit(kind.resource, restored));
        }
        Err(error) if error.code() == Some(404) => {
            snapshot.cover(kind.resource, Coverage::Nowhere(GapCause::NotServed))
        }
        Err(error) => snapshot.cover(kind.resource, Coverage::Nowhere(GapCause::Refused(error.to_string()))),
    }
}
