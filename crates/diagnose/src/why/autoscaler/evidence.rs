//! Finds a cluster's autoscaler, its settings and the bounds of its groups.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_model::fleet::{AutoscalerSettings, Backoff, Cluster};
use coracle_model::json::Json;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Object, Resource, Text, yaml};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Autoscaler;
use crate::why::prose;
use crate::{Group, Origin, Snapshot};

const PROGRAM: &str = "cluster-autoscaler";
/// Before this version a kube-system pod with no budget keeps its node for good.
const SYSTEM_POD_TIMEOUT_SINCE: u32 = 33;
const A_CENTURY: std::time::Duration = std::time::Duration::from_hours(876_000);

/// A group under the autoscaler's name for it, which is the cloud's.
#[derive(Debug, Default, PartialEq)]
struct Listed {
    name: String,
    bounds: (usize, usize),
    target: Option<usize>,
    backoff: Option<Text>,
}

impl Listed {
    /// A cloud's name for a group has the group's own name in it. GKE cuts that short, but names the nodes alike.
    fn likeness(&self, group: &Group) -> Option<usize> {
        let name = self.name.rsplit('/').next()?;
        let stem = name.strip_suffix("grp").filter(|stem| group.nodes.iter().any(|node| node.starts_with(stem)));
        stem.or(name.contains(group.name.as_str()).then_some(group.name.as_str())).map(str::len)
    }
}

impl Autoscaler {
    /// What it tells of `groups` is added to them.
    pub fn shown_by(snapshot: &Snapshot, groups: &mut Vec<Group>) -> Option<Self> {
        if groups.iter().any(|group| group.origin == Origin::Coracle) {
            let cluster = snapshot.list::<Cluster>("").next();
            let settings = cluster.map(|it| it.spec.cluster_autoscaler.clone()).unwrap_or_default();
            let own = groups.iter().filter(|it| it.origin == Origin::Coracle).map(|it| it.name.clone());
            return settings.enabled.then(|| Self { settings, managed: Some(own.collect()), is_built_in: true });
        }
        let is_candidate = |pod: &Typed<PodState>| pod.name().contains("autoscaler") && pod.ready;
        let flags = snapshot.list::<PodState>("").filter(is_candidate).find_map(|pod| flags_of(&pod.object.to_value()));
        let flags = flags.or_else(|| flags_of_deployment(snapshot));
        let status = snapshot.objects(Resource::CONFIG_MAPS, "").find(|map| map.name() == "cluster-autoscaler-status");
        if flags.is_none() && status.is_none() && !has_left_marks(snapshot) {
            return None;
        }
        let flags = flags.unwrap_or_default();
        let mut listed =
            status.map(|map| listed_in_status(map.to_value()["data"]["status"].text())).unwrap_or_default();
        if listed.is_empty() {
            listed.extend(
                flags.iter().filter(|(name, _)| name == "nodes").filter_map(|(_, value)| listed_in_flag(value)),
            );
        }
        let mut settings = settings_of(&flags);
        if snapshot.minor_version.is_none_or(|minor| minor < SYSTEM_POD_TIMEOUT_SINCE) {
            settings.blocking_system_pod_disruption_timeout = A_CENTURY;
        }
        let mut managed = Some(adopt(groups, &listed)).filter(|names| !names.is_empty());
        let empty = Vec::from_iter(listed.iter().filter_map(|entry| empty_group(groups, entry)));
        managed.iter_mut().for_each(|names| names.extend(empty.iter().map(|group| group.name.clone())));
        groups.extend(empty);
        Some(Self { settings, managed, is_built_in: false })
    }
}

/// For a snapshot without the autoscaler's pod.
fn flags_of_deployment(snapshot: &Snapshot) -> Option<Vec<(String, String)>> {
    let named = snapshot.objects(Resource::DEPLOYMENTS, "").filter(|it| it.name().contains("autoscaler"));
    let runs =
        |it: &Value| it["status"]["readyReplicas"].int() > 0 || it["status"].is_zero() && it["spec"]["replicas"] != 0;
    let has_pods = snapshot.objects(Resource::PODS, "").any(|it| it.name().contains(PROGRAM));
    named.map(|it| it.to_value()).filter(|it| runs(it) && !has_pods).find_map(|it| flags_of(&it["spec"]["template"]))
}

/// GKE and AKS run theirs out of sight. Events last for an hour, so one shows that it runs.
fn has_left_marks(snapshot: &Snapshot) -> bool {
    let mentions = |event: &&Arc<Object>| memchr::memmem::find(event.body(), PROGRAM.as_bytes()).is_some();
    let mut events = snapshot.objects(Resource::EVENTS, "").filter(mentions).map(|it| it.to_value());
    events.any(|it| it["source"]["component"] == PROGRAM || it["reportingComponent"] == PROGRAM)
}

/// Nothing unless the pod runs the Cluster Autoscaler.
fn flags_of(pod: &Value) -> Option<Vec<(String, String)>> {
    let container = pod["spec"]["containers"].items().iter().find(|it| it["image"].text().contains(PROGRAM))?;
    let words = ["command", "args"].into_iter().flat_map(|list| container[list].items()).map(Json::text);
    let mut words = words.flat_map(str::split_whitespace).peekable();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--") else { continue };
        let (name, value) =
            flag.split_once('=').unwrap_or_else(|| (flag, words.next_if(|it| !it.starts_with('-')).unwrap_or("true")));
        flags.push((name.to_owned(), value.to_owned()));
    }
    Some(flags)
}

/// Each setting is named as its flag is, but in camel case. A flag with no such setting is passed over.
fn settings_of(flags: &[(String, String)]) -> AutoscalerSettings {
    let mut stated = json!({});
    for (flag, text) in flags {
        let words = flag.replace("daemonsets", "daemon-sets");
        let mut words = words.split('-');
        let name = String::from_iter(words.next().map(str::to_owned).into_iter().chain(words.map(prose::capitalized)));
        let mut forms = serde_json::from_str(text).into_iter().chain([json!(text)]);
        stated.set(&name, forms.find(|value| AutoscalerSettings::deserialize(&json!({&name: value})).is_ok()));
    }
    AutoscalerSettings::deserialize(&stated).unwrap_or_default()
}

/// `--nodes=MIN:MAX:NAME`.
fn listed_in_flag(value: &str) -> Option<Listed> {
    let mut parts = value.splitn(3, ':');
    let bounds = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    Some(Listed { name: parts.next()?.to_owned(), bounds, ..Listed::default() })
}

/// The status is YAML from 1.30 on, and before that text for people.
fn listed_in_status(text: &str) -> Vec<Listed> {
    let status = yaml::parse(text.as_bytes()).unwrap_or_default();
    let size = |value: &Value| usize::try_from(value.int()).unwrap_or(0);
    let from_yaml = status["nodeGroups"].items().iter().map(|group| Listed {
        name: group["name"].text().to_owned(),
        bounds: (size(&group["health"]["minSize"]), size(&group["health"]["maxSize"])),
        target: Some(size(&group["health"]["cloudProviderTarget"])),
        backoff: (group["scaleUp"]["status"] == "Backoff")
            .then(|| group["scaleUp"]["backoffInfo"]["errorMessage"].text().into()),
    });
    let from_text = text.split(" Name:").skip(1).filter_map(|section| {
        let number =
            |name: &str| section.split_once(name)?.1.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok();
        let scale_up = section.split_once("ScaleUp:").and_then(|(_, rest)| rest.split_whitespace().next());
        Some(Listed {
            name: section.split_whitespace().next()?.to_owned(),
            bounds: (number("minSize=")?, number("maxSize=")?),
            target: number("cloudProviderTarget="),
            backoff: (scale_up == Some("Backoff")).then(Text::default),
        })
    });
    from_yaml.chain(from_text).collect()
}

/// A group at zero has no node by whose labels it could be known.
fn empty_group(known: &[Group], entry: &Listed) -> Option<Group> {
    let is_known = known.iter().any(|group| entry.likeness(group).is_some());
    (!is_known && entry.target.unwrap_or(entry.bounds.0) == 0).then(|| Group {
        name: entry.name.as_str().into(),
        origin: Origin::Label(PROGRAM),
        bounds: Some(entry.bounds),
        target: Some(0),
        ..Group::default()
    })
}

/// One pool may be several groups there, one for each zone.
fn adopt(groups: &mut [Group], listed: &[Listed]) -> Vec<Text> {
    let mut parts = BTreeMap::<usize, Vec<&Listed>>::new();
    for entry in listed {
        let likeliest = groups.iter().enumerate().filter_map(|(index, it)| Some((entry.likeness(it)?, index))).max();
        likeliest.into_iter().for_each(|(_, index)| parts.entry(index).or_default().push(entry));
    }
    let adopt_one = |(index, parts): (usize, Vec<&Listed>)| {
        let (group, sum) = (&mut groups[index], |size: fn(&Listed) -> usize| {
            parts.iter().map(|it| size(it)).fold(0, usize::saturating_add)
        });
        group.bounds = Some((sum(|it| it.bounds.0), sum(|it| it.bounds.1)));
        group.target =
            group.target.or(parts.iter().all(|it| it.target.is_some()).then(|| sum(|it| it.target.unwrap_or(0))));
        let message =
            parts.iter().map(|it| it.backoff.clone()).collect::<Option<Vec<_>>>().and_then(|mut all| all.pop());
        group.backoff = message.map(|message| Backoff { message, ..Backoff::default() });
        group.name.clone()
    };
    parts.into_iter().map(adopt_one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_become_settings_in_each_of_their_forms() {
        let command =
            ["./ca", "--skip-nodes-with-local-storage=false", "--scale-down-utilization-threshold", "0.7", "--v=4"];
        let args = ["--ignore-daemonsets-utilization", "--max-nodes-total=9", "--expander=price", "--nodes=1:4:a:b"];
        let pod =
            json!({"spec": {"containers": [{"image": "x/cluster-autoscaler:v1", "command": command, "args": args}]}});
        let settings = settings_of(&flags_of(&pod).unwrap());
        assert!(!settings.skip_nodes_with_local_storage && settings.ignore_daemon_sets_utilization);
        assert_eq!((settings.scale_down_utilization_threshold, settings.max_nodes_total), (0.7, 9));
        assert_eq!(listed_in_flag("1:4:a:b"), Some(Listed { name: "a:b".into(), bounds: (1, 4), ..Listed::default() }));
    }

    #[test]
    fn both_forms_of_the_status_give_a_pool_the_sum_of_its_zones() {
        let part = |zone| {
            format!(
                "  Name:  gke-shop-web-{zone}\n  Health:  Healthy (ready=1 cloudProviderTarget=1 (minSize=1, maxSize=3))\n"
            )
        };
        let old = format!("Cluster-autoscaler status at noon:\nNodeGroups:\n{}{}", part("a"), part("b"));
        let part = |zone| {
            format!("- {{name: gke-shop-web-{zone}, health: {{cloudProviderTarget: 1, minSize: 1, maxSize: 3}}}}\n")
        };
        for status in [old, format!("nodeGroups:\n{}{}", part("a"), part("b"))] {
            let mut groups = ["we", "web"].map(|name| Group { name: name.into(), ..Group::default() });
            assert_eq!(adopt(&mut groups, &listed_in_status(&status)), ["web"]);
            assert_eq!((groups[1].bounds, groups[1].target), (Some((2, 6)), Some(2)));
        }
    }
}
