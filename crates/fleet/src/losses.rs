//! Does what a cloud does about a machine that has died, and clears away the faults of machines that are gone.

use coracle_api::Result;
use coracle_model::faults::{KILLED_FINALIZER, NodeFault};
use coracle_model::fleet::Instance;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{NodeState, Typed};
use coracle_model::{Resource, Text};
use coracle_reconcile::{Context, Next, Queue};

use crate::instances::node_of;

/// How long the node of a dead machine is unreachable before it is removed.
const SECONDS_TO_NOTICE: i64 = 15;

pub fn start(context: &Context) {
    let (queue, shared) = (Queue::<Text>::default(), context.clone());
    let changed = queue.clone();
    context.cache.listen(&[Resource::NODE_FAULTS, Resource::INSTANCES, Resource::NODES], move |cache, change| {
        if cache.object(&Resource::NODE_FAULTS.key("", change.object.name().clone())).is_some() {
            changed.add(change.object.name().clone());
        }
    });
    context.run("lost machines", queue, move |name| reconcile(shared.clone(), name));
}

async fn reconcile(context: Context, name: Text) -> Result<Next> {
    let Context { cache, client, world } = &context;
    let Some(fault) = cache.get::<NodeFault>("", &name) else { return Ok(Next::OnChange) };
    match cache.get::<Instance>("", &name) {
        None if !fault.meta().is_terminating() => drop(client.delete(&fault.object).await?),
        None => client.lift_finalizer(&fault.object, KILLED_FINALIZER).await?,
        Some(instance) if fault.spec.killed && !instance.meta().is_terminating() => {
            match node_of(cache, &instance).map_or(Some(Timestamp::MIN), |node| noticed(&node)) {
                Some(due) if due <= world.now() => drop(client.delete(&instance.object).await?),
                due => return Ok(due.into()),
            }
        }
        Some(_) => {}
    }
    Ok(Next::OnChange)
}

/// Nothing while the node still passes for ready.
fn noticed(node: &Typed<NodeState>) -> Option<Timestamp> {
    let failed = node.condition("Ready").filter(|ready| !ready.is_true())?;
    Some(time::after_seconds(failed.last_transition_time.unwrap_or_default(), SECONDS_TO_NOTICE))
}
