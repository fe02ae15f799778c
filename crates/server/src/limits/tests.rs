//! The limits' accounts, in virtual time. The interop tests show them over the wire.

use futures_util::FutureExt;
use http_body_util::BodyExt;

use super::*;
use crate::reply;
use crate::route::Route;

const MAPS: &str = "/api/v1/namespaces/a/configmaps";
const TIGHT: Limits =
    Limits { reads: 2, writes: 2, heartbeats: 3, streams: 1, connections: 1, body_bytes: 1, reply_bytes: 1 };

fn seat(load: &Load, method: &str, uri: &str, size: usize) -> Result<Seat> {
    let request = http::Request::builder().method(method).uri(uri).header(CONTENT_LENGTH, size);
    let head = request.body(()).unwrap().into_parts().0;
    let Route::Resource(path) = Route::parse(head.uri.path()) else { panic!("{uri}") };
    load.seat(&head, &path, &Query::parse(head.uri.query().unwrap_or_default()))
}

fn is_refused<T>(outcome: Result<T>, limit: &str) -> bool {
    outcome.is_err_and(|error| error.reason == Reason::TooManyRequests && error.message.contains(limit))
}

#[test]
fn each_sort_of_request_has_room_of_its_own() {
    let (load, watch) = (Load::new(TIGHT), format!("{MAPS}?watch=true"));
    let sorts = [
        (vec![("GET", MAPS), ("GET", "/apis/coordination.k8s.io/v1/leases")], "reads"),
        (vec![("POST", watch.as_str()), ("PATCH", "/api/v1/nodes/n")], "writes"),
        (vec![("GET", watch.as_str())], "watches"),
        (
            vec![
                ("PUT", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n"),
                ("GET", "/api/v1/nodes/n"),
                ("PATCH", "/api/v1/nodes/n/status"),
            ],
            "heartbeats",
        ),
    ];
    for _twice_since_seats_come_back in 0..2 {
        let mut seats = Vec::new();
        for (requests, limit) in &sorts {
            seats.extend(requests.iter().map(|(method, uri)| seat(&load, method, uri, 0).unwrap()));
            assert!(requests.iter().all(|(method, uri)| is_refused(seat(&load, method, uri, 0), limit)), "{limit}");
        }
    }
}

#[test]
fn large_bodies_crowd_out_only_each_other() {
    let load = Load::new(Limits { writes: 0, ..TIGHT });
    let first = seat(&load, "POST", MAPS, usize::MAX).unwrap();
    assert!(is_refused(seat(&load, "POST", MAPS, SMALL_BYTES + 1), "large bodies"));
    assert!(seat(&load, "POST", MAPS, SMALL_BYTES).is_ok());
    drop(first);
    assert!(seat(&load, "POST", MAPS, SMALL_BYTES + 1).is_ok());
}

#[tokio::test]
async fn a_large_reply_counts_until_its_bytes_are_gone_and_has_a_deadline() {
    let (load, world, hang_up) = (Load::new(TIGHT), World::simulated(1), Arc::new(Notify::new()));
    let send = |method, size| {
        let response = load.send(seat(&load, method, MAPS, 0)?, reply::bytes("text/plain", vec![0; size]));
        response.map(|response| with_deadline(response, &world, &hang_up))
    };
    let unread = send("GET", SMALL_BYTES + 1).unwrap().into_body().frame().await;
    assert!(is_refused(send("GET", SMALL_BYTES + 1), "large replies"));
    assert!(send("GET", SMALL_BYTES).is_ok() && send("POST", SMALL_BYTES + 1).is_ok());
    drop(unread);
    world.advance(PATIENCE * 2).await;
    assert!(hang_up.notified().now_or_never().is_none());

    let _stalled = send("GET", SMALL_BYTES + 1).unwrap();
    world.advance(PATIENCE * 2).await;
    assert!(hang_up.notified().now_or_never().is_some());
}
