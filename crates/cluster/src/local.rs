//! How a cluster comes by the runtime of its local nodes, and is rid of what that has made.

#[cfg_attr(all(target_os = "linux", feature = "containers"), path = "local/present.rs")]
#[cfg_attr(not(all(target_os = "linux", feature = "containers")), path = "local/absent.rs")]
mod platform;

use coracle_fleet::LocalSupply;
use coracle_model::json::Json;
use coracle_model::{Text, fleet};
use coracle_reconcile::Context;
use futures_util::{FutureExt, future};
pub(crate) use platform::{Containers, check, remove};
pub use platform::{run_shim_if_asked, sweep};

use crate::Settings;

/// It does nothing slow: what it returns waits for the first local group.
pub type Supplier = Box<dyn FnOnce(&Context) -> LocalSupply + Send>;

pub(crate) fn none_in_virtual_time() -> LocalSupply {
    none(unable("they run real processes, and this cluster runs in virtual time"))
}

pub(crate) fn lack_on_etcd() -> Text {
    unable("they belong to one machine, and with --store etcd a server on another may take the lead")
}

pub(crate) fn lack_in_a_twin() -> Text {
    unable("this is a twin, and they would run the original's containers")
}

pub(crate) fn none_in_a_twin() -> Supplier {
    Box::new(|_| none(lack_in_a_twin()))
}

pub(crate) fn none_on_etcd() -> Supplier {
    Box::new(|_| none(lack_on_etcd()))
}

pub(crate) fn none_in_envtest() -> Supplier {
    Box::new(|_| none(unable("envtest would leave their containers behind")))
}

fn none(lack: Text) -> LocalSupply {
    future::err(lack).boxed().shared()
}

fn unable(cause: impl std::fmt::Display) -> Text {
    format!("local nodes cannot run: {cause}").into()
}

pub(crate) fn are_asked_for(settings: &Settings) -> bool {
    let mut groups = settings.manifests.iter().map(|it| &it.object).filter(|it| it["kind"] == "InstanceGroup");
    settings.controllers
        && (settings.provider == fleet::LOCAL || groups.any(|group| group["spec"]["provider"].text() == fleet::LOCAL))
}
