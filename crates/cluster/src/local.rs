//! How a cluster comes by the runtime of its local nodes.

use coracle_fleet::LocalSupply;
use coracle_reconcile::Context;
use futures_util::{FutureExt, future};

pub type Supplier = Box<dyn FnOnce(&Context) -> LocalSupply + Send>;

pub fn none_in_virtual_time() -> LocalSupply {
    let lack = "local nodes run real processes, which a cluster in virtual time cannot: use the provider simulated";
    future::err(lack.into()).boxed().shared()
}
