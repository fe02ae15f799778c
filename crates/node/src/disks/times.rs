//! The metric `storage_operation_duration_seconds`, which simulated and real volumes share.

use coracle_model::World;
use coracle_model::time::{self, Timestamp};
use coracle_reconcile::Context;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

const BUCKETS: [f64; 13] = [0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 25.0, 50.0, 120.0, 300.0, 600.0];

type Durations = Family<[(&'static str, String); 4], Histogram, fn() -> Histogram>;

#[derive(Clone)]
pub struct StorageTimes {
    durations: Durations,
    world: World,
}

impl StorageTimes {
    /// Once in a cluster.
    pub fn register(context: &Context) -> Self {
        let durations = Durations::new_with_constructor(|| Histogram::new(BUCKETS));
        let help = "Time that an attempt at an operation on a volume took";
        context.client.api().metrics().register("storage_operation_duration_seconds", help, durations.clone());
        Self { durations, world: context.world.clone() }
    }

    pub fn csi_plugin(driver: &str) -> String {
        format!("kubernetes.io/csi:{driver}")
    }

    /// Of an attempt that has just ended.
    pub fn observe(&self, operation: &str, plugin: String, started: Timestamp, has_succeeded: bool) {
        let labels = [
            ("migrated", "false".into()),
            ("operation_name", operation.into()),
            ("status", if has_succeeded { "success" } else { "fail-unknown" }.into()),
            ("volume_plugin", plugin),
        ];
        self.durations.get_or_create(&labels).observe(time::between(started, self.world.now()).as_secs_f64());
    }
}
