//! What acts on a running cluster as a whole, for the server's routes and for callers in this process alike.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{ApiError, Client, Reason, Result};
use coracle_fleet::LocalSupply;
use coracle_model::World;
use coracle_model::fleet::{self, InstanceGroup};
use coracle_server::controls::{self, Point, refusal_on_etcd};
use coracle_server::{Gate, Pki};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::LiveCluster;
use super::points::Points;
use crate::local::Containers;
use crate::{Cluster, Settings};

pub(super) struct Controls {
    pub world: World,
    pub gate: Gate,
    /// These three are what the components are started with.
    pub settings: Settings,
    pub pki: Pki,
    pub containers: Containers,
    pub running: Mutex<Running>,
    pub points: Points,
    /// Advances, saves and resets take turns, in the order in which they were asked for.
    turn: tokio::sync::Mutex<()>,
}

/// What a reset replaces.
#[derive(Clone)]
pub(super) struct Running {
    pub client: Client,
    local: Option<LocalSupply>,
}

impl From<&Cluster> for Running {
    fn from(cluster: &Cluster) -> Self {
        Self { client: cluster.client.clone(), local: cluster.local.clone() }
    }
}

impl LiveCluster {
    /// A client in this process. It serves until the next reset.
    pub fn client(&self) -> Client {
        self.controls.as_ref().map_or_else(|| self.cluster.client.clone(), |controls| controls.client())
    }

    /// Plays this much time at once. Dropping the future stops the clock where it has got to.
    pub async fn advance(&self, duration: Duration) -> Result<()> {
        controls::Controls::advance(self.controls()?, duration).await
    }

    /// Saves the objects as they are now, in memory, in place of an earlier point of this name.
    pub async fn save(&self, name: &str) -> Result<Point> {
        controls::Controls::save(self.controls()?, name.to_owned()).await
    }

    /// Returns to a saved point. [`controls::FIRST_POINT`] and [`controls::DEFAULT_POINT`] always exist.
    pub async fn reset(&self, name: &str) -> Result<Point> {
        controls::Controls::reset(self.controls()?, name.to_owned()).await
    }

    fn controls(&self) -> Result<Arc<Controls>> {
        self.controls.clone().ok_or_else(refusal_on_etcd)
    }
}

impl Controls {
    /// Saves the first point. `cluster` must run in a part of its world.
    pub fn attach(cluster: &Cluster, gate: Gate, settings: &Settings, pki: Pki, containers: Containers) -> Arc<Self> {
        let controls = Arc::new(Self {
            world: cluster.world().whole(),
            gate,
            settings: Settings { twin: None, manifests: Vec::new(), ..settings.clone() },
            pki,
            containers,
            running: Mutex::new(cluster.into()),
            points: Points::starting_with(cluster.api()),
            turn: tokio::sync::Mutex::default(),
        });
        controls.gate.attach(Arc::<Self>::downgrade(&controls));
        controls
    }

    pub fn client(&self) -> Client {
        self.running.lock().client.clone()
    }

    /// `why` says what is wrong with real containers.
    pub fn refuse_local_nodes(&self, why: &str) -> Result<()> {
        let Running { client, local } = self.running.lock().clone();
        let groups = client.api().cache().list::<InstanceGroup>("");
        let group = groups.iter().find(|group| group.spec.machine.provider == fleet::LOCAL);
        // A group that does not run now may do so after the next `up`, unless the clock has been advanced already.
        let cause = match group.filter(|_| self.world.offset().is_zero()) {
            Some(group) => format!("the group {} has local nodes", group.name()),
            None if local.is_some_and(|supply| matches!(supply.peek(), Some(Ok(_)))) => {
                "this cluster has had local nodes since its last `up`".to_owned()
            }
            None => return Ok(()),
        };
        Err(ApiError::bad_request(format_args!("{cause}, and {why}. This is for clusters of simulated nodes")))
    }
}

/// Ends when whoever asked for the work has gone.
pub(super) type Caller = oneshot::Receiver<Infallible>;

/// Runs `work` outside the world, since a request is one of its tasks and would keep it from settling.
/// It waits for its turn. If the caller goes away before that, it never begins.
fn in_turn<T: Send + 'static>(
    controls: Arc<Controls>,
    work: impl for<'a> FnOnce(&'a Controls, Caller) -> BoxFuture<'a, Result<T>> + Send + 'static,
) -> BoxFuture<'static, Result<T>> {
    let stopped = || ApiError::new(Reason::ServiceUnavailable, "the cluster has stopped");
    Box::pin(async move {
        let (_waiting, mut caller) = oneshot::channel();
        let task = controls.world.clone().spawn_outside(async move {
            let _turn = tokio::select! {
                biased;
                _ = &mut caller => return Err(stopped()),
                turn = controls.turn.lock() => turn,
            };
            work(&controls, caller).await
        });
        task.await.ok().flatten().ok_or_else(stopped)?
    })
}

impl controls::Controls for Controls {
    fn advance(self: Arc<Self>, duration: Duration) -> BoxFuture<'static, Result<()>> {
        in_turn(self, move |controls, caller| Box::pin(controls.skip(duration, caller)))
    }

    fn points(&self) -> Vec<Point> {
        self.points.list()
    }

    fn save(self: Arc<Self>, name: String) -> BoxFuture<'static, Result<Point>> {
        in_turn(self, |controls, _| Box::pin(controls.save_point(name)))
    }

    fn forget(&self, name: &str) -> Result<Point> {
        self.points.forget(name)
    }

    fn reset(self: Arc<Self>, name: String) -> BoxFuture<'static, Result<Point>> {
        in_turn(self, |controls, _| Box::pin(controls.return_to(name)))
    }
}
