//! Where machines come from. Each is an entry in the node agent, on the runtime that its provider stands for.

use std::sync::Arc;

use coracle_api::Result;
use coracle_model::fleet::{self, GroupSpec, Instance, InstanceGroup, InstanceSpec, Machine};
use coracle_model::views::Typed;
use coracle_model::{Text, time};
use coracle_node::{Agent, Equipment, Runtime, Simulated};
use coracle_reconcile::{Context, Next};
use coracle_scheduler::Node;
use futures_util::future::{BoxFuture, Shared};

/// A runtime, or what is missing for it to run.
pub type Supply = std::result::Result<Arc<dyn Runtime>, Text>;
/// Starts the runtime of local nodes. It is not polled until a group or an instance needs it.
pub type LocalSupply = Shared<BoxFuture<'static, Supply>>;

/// Why no machine of a group can be launched.
pub enum Shortage {
    NoCapacity,
    Unavailable(Text),
}

impl Shortage {
    pub fn message(&self) -> &str {
        match self {
            Self::NoCapacity => "the provider has no capacity, as spec.faults.noCapacity is set",
            Self::Unavailable(lack) => lack,
        }
    }
}

/// Every call may be repeated, by a later process too, and then changes nothing.
pub struct Providers {
    context: Context,
    pub agent: Arc<Agent>,
    simulated: Arc<dyn Runtime>,
    local: LocalSupply,
}

/// What the machine's Node will have as its `spec.providerID`.
pub fn provider_id(name: &str, spec: &InstanceSpec) -> Text {
    format!("{}:///{}/{name}", spec.machine.provider, spec.zone).into()
}

impl Providers {
    pub fn start(context: &Context, local: LocalSupply, equipment: Equipment) -> Self {
        Self {
            context: context.clone(),
            agent: Agent::start(context, equipment),
            simulated: Arc::new(Simulated::default()),
            local,
        }
    }

    async fn runtime(&self, machine: &Machine) -> Supply {
        if machine.provider == fleet::LOCAL { self.local.clone().await } else { Ok(self.simulated.clone()) }
    }

    /// The node that such a machine would be once it is ready.
    pub fn foresee(&self, name: &str, spec: &InstanceSpec) -> Node {
        let runtime = match spec.machine.provider.as_str() {
            fleet::LOCAL => self.local.peek().and_then(|supply| supply.as_ref().ok()),
            _ => Some(&self.simulated),
        };
        Agent::foresee(name, spec, runtime.map(|runtime| runtime.identity()))
    }

    pub async fn shortage(&self, group: &GroupSpec) -> Option<Shortage> {
        match self.runtime(&group.machine).await {
            Ok(_) => group.faults.no_capacity.then_some(Shortage::NoCapacity),
            Err(lack) => Some(Shortage::Unavailable(lack)),
        }
    }

    /// Sees to it that the machine runs and, in time, registers its Node.
    pub async fn run(&self, instance: &Typed<Instance>) -> Result<Next> {
        let launched = instance.meta().creation_timestamp.unwrap_or_default();
        let booted = time::after(launched, instance.spec.machine.boot_time());
        if instance.status.phase == fleet::InstancePhase::Booting {
            let group = self.context.cache.get::<InstanceGroup>("", &instance.spec.instance_group);
            if group.is_some_and(|group| group.spec.faults.never_register) {
                return Ok(Next::OnChange);
            } else if self.context.world.now() < booted {
                return Ok(Next::At(booted));
            }
        }
        // Where there is no runtime, the group says why.
        if let Ok(runtime) = self.runtime(&instance.spec.machine).await {
            self.agent.join(instance.name(), &instance.spec, &runtime).await?;
        }
        Ok(Next::OnChange)
    }

    /// Returns when the machine is gone. The caller removes its Node.
    pub async fn terminate(&self, instance: &Typed<Instance>) -> Result<()> {
        self.agent.leave(instance.name());
        match self.runtime(&instance.spec.machine).await {
            Ok(runtime) => runtime.leave(instance.name()).await,
            Err(_) => Ok(()),
        }
    }
}
