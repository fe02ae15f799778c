//! What a pod's containers add up to.

use super::*;

fn container(cpu: &str) -> Value {
    json!({"resources": {"requests": {"cpu": cpu}}})
}

#[test]
fn an_init_container_runs_beside_the_sidecars_before_it() {
    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "200m"}}});
    let total =
        |init: Value| pod("web", json!({"initContainers": init, "containers": [container("300m")]})).requests.cpu;
    assert_eq!(total(json!([container("1"), sidecar])), 1000);
    assert_eq!(total(json!([sidecar, container("1")])), 1200);
    assert_eq!(total(json!([sidecar, container("100m")])), 500);
}

#[test]
fn pod_level_requests_replace_the_sum_and_overhead_adds_to_them() {
    let containers = json!([{"resources": {"requests": {"cpu": "1", "memory": "1Ki"}}}]);
    let spec = json!({"containers": containers, "resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "10m"}});
    let requests = &pod("web", spec).requests;
    assert_eq!((requests.cpu, requests.memory, requests.pods), (2010, 1024, 1));
}

#[test]
fn a_limit_stands_for_a_request_that_a_template_leaves_out() {
    let resources = json!({"requests": {"cpu": "1"}, "limits": {"cpu": "2", "example.com/gpu": "3"}});
    let requests = &pod("web", json!({"containers": [{"resources": resources}]})).requests;
    assert_eq!((requests.cpu, requests.get("example.com/gpu")), (1000, 3));
}

#[test]
fn scoring_presumes_a_request_only_where_none_is_stated() {
    assert_eq!(pod("web", json!({"containers": [container("0"), {}]})).footprint.presumed, [100, 400 << 20]);
}

#[test]
fn absurd_requests_fit_nowhere_and_leave_no_trace() {
    let huge = pod("huge-1", json!({"containers": [container("8Ei"), container("8Ei")]}));
    let mut snapshot = cluster(&["a1"]);
    assert!(fitting(&snapshot, &huge).is_empty());
    for name in ["huge-1", "huge-2", "huge-3"] {
        snapshot.add_pod(huge.sibling(name), "a1");
        assert_eq!(snapshot.scores(&pod("web", json!({}))).len(), 1);
    }
    for name in ["huge-1", "huge-2", "huge-3"] {
        snapshot.remove_pod(&key(name));
    }
    assert_eq!(snapshot.host("a1").unwrap().usage.requested.cpu, 0);
}

#[test]
fn pod_level_requests_weigh_in_scoring_only_once_the_pod_is_placed() {
    let containers = json!([{"resources": {"requests": {"memory": "1Ki"}}}, {}]);
    let footprint = &pod("web", json!({"containers": containers, "resources": {"requests": {"cpu": "2"}}})).footprint;
    assert_eq!([footprint.presumed, footprint.placed], [[200, 1024 + (200 << 20)], [2000, 1024]]);
}
