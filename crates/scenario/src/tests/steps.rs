//! What each verb does, and what its failure says.

use std::time::Duration;

use super::*;

pub const DEFINITION: &str = "\
- apply:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: widgets.shop.example}
    spec:
      group: shop.example
      scope: Namespaced
      names: {kind: Widget, plural: widgets, shortNames: [wd]}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              properties: {spec: {type: object, properties: {size: {type: integer, maximum: 5}}}}
";

#[test]
fn objects_are_picked_patched_refused_and_deleted() {
    passes(&format!(
        "{DEFINITION}{}",
        r#"
- pick: {kind: Node, field: "metadata.labels[kubernetes.io/hostname]"}
  as: host
- apply: {apiVersion: shop.example/v1, kind: Widget, metadata: {name: $host}, spec: {size: 1}}
- patch: {kind: wd, name: nodes-*, with: {spec: {size: 2}}}
- patch: {kind: wd, name: $host, with: [{op: replace, path: /spec/size, value: 9}]}
  refused: less than or equal to 5
- assert: {kind: Widget, name: $host, match: {spec: {size: 2}}}
- delete: {kind: Widget, name: $host}
- error: {kind: Widget, name: $host}
- assert: {kind: Pod, ready: true, match: {spec: {containers: [{resources: {requests: {cpu: 0.5}}}]}}}
- assert: {kind: Pod, cel: "objects.all(a, objects.exists_one(b, a.spec.nodeName == b.spec.nodeName))"}
- evict: {selector: app=web, limit: 2}
  refused: [disruption budget, needs 2 healthy pods]
"#
    ));
}

#[test]
fn lines_and_plugins_reach_the_problem_detector_and_events_outlast_their_objects() {
    passes(
        r#"
- apply:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: node-problem-detector-config, namespace: kube-system}
    data:
      ntp.json: |
        {"plugin": "custom", "source": "clock", "conditions": [{"type": "NTP", "reason": "Up", "message": "up"}],
         "rules": [{"type": "permanent", "condition": "NTP", "reason": "Down", "path": "/ntp.sh"}]}
- plugin: {nodes: {limit: 1}, path: ntp.sh, exit: 1}
  as: late
- assert: {kind: Node, name: $late, conditions: {NTP: true}}
- log: &hang {nodes: "*", line: "task docker:7 blocked for more than 120 seconds."}
- log: *hang
  id: again
- assert:
    - {event: TaskHung, count: 6}
    - {event: TaskHung, about: node/$late, since: again, count: 1}
    - {event: DockerHung, since: again, count: 0}
    - {metric: problem_counter, labels: {reason: TaskHung}, value: 6, rise: 3, since: again}
- delete: {kind: Event, name: "*"}
- assert: {event: DockerHung, count: 3}
"#,
    );
}

#[test]
fn faults_of_groups_and_drivers_last_until_they_are_left_out() {
    let test = passes(
        r#"
- apply: {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: ebs.csi.aws.com}}
- driverFault: {driver: ebs.csi.aws.com, withheldFrom: "*"}
- error: &registered {kind: CSINode, match: {spec: {drivers: [{name: ebs.csi.aws.com}]}}}
- driverFault: {driver: ebs.csi.aws.com}
- assert: *registered
- groupFault: {group: nodes, noCapacity: true}
- repeat: {times: 2, steps: [{kill: {group: nodes, limit: 1}}]}
- assert: [{kind: Node, count: 1}, {why: ig/nodes, reason: NoCapacity}]
  timeout: 2m
  for: 1m
- groupFault: {group: nodes}
- assert: {kind: Node, ready: true, count: 3}
"#,
    );
    assert_eq!(test.timeline.faults.len(), 6);
    assert!(test.timeline.samples.iter().any(|sample| sample.nodes == 1));
    assert_eq!(test.timeline.samples.last().unwrap().ready_nodes, 3);
}

#[test]
fn a_step_ends_at_the_instant_at_which_it_comes_true() {
    assert_eq!(passes("- assert: {kind: Pod, ready: true}").virtual_time, Some(Duration::from_secs(20)));
}

#[test]
fn an_invariant_sees_a_state_that_lasts_no_time_unless_it_is_lifted() {
    let invariant = "- invariant: {kind: Pod, cel: '!has(object.metadata.deletionTimestamp)', count: 3}\n  id: three\n";
    let deletion = "- delete: {kind: Pod, limit: 1, wait: false}\n- assert: {kind: Pod, ready: true, count: 3}";
    fails_with(&format!("{invariant}{deletion}"), &["the invariant on line 4", "at 0s, after a", "2 of"]);
    passes(&format!("{invariant}- lift: three\n{deletion}"));
}

#[test]
fn what_must_last_fails_when_it_ends() {
    fails_with("- error: {kind: Pod, ready: true}\n  for: 1m", &["for longer than 20s: no {kind: Pod, ready: true}"]);
    fails_with("- assert: {kind: Pod, ready: true}\n  for: 1m", &["now: ", "it is not ready"]);
}

#[test]
fn the_absence_of_what_has_never_been_does_not_pass() {
    fails_with("- error: {kind: deploy, name: wbe}", &["never been a Deployment wbe in default: did you mean web?"]);
    fails_with("- invariant: {kind: Pod, selector: app=wbe, count: {max: 1}}", &["never been a Pod with app=wbe"]);
    fails_with("- error: {kind: Pod, node: nowhere}\n  for: 1s", &["never been a node nowhere"]);
    fails_with("- error: {event: Killing, about: pod/db}", &["never been a Pod db"]);
    fails_with("- assert: {metric: sorrows, value: 0}", &["no series of sorrows"]);
    fails_with("- error: {why: deploy/db}", &["not found"]);
    fails_with("- error: {why: cluster, cause: deploy/wbe}", &["never been a Deployment wbe: did you mean web?"]);
    fails_with("- error: {why: cluster, namespace: defualt}", &["a namespace defualt: did you mean default?"]);
    fails_with("- error: {kind: Pod, cel: object.status.reason == 'Evicted'}", &["fails: no such key"]);
    passes("- error: [{kind: deploy, name: db, allowUnknown: true}, {event: Killing, about: pod/web-*}]");
    passes("- error: [{why: cluster, cause: deploy/web}, {why: cluster, cause: deploy/db, allowUnknown: true}]");
}

#[test]
fn a_slip_in_a_label_or_a_namespace_is_told_with_the_nearest() {
    fails_with("- error: {kind: Pod, selector: app=wbe}", &["with app=wbe in default: did you mean app=web?"]);
    fails_with("- kill: {hosting: {selector: app=wbe}}", &["on any node in default: did you mean app=web?"]);
    fails_with("- partition: {group: node}", &["did you mean coracle.dev/instance-group=nodes?"]);
    fails_with("- assert: {kind: Pod, namespace: defualt}", &["a namespace defualt: did you mean default?"]);
}

#[test]
fn a_write_that_should_be_refused_is_not_and_one_that_should_not_is() {
    fails_with("- scale: {kind: deploy, name: web, replicas: 1}\n  refused: quota", &["it was accepted"]);
    fails_with("- scale: {kind: deploy, name: wbe, replicas: 1}\n  refused: web", &["did you mean web?"]);
    fails_with("- patch: {kind: deploy, name: web, with: {spec: {replicas: -1}}}", &["spec.replicas: Invalid value"]);
}
