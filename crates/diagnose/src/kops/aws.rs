//! Asks AWS which machines a cluster's Auto Scaling groups have.

use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_autoscaling::types::{AutoScalingGroup, Filter, Instance};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};

use super::KopsError;
use crate::{Group, Member};

const CLUSTER_TAG: &str = "KubernetesCluster";
const PATIENCE: Duration = Duration::from_secs(30);
/// How the lifecycle states begin in which no node is expected.
const EXCUSED_STATES: [&str; 3] = ["Terminat", "Detach", "Warmed"];

/// With the SDK's whole chain of credentials. The region is never asked of the machine's metadata, which is slow.
pub async fn config(region: Option<String>) -> SdkConfig {
    let region = RegionProviderChain::first_try(region.map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else("us-east-1");
    let client = aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https();
    let timeouts = TimeoutConfig::builder().operation_timeout(PATIENCE).build();
    aws_config::defaults(BehaviorVersion::latest())
        .http_client(client)
        .region(region)
        .timeout_config(timeouts)
        .load()
        .await
}

/// A zone's name is its region's, which ends in a number, and then more.
pub fn region_of(zone: &str) -> Option<&str> {
    let number = zone.find(|it: char| it.is_ascii_digit())?;
    zone.get(..number + zone.bytes().skip(number).take_while(u8::is_ascii_digit).count())
}

pub struct AutoScaling {
    region: String,
    client: aws_sdk_autoscaling::Client,
}

impl AutoScaling {
    pub async fn new(region: &str) -> Self {
        let client = aws_sdk_autoscaling::Client::new(&config(Some(region.to_owned())).await);
        Self { region: region.to_owned(), client }
    }

    pub async fn groups_of(&self, cluster: &str) -> Result<Vec<AutoScalingGroup>, KopsError> {
        let tagged = Filter::builder().name(format!("tag:{CLUSTER_TAG}")).values(cluster).build();
        let pages = self.client.describe_auto_scaling_groups().filters(tagged).max_records(100).into_paginator();
        let groups = pages.items().send().try_collect().await;
        groups.map_err(|error| KopsError::AutoScaling { region: self.region.clone(), source: error.into() })
    }
}

/// Adds what the cloud knows of a group.
pub fn fill(group: &mut Group, cluster: &str, scaling_groups: &[AutoScalingGroup]) {
    let infix = match group.role.as_str() {
        "ControlPlane" => ".masters",
        "APIServer" => ".apiservers",
        _ => "",
    };
    let name = format!("{}{infix}.{cluster}", group.name);
    // Only one that is being deleted has a status.
    let found = scaling_groups.iter().find(|it| it.auto_scaling_group_name() == Some(&name) && it.status().is_none());
    group.is_missing = found.is_none();
    group.target = found.and_then(|it| it.desired_capacity()?.try_into().ok());
    let is_bastion = group.is_bastion();
    let member = |instance: &Instance| {
        let state = instance.lifecycle_state().map_or("", |state| state.as_str());
        let is_away = EXCUSED_STATES.iter().any(|opening| state.starts_with(opening));
        let member = Member { id: instance.instance_id()?.into(), node: None, is_excused: is_away || is_bastion };
        // A bastion counts though it is excused, so one that is away is left out.
        (!is_away || !is_bastion).then_some(member)
    };
    group.members = found.map(|it| it.instances().iter().filter_map(member).collect());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Snapshot, validate};

    #[test]
    fn a_zone_names_its_region() {
        let regions = ["us-east-2a", "us-gov-west-1b", "us-east-1-bos-1a", "utility"].map(region_of);
        assert_eq!(regions, [Some("us-east-2"), Some("us-gov-west-1"), Some("us-east-1"), None]);
    }

    #[test]
    fn only_machines_in_service_must_join() {
        let scaling_group = |name: &str, target, states: &[&str]| {
            let instance =
                |state: &&str| Instance::builder().instance_id(*state).lifecycle_state((*state).into()).build();
            let group = AutoScalingGroup::builder().auto_scaling_group_name(name).desired_capacity(target);
            group.set_instances(Some(states.iter().map(instance).collect())).build()
        };
        let cloud = [
            scaling_group("a.shop", 2, &["InService", "Warmed:Stopped", "Detaching", "Terminating:Wait"]),
            scaling_group("b.shop", 1, &["InService"]),
            scaling_group("c.masters.shop", 0, &[]),
            scaling_group("d.shop", 0, &[]),
        ];
        let mut snapshot = Snapshot::whole("shop", Default::default(), []);
        for (name, role) in [("a", "Node"), ("b", "Bastion"), ("c", "ControlPlane"), ("d", "APIServer")] {
            let mut group = Group { name: name.into(), role: role.into(), ..Group::default() };
            fill(&mut group, "shop", &cloud);
            snapshot.kops_groups.push(group);
        }
        assert_eq!(
            Vec::from_iter(validate(&snapshot).failures.iter().map(ToString::to_string)),
            [
                r#"InstanceGroup "a" did not have enough nodes 1 vs 2"#,
                r#"InstanceGroup "d" is missing from the cloud provider"#,
                r#"machine "InService" has not yet joined cluster"#,
            ]
        );
    }
}
