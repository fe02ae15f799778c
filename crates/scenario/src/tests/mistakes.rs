//! What is refused before anything runs.

use super::*;
use crate::site::Site;

fn complaint(scenario: &str) -> String {
    let (folder, options) = folder_with(scenario);
    match run(&options, &()) {
        Err(Error::Invalid(text)) => text.replace(&format!("{}/", folder.path().display()), ""),
        _ => format!("no complaint about {scenario}"),
    }
}

const WRONG_STEPS: &str = r#"
asert: {kind: Pod}
    asert: unknown key: did you mean assert?
assert: {knd: Pod}
    assert.knd: unknown key: did you mean kind?
assert: {evnt: Pulled}
    assert.evnt: unknown key: did you mean event?
assert: {name: web}
    assert: `kind`, `event`, `metric`, `validate` or `why` is missing
assert: {kind: Pod, timeout: 5m}
    assert.timeout: `timeout` is a key of a step
assert: {kind: Pod, selector: }
    assert.selector: expected text, not nothing
{kill: '*', as: n}
    as: expected text, not false: put it in quotes
assert: []
    assert: the list is empty
{sleep: 1s, heal: a}
    `heal` and `sleep` are two steps
description: a
    a step needs one of apply, patch
sleep: 30
    sleep: expected a duration such as 30s, 5m or 1h30m, not 30
sleep: soon
    sleep: "soon" is not a duration
{sleep: 1s, for: 1s}
    for: `for` does not apply to `sleep`
assert: {validate: pases}
    assert.validate: "pases" is not allowed: did you mean passes?
assert: {kind: Deploymnet}
    assert.kind: the cluster has no kind "Deploymnet": did you mean Deployment?
assert: {kind: deploy, ready: true}
    assert.ready: `ready` does not apply to the kind Deployment
assert: {kind: Pod, count: {min: 0}}
    assert.count: this always holds
assert: {kind: Pod, count: {min: 3, max: 2}}
    assert.count: `min` is above `max`
assert: {kind: Pod, count: -1}
    assert.count: it must be at least 0
error: [{kind: Pod}, {kind: Pod, match: {status: {phse: Failed}}}]
    error[1].match.status.phse: unknown field: did you mean phase?
error: {kind: Pod, match: {status: {phase: Faild}}}
    error.match.status.phase: "Faild" is not allowed: did you mean Failed?
error: {kind: Pod, match: {status: {conditions: [{status: True}]}}}
    error.match.status.conditions[0].status: expected text: write it in quotes
error: {kind: Pod, cel: has(object.spec.nodename)}
    error.cel: nodename: unknown field: did you mean nodeName?
error: {kind: Pod, cel: "true"}
    error.cel: it must use either `object` or `objects`
error: {kind: Node, conditions: {KernelDedlock: true}}
    error.conditions: unknown condition "KernelDedlock": did you mean KernelDeadlock?
assert: {event: FailedSchedulng}
    assert.event: unknown event reason "FailedSchedulng": did you mean FailedScheduling?
error: {event: Sorrow}
    error.event: unknown event reason "Sorrow", so its absence shows nothing
error: {why: cluster, reason: NoRom}
    error.reason: unknown reason "NoRom": did you mean NoRoom?
assert: {metric: problem_countr, value: 0}
    assert.metric: unknown metric "problem_countr": did you mean problem_counter?
assert: {event: Pulled, since: then}
    assert.since: no earlier step has `id: then`
invariant: {validate: passes}
    invariant: an invariant is about objects or events
lift: serving
    lift: no invariant in force has `id: serving`
heal: $lost
    heal: no earlier step has `as: lost`
kill: {}
    kill: say which are meant
delete: {kind: Pod}
    delete: say which are meant
scale: {kind: Pod, name: a, replicas: 1}
    scale.kind: a Pod cannot be scaled
patch: {kind: ig, name: nodes, with: {spec: {maxSise: 1}}}
    patch.with.spec.maxSise: unknown field: did you mean maxSize?
{pick: {kind: Pod, field: "spec.containers[0].imag"}, as: a}
    pick.field: imag: unknown field: did you mean image?
apply: wbe.yaml
    there is no file wbe.yaml: did you mean web.yaml?
apply: {apiVersion: v1, kind: Deployment}
    apply.apiVersion: Deployment is served as apps/v1
apply: {apiVersion: v1, kind: Pod, metadata: {name: a, lables: {}}}
    apply.metadata.lables: unknown field: did you mean labels?
repeat: {times: 400, steps: [{repeat: {times: 400, steps: [{sleep: 1s}]}}]}
    this makes more than 100000 steps
"#;

#[test]
fn a_wrong_step_is_told_with_its_line_and_the_nearest_word() {
    let lines = Vec::from_iter(WRONG_STEPS.trim().lines().map(str::trim));
    let told = lines.chunks(2).map(|pair| (pair[1], complaint(&with_steps(&format!("- sleep: 1s\n- {}", pair[0])))));
    let wrong = Vec::from_iter(told.filter(|(wanted, told)| !told.starts_with("a.yaml:5: ") || !told.contains(wanted)));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_wrong_step_is_told_at_once_on_the_line_of_its_field() {
    let steps = "- assert:\n    kind: Pod\n    match:\n      spec:\n        node: a\n  as: a\n- heal: $a\n- heal: $b";
    let told = complaint(&with_steps(steps));
    assert_eq!(Vec::from_iter(told.lines().map(|line| &line[..9])), ["a.yaml:8:", "a.yaml:11"], "{told}");
}

#[test]
fn a_wrong_file_is_never_passed_over() {
    for (scenario, told) in [
        ("scenario: a\nstep: []", "a.yaml:2: step: unknown key: did you mean steps?"),
        ("replicas: 3", "a.yaml:1: replicas: unknown key"),
        ("kind: Test\nsteps: []", "a.yaml:1: kind: unknown key"),
        ("- sleep: 1s", "a.yaml:1: expected a scenario, not a list"),
        ("scenario: a\nsteps:\n\t- sleep: 1s", "a.yaml:3: "),
        ("scenario: a\nscenario: b", "a.yaml:2: "),
        ("{scenario: a, steps: [sleep: 1s]}\n---\n{scenario: a, steps: [sleep: 1s]}", "a.yaml:3: scenario: another"),
        ("# nothing", "holds no scenario"),
    ] {
        assert!(complaint(scenario).contains(told), "{}", complaint(scenario));
    }
}

#[test]
fn the_fields_of_a_kind_that_the_scenario_defines_are_checked() {
    let steps = format!("{}- error: {{kind: wd, match: {{spec: {{sise: 1}}}}}}", steps::DEFINITION);
    assert!(complaint(&with_steps(&steps)).ends_with("error.match.spec.sise: unknown field: did you mean size?"));
}

#[test]
fn faults_and_too_many_nodes_are_refused_for_another_cluster() {
    let mut site = Site { live_nodes: Some(2), ..Site::simulated() };
    site.kinds.retain(|kind| kind.resource().group() != "coracle.dev");
    let told = |scenario: &str| {
        let (_folder, options) = folder_with(scenario);
        script::find(&options.paths, &mut Vec::new()).remove(0).finish(&site).err().unwrap_or_default().concat()
    };
    assert_eq!(told(&with_steps("- drain: a")), "");
    assert!(told(&with_steps("- kill: a")).ends_with(":4: kill: only a coracle cluster can be given faults"));
    assert!(told("{scenario: a, cluster: {nodes: 3}, steps: [sleep: 1s]}").ends_with("the live cluster has only 2"));
}

#[test]
fn a_twin_needs_its_dump_and_has_no_size() {
    let about = |cluster: &str| complaint(&format!("scenario: a\ncluster: {cluster}\nsteps: [{{sleep: 1s}}]"));
    assert!(about("{from: absent.json}").contains(":2: from: there is no file absent.json"));
    assert!(about("{from: web.yaml, nodes: 2}").contains(":2: nodes: a twin has the nodes of its original"));
}
