//! A Deployment and a group that are in the middle of scaling when the server dies.
//!
//! A doubled pod or instance would soon be removed again, so counting them afterwards shows little. Instead each
//! round only grows or only shrinks, so every object that is seen in it must be there at its start or at its end.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    time::Duration,
};

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::below;
use crate::{
    client::{Client, Connection, items, revision},
    poll,
};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const GROUPS: &str = "/apis/coracle.dev/v1alpha1/instancegroups";
const PODS: &str = "/api/v1/namespaces/default/pods?labelSelector=app%3Dweb";
const INSTANCES: &str = "/apis/coracle.dev/v1alpha1/instances?";
const NODES: &str = "/api/v1/nodes?labelSelector=coracle.dev/instance-group";

/// The pods stay on a node of the group `base`, so that draining the group `spare` moves none.
pub struct Workload {
    pods: Tally,
    instances: Tally,
}

struct Tally {
    collection: &'static str,
    wanted: Cell<usize>,
    /// The UIDs at the end of the last round, and all that have been seen since.
    before: RefCell<BTreeSet<String>>,
    seen: RefCell<BTreeSet<String>>,
}

impl Workload {
    pub async fn create(client: &Client) -> Result<Self> {
        let mut connection = client.connect().await?;
        for (name, size) in [("base", 1), ("spare", 0)] {
            let spec = json!({"minSize": size, "maxSize": size, "nodeLabels": {"pool": name}});
            let group = json!({"apiVersion": "coracle.dev/v1alpha1", "kind": "InstanceGroup", "metadata": {"name": name}, "spec": spec});
            connection.expect(Method::POST, GROUPS, &group).await?;
        }
        let containers = json!([{"name": "web", "image": "nginx"}]);
        let pod =
            json!({"nodeSelector": {"pool": "base"}, "terminationGracePeriodSeconds": 1, "containers": containers});
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod});
        let spec = json!({"replicas": 0, "selector": {"matchLabels": {"app": "web"}}, "template": template});
        connection.expect(Method::POST, DEPLOYMENTS, &json!({"metadata": {"name": "web"}, "spec": spec})).await?;
        let workload = Self { pods: Tally::new(PODS, 0), instances: Tally::new(INSTANCES, 1) };
        workload.audit(client).await?;
        Ok(workload)
    }

    /// Three rounds grow, and the fourth shrinks.
    pub async fn scale(&self, connection: &mut Connection, round: u32) -> Result<()> {
        let next = |now: usize, step| if round.is_multiple_of(4) { 1 } else { now + 1 + below(step) as usize };
        let (pods, spares) = (next(self.pods.wanted.get(), 12), next(self.instances.wanted.get() - 1, 4));
        let sizes = json!({"spec": {"minSize": spares, "maxSize": spares, "replicas": spares}});
        connection.expect(Method::PATCH, &format!("{GROUPS}/spare"), &sizes).await?;
        connection.expect(Method::PATCH, &format!("{DEPLOYMENTS}/web"), &json!({"spec": {"replicas": pods}})).await?;
        self.pods.wanted.set(pods);
        self.instances.wanted.set(spares + 1);
        Ok(())
    }

    /// Notes each pod and instance that comes to be, until the server is killed.
    pub async fn observe(&self, client: &Client) -> Result<()> {
        tokio::try_join!(self.pods.observe(client), self.instances.observe(client)).map(drop)
    }

    /// Waits until the scaling is over, and checks how it got there.
    pub async fn audit(&self, client: &Client) -> Result<()> {
        let mut connection = client.connect().await?;
        let (pods, instances) = poll::until(Duration::from_secs(60), Duration::from_millis(50), async || {
            let (pods, instances) = (self.pods.look(&mut connection).await, self.instances.look(&mut connection).await);
            let (pods, instances) = (pods?, instances?);
            ensure!(items(&pods).iter().all(|pod| pod["status"]["phase"] == "Running"), "a pod is not running");
            let nodes = connection.read(NODES).await?;
            ensure!(fields(&nodes, "name") == fields(&instances, "name"), "the nodes are not those of the instances");
            Ok((pods, instances))
        })
        .await?;
        self.pods.close(&pods)?;
        self.instances.close(&instances)
    }
}

impl Tally {
    fn new(collection: &'static str, wanted: usize) -> Self {
        Self { collection, wanted: wanted.into(), before: RefCell::default(), seen: RefCell::default() }
    }

    async fn observe(&self, client: &Client) -> Result<()> {
        let list = client.connect().await?.read(self.collection).await?;
        self.seen.borrow_mut().extend(fields(&list, "uid"));
        let mut events = client.watch(self.collection, revision(&list)?).await?;
        loop {
            let event = events.next().await?;
            self.seen.borrow_mut().insert(event["object"]["metadata"]["uid"].to_string());
        }
    }

    async fn look(&self, connection: &mut Connection) -> Result<Value> {
        let list = connection.read(self.collection).await?;
        self.seen.borrow_mut().extend(fields(&list, "uid"));
        let (found, wanted) = (items(&list).len(), self.wanted.get());
        ensure!(found == wanted, "{} has {found} of {wanted}", self.collection);
        Ok(list)
    }

    fn close(&self, list: &Value) -> Result<()> {
        let after = fields(list, "uid");
        let (before, mut seen) = (self.before.replace(after.clone()), self.seen.take());
        seen.extend(before.iter().cloned());
        ensure!(
            seen.len() == before.len().max(after.len()),
            "{} went from {} to {} by way of {} objects: one was doubled or replaced",
            self.collection,
            before.len(),
            after.len(),
            seen.len()
        );
        Ok(())
    }
}

fn fields(list: &Value, name: &str) -> BTreeSet<String> {
    items(list).iter().map(|item| item["metadata"][name].to_string()).collect()
}
