//! Does things to nodes, by writing their NodeFaults: over HTTPS for `coracle node`, or in process for a test.

use coracle_api::{ApiError, Client, Mutation, Reason, Result};
use coracle_model::faults::{FaultSpec, KERNEL_LOG, LogLine, MAX_LINES, NodeFault, StagedCheck};
use coracle_model::json::Json;
use coracle_model::selector::{Requirement, Selector};
use coracle_model::{Labels, Resource, Text, fleet, names};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

const NODES_AT_ONCE: usize = 32;
/// How often a write may lose a race.
const ATTEMPTS: usize = 50;

#[derive(Clone, Debug)]
pub enum Fault {
    Partition,
    Heal,
    Kill,
    Log { log: Text, message: Text },
    Check(StagedCheck),
}

#[derive(Clone, Debug)]
pub enum Targets {
    Names(Vec<Text>),
    Matching(Selector),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// It was so already.
    Unchanged,
    /// A selector matched it, and it is no machine of coracle's.
    Foreign,
    /// A selector matched it, and it has been killed.
    Dead,
}

#[derive(Debug, thiserror::Error)]
pub enum FaultError {
    #[error("this is not a coracle cluster: it does not serve {}", Resource::NODE_FAULTS)]
    NotCoracle,
    #[error("there is no node {0:?}: `kubectl get nodes` lists them")]
    UnknownNode(Text),
    #[error("node {0:?} is not coracle's: only the node of an InstanceGroup can have faults")]
    ForeignNode(Text),
    #[error("node {0:?} has been killed, and is lost for good")]
    DeadNode(Text),
    #[error("no node of coracle's matches {0}")]
    NoMatch(Selector),
    #[error("node {0:?} has {MAX_LINES} lines that it has not read: is it partitioned?")]
    FullLog(Text),
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// The way to a cluster's API, for objects that have no namespace.
pub trait Connection {
    fn get(&self, resource: Resource, name: &str) -> impl Future<Output = Result<Option<Value>>>;

    /// Nothing if the resource is not served.
    fn names(&self, resource: Resource, selector: &Selector) -> impl Future<Output = Result<Option<Vec<Text>>>>;

    /// Creates a NodeFault or, if it has a `resourceVersion`, replaces that revision.
    fn save(&self, fault: Value) -> impl Future<Output = Result<()>>;
}

impl Targets {
    pub fn node(name: impl Into<Text>) -> Self {
        Self::Names(vec![name.into()])
    }

    pub fn zone(zone: impl Into<Text>) -> Self {
        Self::Matching(Selector::from_iter([Requirement::equals(Labels::ZONE, zone)]))
    }
}

impl Fault {
    pub fn kernel_line(message: impl Into<Text>) -> Self {
        Self::Log { log: KERNEL_LOG.into(), message: message.into() }
    }

    /// Every node is looked up first, so a wrong name changes nothing.
    pub async fn inject(&self, api: &impl Connection, targets: &Targets) -> Result<Vec<(Text, Outcome)>, FaultError> {
        api.names(Resource::NODE_FAULTS, &Selector::default()).await?.ok_or(FaultError::NotCoracle)?;
        let mut names = match targets {
            Targets::Names(names) => names.clone(),
            Targets::Matching(selector) => api.names(Resource::NODES, selector).await?.unwrap_or_default(),
        };
        names.sort();
        names.dedup();
        let look = async |name: Text| match (self.check(api, &name).await, targets) {
            (Ok(()), _) => Ok(Some((name, None))),
            (Err(FaultError::UnknownNode(_)), Targets::Matching(_)) => Ok(None),
            (Err(FaultError::ForeignNode(_)), Targets::Matching(_)) => Ok(Some((name, Some(Outcome::Foreign)))),
            (Err(FaultError::DeadNode(_)), Targets::Matching(_)) => Ok(Some((name, Some(Outcome::Dead)))),
            (Err(error), _) => Err(error),
        };
        let nodes: Vec<_> = stream::iter(names).map(look).buffered(NODES_AT_ONCE).try_collect().await?;
        let nodes: Vec<_> = nodes.into_iter().flatten().collect();
        if let Targets::Matching(selector) = targets
            && nodes.iter().all(|(_, skipped)| *skipped == Some(Outcome::Foreign))
        {
            return Err(FaultError::NoMatch(selector.clone()));
        }
        let write = async |(name, skipped): (Text, Option<Outcome>)| match skipped {
            Some(outcome) => Ok((name, outcome)),
            None => self.write(api, &name).await.map(|outcome| (name, outcome)),
        };
        stream::iter(nodes).map(write).buffered(NODES_AT_ONCE).try_collect().await
    }

    /// Whether this can be done to the node.
    async fn check(&self, api: &impl Connection, name: &Text) -> Result<(), FaultError> {
        let node = if names::dns_subdomain(name).is_empty() { api.get(Resource::NODES, name).await? } else { None };
        let node = node.ok_or_else(|| FaultError::UnknownNode(name.clone()))?;
        let instance = api.get(Resource::INSTANCES, name).await?;
        if instance.is_none_or(|instance| instance["spec"]["providerID"] != node["spec"]["providerID"]) {
            return Err(FaultError::ForeignNode(name.clone()));
        }
        self.applied(name, &api.get(Resource::NODE_FAULTS, name).await?.unwrap_or_default()).map(drop)
    }

    async fn write(&self, api: &impl Connection, name: &Text) -> Result<Outcome, FaultError> {
        let mut attempts = 1;
        loop {
            let new = || json!({"apiVersion": fleet::API_VERSION, "kind": "NodeFault", "metadata": {"name": name}});
            let mut object = api.get(Resource::NODE_FAULTS, name).await?.unwrap_or_else(new);
            let Some(spec) = self.applied(name, &object)? else { return Ok(Outcome::Unchanged) };
            object.set("spec", json!(spec));
            match api.save(object).await {
                Err(error)
                    if matches!(error.reason, Reason::Conflict | Reason::AlreadyExists) && attempts < ATTEMPTS =>
                {
                    attempts += 1;
                }
                outcome => return Ok(outcome.map(|()| Outcome::Done)?),
            }
        }
    }

    /// The spec that a NodeFault has after this, if it is another.
    fn applied(&self, name: &Text, object: &Value) -> Result<Option<FaultSpec>, FaultError> {
        let NodeFault { mut spec, status } = NodeFault::deserialize(object).unwrap_or_default();
        let before = json!(spec);
        match self {
            Self::Kill => spec.killed = true,
            _ if spec.killed => return Err(FaultError::DeadNode(name.clone())),
            Self::Partition => spec.partitioned = true,
            Self::Heal => spec.partitioned = false,
            Self::Check(check) => {
                spec.checks.retain(|other| other.plugin != check.plugin);
                spec.checks.push(check.clone());
            }
            Self::Log { log, message } => {
                let last = spec.lines.last().map_or(0, |line| line.number).max(status.last_line_read);
                spec.lines.push(LogLine { number: last.saturating_add(1), log: log.clone(), message: message.clone() });
                if spec.lines.len() > MAX_LINES && spec.lines.remove(0).number > status.last_line_read {
                    return Err(FaultError::FullLog(name.clone()));
                }
            }
        }
        Ok(Some(spec).filter(|spec| json!(spec) != before))
    }
}

impl Connection for Client {
    async fn get(&self, resource: Resource, name: &str) -> Result<Option<Value>> {
        Ok(self.api().cache().object(&resource.key("", name)).map(|object| object.to_served_value()))
    }

    async fn names(&self, resource: Resource, selector: &Selector) -> Result<Option<Vec<Text>>> {
        let objects = self.api().cache().objects(resource, "");
        Ok(Some(objects.iter().filter(|it| selector.matches(&it.meta.labels)).map(|it| it.name().clone()).collect()))
    }

    async fn save(&self, fault: Value) -> Result<()> {
        if fault["metadata"]["resourceVersion"].is_null() {
            return self.create(fault).await.map(drop);
        }
        let request = self.request(&Resource::NODE_FAULTS.key("", fault["metadata"]["name"].text()))?;
        self.api().update(&request, Mutation::Replace(fault)).await.map(drop)
    }
}
