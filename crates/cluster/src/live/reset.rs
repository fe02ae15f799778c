//! A reset is a restart within the process. The store, the clock and the connections stay; the API, its caches and
//! every component are made anew, so none can remember anything.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::{Api, ApiError, Client, Result};
use coracle_reconcile::Context;
use coracle_server::controls::Point;
use tokio::sync::oneshot;

use super::controls::Controls;
use super::serve_pods;
use crate::{Cluster, Surroundings};

const REAL_CONTAINERS: &str = "a reset could not bring back their containers and disks";
/// So that a point that is saved just after a write holds what follows from it.
const SETTLING_BEFORE_SAVE: Duration = Duration::from_secs(2);
/// So that nodes are served again. The objects are right before that.
const SETTLING_AFTER_RESET: Duration = Duration::from_millis(30);

impl Controls {
    pub(super) async fn save_point(&self, name: String) -> Result<Point> {
        self.refuse_local_nodes(REAL_CONTAINERS)?;
        self.settle_within(SETTLING_BEFORE_SAVE).await;
        self.points.save(&name, self.client().api())
    }

    pub(super) async fn return_to(&self, name: String) -> Result<Point> {
        let mut paused = self.gate.pause().await;
        self.refuse_local_nodes(REAL_CONTAINERS)?;
        let (name, point) = self.points.find(&name)?;
        let api = self.client().api().reset_to(&point.snapshot).await?;
        paused.switch_to(api.clone(), &self.pki);
        self.start_again(api)?;
        self.settle_within(SETTLING_AFTER_RESET).await;
        Ok(point.describe(name))
    }

    fn start_again(&self, api: Arc<Api>) -> Result<()> {
        let (world, (sender, from_pods)) = (api.world(), oneshot::channel());
        let surroundings = Surroundings {
            authority: Some(self.pki.authority.certificate.clone()),
            local: Some(self.containers.supplier(&self.settings, sender)),
            disk_folders: self.containers.disk_folders(world),
            ..Surroundings::default()
        };
        world.spawn(serve_pods(self.gate.clone(), from_pods));
        let mut cluster = Cluster { client: Client::new(api.clone(), "coracle"), warnings: Vec::new(), local: None };
        cluster.run_components(&self.settings, surroundings);
        *self.running.lock() = (&cluster).into();
        if self.settings.controllers {
            let context = Context::new(&api, "kube-controller-manager");
            coracle_server::signer::start(&context, &self.pki).map_err(ApiError::internal)?;
        }
        Ok(())
    }

    async fn settle_within(&self, patience: Duration) {
        tokio::select! {
            biased;
            () = self.world.settle() => {}
            () = self.world.real_sleep(patience) => {}
        }
    }
}
