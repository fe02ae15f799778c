//! What each verb comes to. Most faults are patches.

use coracle_cluster::faults::Fault;
use coracle_model::Resource;
use coracle_model::faults::{KERNEL_LOG, MAX_LINE_BYTES, StagedCheck};
use serde_json::{Value, json};

use super::{Action, Body, Deed, Targets, expectations, invariants};
use crate::claim::Sense;
use crate::flaw::{Flaw, Within};
use crate::format::{self, DriverFault, GroupFault, Log, Plugin, Span, Verb, VolumeFault};
use crate::site::Site;
use crate::stage::{Patch, Style, Subresource};

pub fn compile(verb: Verb, body: Body, expects_refusal: bool) -> Result<Action, Flaw> {
    let site = &body.library.site;
    let on_nodes = |nodes, deed| Ok((Targets::nodes(nodes, site)?, deed));
    let (targets, deed) = match verb {
        Verb::Apply(sources) => {
            return body.library.manifests(sources, body.outline, !expects_refusal).map(Action::Apply);
        }
        Verb::Sleep(Span(duration)) => return Ok(Action::Sleep(duration)),
        Verb::Assert(it) => return expectations(it, Sense::Presence, body).map(Action::Expect),
        Verb::Error(it) => return expectations(it, Sense::Absence, body).map(Action::Expect),
        Verb::Invariant(it) => return invariants(it, body).map(Action::Keep),
        Verb::Lift(id) => return Ok(Action::Lift(id)),
        Verb::Repeat(_) => Err(Flaw::new("`repeat` takes no other keys but `description`")),
        Verb::Patch(it) => patch(it, site, expects_refusal),
        Verb::Scale(it) => scale(it, site),
        Verb::Delete(it) => Targets::written(it.targets, site).map(|targets| {
            (targets, Deed::Delete { grace: it.grace_period.map(|it| it.0), waits: it.wait != Some(false) })
        }),
        Verb::Evict(it) => Ok((Targets::of_kind("pods", it.pods, it.limit, site)?.deliberate()?, Deed::Evict)),
        Verb::Cordon(nodes) => on_nodes(nodes, Deed::Patch(Patch::cordon(true))),
        Verb::Uncordon(nodes) => on_nodes(nodes, Deed::Patch(Patch::cordon(false))),
        Verb::Drain(nodes) => on_nodes(nodes, Deed::Drain),
        Verb::Partition(nodes) => on_nodes(nodes, Deed::Inject(Fault::Partition)),
        Verb::Heal(nodes) => on_nodes(nodes, Deed::Inject(Fault::Heal)),
        Verb::Kill(nodes) => on_nodes(nodes, Deed::Inject(Fault::Kill)),
        Verb::Log(Log { line, .. }) if line.len() > MAX_LINE_BYTES || line.trim_end().contains('\n') => {
            Err(Flaw::at("line", format!("give one line of up to {MAX_LINE_BYTES} bytes")))
        }
        Verb::Log(Log { nodes, line, to }) => {
            let fault = Fault::Log { log: to.as_deref().unwrap_or(KERNEL_LOG).into(), message: line.trim_end().into() };
            on_nodes(nodes, Deed::Inject(fault)).within("nodes")
        }
        Verb::Plugin(Plugin { nodes, path, exit, output }) => {
            let output = output.unwrap_or_default().into();
            let check = StagedCheck { plugin: path.into(), exit_code: exit.into(), output };
            on_nodes(nodes, Deed::Inject(Fault::Check(check))).within("nodes")
        }
        Verb::GroupFault(it) => group_fault(it, site),
        Verb::VolumeFault(it) => volume_fault(it, site),
        Verb::DriverFault(it) => driver_fault(it, site),
        Verb::Pick(it) => pick(it, site),
    }?;
    Ok(Action::On(Box::new(targets), deed))
}

type Compiled = Result<(Targets, Deed), Flaw>;

fn patch(written: format::Patch, site: &Site, expects_refusal: bool) -> Compiled {
    let (targets, body) = (Targets::written(written.targets, site)?, written.with);
    let style = match body {
        Value::Array(_) => Style::Json,
        _ if targets.kind.takes_strategic_patches() => Style::Strategic,
        _ => Style::Merge,
    };
    match style {
        _ if expects_refusal => {}
        Style::Json => drop(coracle_api::Patch::json(body.clone()).map_err(|error| Flaw::at("with", error))?),
        _ => targets.kind.layout().check(&mut body.clone()).within("with")?,
    }
    let subresource = written.subresource.map(|it| match it {
        format::Subresource::Status => Subresource::Status,
        format::Subresource::Resize => Subresource::Resize,
    });
    Ok((targets, Deed::Patch(Patch { style, body, subresource })))
}

fn scale(written: format::Scale, site: &Site) -> Compiled {
    let targets = Targets::written(written.targets, site)?;
    if !targets.kind.is_scalable {
        return Err(Flaw::at("kind", format!("a {} cannot be scaled", targets.kind.names.name)));
    }
    let patch = Patch::merge(json!({"spec": {"replicas": written.replicas}}));
    Ok((targets, Deed::Patch(Patch { subresource: Some(Subresource::Scale), ..patch })))
}

fn pick(written: format::Pick, site: &Site) -> Compiled {
    let format::Targets { objects, limit } = written.targets;
    let targets = Targets::of_kind(&objects.kind, objects.choice, limit.or(Some(1)), site)?;
    let path = field_path(written.field.as_deref().unwrap_or("metadata.name"));
    targets.kind.layout().check_path(path.iter().map(String::as_str)).within("field")?;
    Ok((targets, Deed::Pick(path)))
}

/// From `spec.containers[0].image` or `metadata.labels[a.io/b]`.
fn field_path(field: &str) -> Vec<String> {
    let pieces = field.split(']').flat_map(|piece| {
        let (dotted, bracketed) = piece.split_once('[').unwrap_or((piece, ""));
        dotted.split('.').chain([bracketed])
    });
    pieces.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

fn group_fault(GroupFault { group, no_capacity, never_register }: GroupFault, site: &Site) -> Compiled {
    let patch = json!({"spec": {"faults": {"noCapacity": no_capacity, "neverRegister": never_register}}});
    Ok((Targets::named(Resource::INSTANCE_GROUPS, group, None, site)?, Deed::Patch(Patch::merge(patch))))
}

fn volume_fault(fault: VolumeFault, site: &Site) -> Compiled {
    let (resource, name) = match (fault.claim, fault.volume, fault.class) {
        (Some(name), None, None) => (Resource::PERSISTENT_VOLUME_CLAIMS, name),
        (None, Some(name), None) => (Resource::PERSISTENT_VOLUMES, name),
        (None, None, Some(name)) => (Resource::STORAGE_CLASSES, name),
        _ => return Err(Flaw::new("give one of `claim`, `volume` and `class`")),
    };
    let key = |effect| format!("coracle.dev/{:?}-{effect}", fault.operation).to_lowercase();
    let annotations = json!({key("delay"): fault.delay.map(spelt), key("failure"): fault.failure});
    Ok((Targets::named(resource, name, fault.namespace, site)?, annotate(annotations)))
}

fn driver_fault(fault: DriverFault, site: &Site) -> Compiled {
    let delay = fault.registration_delay.map(spelt);
    let annotations =
        json!({"coracle.dev/withheld-from": fault.withheld_from, "coracle.dev/registration-delay": delay});
    Ok((Targets::named(Resource::CSI_DRIVERS, fault.driver, None, site)?, annotate(annotations)))
}

fn spelt(Span(duration): Span) -> String {
    format!("{}s", duration.as_secs_f64())
}

fn annotate(annotations: Value) -> Deed {
    Deed::Patch(Patch::merge(json!({"metadata": {"annotations": annotations}})))
}
