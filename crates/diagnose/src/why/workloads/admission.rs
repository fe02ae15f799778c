//! Why the API server refuses a workload's pods.

use coracle_api::quota::{Amounts, Footprint, Quota};
use coracle_model::json::Json;
use coracle_model::{Key, Object, Quantity, Resource, Text, conditions};
use serde_json::json;

use crate::why::action::{Action, shell};
use crate::why::prose;
use crate::why::stage::Stage;
use crate::why::trial::{Goal, Pace};
use crate::why::trouble::{Cause, Proposal};

/// A quota is raised for so many pods at most.
const MOST_MISSING: i64 = 100_000;

/// `maker` creates the pods: for a Deployment, its newest ReplicaSet.
pub fn refusal(stage: &Stage, workload: &Key, maker: &Object) -> Option<Cause> {
    let manifest = maker.to_value();
    let condition = conditions::find(&manifest["status"], "ReplicaFailure").filter(|it| it["status"] == "True");
    let has_condition = [Resource::DEPLOYMENTS, Resource::REPLICA_SETS, Resource::REPLICATION_CONTROLLERS]
        .contains(&maker.key.resource);
    let event = || {
        stage
            .event(maker, &["FailedCreate", "SuccessfulCreate"])
            .filter(|it| it.reason == "FailedCreate" && !has_condition)
    };
    let said = condition.map(|it| it["message"].text()).or_else(|| Some(&event()?.message))?;
    Some(classify(stage, workload, said).detail([format!("The API server says: {}", prose::quoted(said))]))
}

fn between<'a>(text: &'a str, opening: &str, closing: &str) -> Option<&'a str> {
    text.split_once(opening)?.1.split(closing).next()
}

fn classify(stage: &Stage, workload: &Key, said: &str) -> Cause {
    let (name, namespace) = (stage.name(workload), &workload.namespace);
    let near = |resource: Resource, name: &str| resource.key(namespace.clone(), name);
    if let Some(quota) = between(said, "exceeded quota: ", ",") {
        exceeded_quota(stage, workload, &near(Resource::RESOURCE_QUOTAS, quota), said)
    } else if let Some((quota, wanted)) = between(said, "failed quota: ", ":").zip(between(said, "must specify ", "\n"))
    {
        let message = format!("quota {quota} admits only pods that state {wanted}, and those of {name} do not");
        let cause =
            Cause::new(workload, "QuotaNeedsResources", message).at("spec.template.spec.containers[*].resources");
        cause.advise(
            "State them for each container, or give the namespace a LimitRange with defaults",
            Action::default(),
        )
    } else if let Some(account) = between(said, "serviceaccount \"", "\" not found") {
        let key = near(Resource::SERVICE_ACCOUNTS, account);
        let others = stage.snapshot.objects(key.resource, namespace).map(|it| it.name().as_str());
        let nearest = prose::nearest(account, others).map(str::to_owned);
        let message =
            format!("{} does not exist, so {name} can make no pod{}", stage.name(&key), prose::suggestion(&nearest));
        let create = stage.kubectl(namespace, &["create", "serviceaccount", account]);
        Cause::new(&key, "MissingReference", message).advise("Create it", Action::command(create))
    } else if let Some(level) = between(said, "violates PodSecurity \"", "\"") {
        let message =
            format!("namespace {namespace} enforces the pod security level {level}, which the pods of {name} break");
        let cause = Cause::new(workload, "PodSecurity", message).at("spec.template.spec");
        cause.advise(
            "Set the security context as the refusal asks, or lower the namespace's pod-security.kubernetes.io/enforce",
            Action::default(),
        )
    } else if let Some(class) = between(said, "no PriorityClass with name ", " ") {
        let message = format!("{name} names the PriorityClass {class}, which does not exist");
        Cause::new(workload, "MissingReference", message).at("spec.template.spec.priorityClassName")
    } else if let Some(hook) = between(said, "failed calling webhook \"", "\"") {
        let service = between(said, "https://", ".svc").and_then(|host| host.split_once('.'));
        let subject =
            service.map_or_else(|| workload.clone(), |(name, namespace)| Resource::SERVICES.key(namespace, name));
        let cause = Cause::new(
            &subject,
            "WebhookUnreachable",
            format!("the admission webhook {hook} does not answer, so no pod that it covers can be made"),
        );
        let ask = shell(["coracle", "why", &format!("service/{}", subject.name), "-n", &subject.namespace]);
        cause.advise(
            "Mend its server, or delete its configuration if it is left over",
            Action { commands: service.map(|_| ask).into_iter().collect(), ..Action::default() },
        )
    } else if said.contains(" usage per ") || said.contains("limit to request ratio") {
        let message = format!("a LimitRange of namespace {namespace} refuses the resources of {name}");
        Cause::new(workload, "LimitRange", message).at("spec.template.spec.containers[*].resources")
    } else {
        let judge = between(said, "admission webhook \"", "\"").map(|it| format!("the admission webhook {it}"));
        let judge = judge.or_else(|| {
            between(said, "ValidatingAdmissionPolicy '", "'").map(|it| format!("the admission policy {it}"))
        });
        let message = format!("{} refuses the pods of {name}", judge.as_deref().unwrap_or("the API server"));
        Cause::new(workload, "AdmissionRefused", message).at("spec.template")
    }
}

fn exceeded_quota(stage: &Stage, workload: &Key, quota: &Key, said: &str) -> Cause {
    let amounts = |opening| {
        let pairs =
            between(said, opening, ", ").unwrap_or_default().split(',').filter_map(|pair| pair.trim().split_once('='));
        Amounts::from_iter(pairs.filter_map(|(name, amount)| Some((name.into(), amount.parse::<Quantity>().ok()?))))
    };
    let (requested, used, limited) = (amounts("requested: "), amounts("used: "), amounts("limited: "));
    let replicas = super::replicas_of(stage, workload);
    let present = stage.family(workload).iter().filter(|pod| pod.is_active()).count() as i64;
    let missing = (replicas - present).clamp(1, MOST_MISSING);
    let used_of = |name: &Text| used.get(name).copied().unwrap_or_default();
    let limits =
        prose::some_of(limited.iter().map(|(name, limit)| format!("{name} to {limit}, with {} used", used_of(name))));
    let message = format!("{} limits {limits}, so {} can make no more pods", stage.name(quota), stage.name(workload));
    let pause =
        "The controller pauses longer after each refusal, so once there is room the pods may take minutes to come";
    let mut cause = Cause::new(quota, "QuotaExceeded", message).at("spec.hard").detail([pause.to_owned()]);

    let summary = format!("Raise it to take {}", prose::count(missing, "more pod"));
    let raise = stage.patch(quota, json!({"spec": {"hard": raised(stage, workload, quota, requested, used, missing)}}));
    // A trial does not give pods the defaults of a LimitRange.
    let has_defaults = stage.snapshot.objects(Resource::LIMIT_RANGES, &workload.namespace).next().is_some();
    let goal = (super::is_scalable(workload) && !has_defaults).then(|| Goal::Runs(vec![workload.clone()]));
    let mut ideas = vec![(summary.clone(), raise.clone())];
    let pace = Pace::of(stage, workload, replicas);
    if workload.resource == Resource::DEPLOYMENTS && present >= replicas && pace.unavailable == 0 {
        cause
            .details
            .push("The rollout needs room for one more pod, as maxUnavailable is or rounds down to 0".to_owned());
        ideas.push(pace.eased(stage, workload));
    }
    let propose = |(summary, action)| Proposal { summary, action, goal: goal.clone(), is_last_resort: false };
    cause.proposals.extend(ideas.into_iter().map(propose));
    cause.advise(summary, raise).last_resort()
}

/// The limits that `missing` more pods need. A refusal names only those that the very next pod exceeds.
fn raised(stage: &Stage, workload: &Key, quota: &Key, requested: Amounts, mut used: Amounts, missing: i64) -> Amounts {
    let mut each = Footprint::of(Resource::PODS, &stage.manifest(workload)["spec"]["template"]).amounts;
    let known = stage.snapshot.get::<Quota>(&quota.namespace, &quota.name);
    let limit = |name: &Text| known.as_ref().and_then(|it| it.spec.hard.get(name)).copied();
    each.retain(|name, _| limit(name).is_some());
    each.extend(requested);
    used.extend(known.iter().flat_map(|it| it.status.used.clone()));
    let needed = |(name, each): (Text, Quantity)| {
        let sum = (0..missing).fold(used.get(&name).copied().unwrap_or_default(), |sum, _| sum + each);
        (Some(sum) > limit(&name)).then_some((name, sum))
    };
    each.into_iter().filter_map(needed).collect()
}
