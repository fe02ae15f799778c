//! Sends requests through the proxy, and plays the pod that gets them.

use http::request::Builder;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::testbed::{POD, Testbed, to_websocket};

const CORE: &str = "/api/v1/namespaces/default";
const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi";

/// Reads as far as `end`, and answers.
async fn play(socket: &mut (impl AsyncRead + AsyncWrite + Unpin), end: &str, response: &str) -> String {
    let mut request = Vec::new();
    while !request.ends_with(end.as_bytes()) {
        request.push(socket.read_u8().await.unwrap());
    }
    socket.write_all(response.as_bytes()).await.unwrap();
    socket.flush().await.unwrap();
    String::from_utf8(request).unwrap()
}

async fn play_pod(bed: &Testbed, end: &str, response: &str) -> String {
    play(&mut bed.listener.accept().await.unwrap().0, end, response).await
}

#[tokio::test]
async fn a_request_reaches_the_pod_as_it_was_sent_but_for_its_credentials() {
    let bed = Testbed::new().await;
    let request = Builder::new().method("PUT").header("x-own", "kept").header("authorization", "Bearer secret");
    let request = request.header("impersonate-user", "secret").header("impersonate-group", "system:masters");
    let request = request.header("sec-websocket-protocol", "chat, base64url.bearer.authorization.k8s.io.secret");
    let path = format!("{POD}/proxy/a%2Fb//proxy/?q=%20");
    let moved = "HTTP/1.1 302 Found\r\nlocation: /login?x\r\nconnection: close\r\n\r\n";
    let (response, heard) = tokio::join!(bed.send(&path, request, "body"), play_pod(&bed, "\r\n\r\nbody", moved));
    assert!(heard.starts_with("PUT /a%2Fb//proxy/?q=%20 HTTP/1.1\r\n"), "{heard}");
    assert!(
        heard.contains("x-own: kept") && heard.contains("protocol: chat\r\n") && !heard.contains("secret"),
        "{heard}"
    );
    assert_eq!(response.status(), 302);
    assert_eq!(response.headers()[LOCATION], format!("{POD}/proxy/login?x"));
}

#[tokio::test]
async fn a_response_streams_and_one_that_is_cut_short_fails() {
    let bed = Testbed::new().await;
    let path = format!("{POD}:8080/proxy/");
    let pod = async {
        let (mut socket, _) = bed.listener.accept().await.unwrap();
        play(&mut socket, "\r\n\r\n", "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhi\r\n").await;
        socket
    };
    let (mut response, socket) = tokio::join!(bed.send(&path, Builder::new(), ""), pod);
    assert_eq!(response.frame().await.unwrap().unwrap().into_data().unwrap(), "hi");
    drop(socket);
    assert!(response.frame().await.unwrap().is_err());
}

#[tokio::test]
async fn an_upgrade_is_passed_through() {
    let bed = Testbed::new().await;
    let pod = async {
        let (mut socket, _) = bed.listener.accept().await.unwrap();
        let switch = "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n";
        assert!(play(&mut socket, "\r\n\r\n", switch).await.contains("upgrade: websocket"));
        play(&mut socket, "ping", "pong").await
    };
    let client = async {
        let mut socket = bed.upgrade(&format!("{POD}/proxy/chat"), to_websocket("chat")).await;
        play(&mut socket, "", "ping").await;
        play(&mut socket, "pong", "").await
    };
    assert_eq!(tokio::join!(pod, client), ("ping".into(), "pong".into()));
}

#[tokio::test]
async fn the_scheme_https_reaches_a_pod_whose_certificate_is_unknown() {
    let bed = Testbed::new().await;
    let pod = async {
        let tls = TlsAcceptor::from(Arc::new(bed.pki.tls().unwrap()));
        play(&mut tls.accept(bed.listener.accept().await.unwrap().0).await.unwrap(), "\r\n\r\n", OK).await
    };
    let path = format!("{CORE}/pods/https:web:/proxy?path=status");
    let (answer, heard) = tokio::join!(bed.answer(&path, Builder::new()), pod);
    assert_eq!(answer, "200 hi");
    assert!(heard.starts_with("GET /status?"), "{heard}");
}

#[tokio::test]
async fn a_service_leads_only_to_its_pods_that_run() {
    let bed = Testbed::new().await;
    let head = "apiVersion: v1\nmetadata: {name: shop, namespace: default}";
    bed.rig.create(&format!("{head}\nkind: Service\nspec: {{ports: [{{name: http, port: 80}}]}}")).await;
    let addresses =
        "[{ip: 10.0.0.2, targetRef: {name: ghost}}, {ip: 10.0.0.1, targetRef: {name: web}}, {ip: 10.0.0.3}]";
    let forged = "{addresses: [{ip: 10.0.0.9, targetRef: {name: web}}], ports: [{name: forged, port: 8080}]}";
    let subsets = format!("[{{addresses: {addresses}, ports: [{{name: http, port: 8080}}]}}, {forged}]");
    bed.rig.create(&format!("{head}\nkind: Endpoints\nsubsets: {subsets}")).await;
    for name in ["shop:80", "shop:http", "http:shop:http"] {
        let path = format!("{CORE}/services/{name}/proxy/");
        assert_eq!(tokio::join!(bed.answer(&path, Builder::new()), play_pod(&bed, "\r\n\r\n", OK)).0, "200 hi");
    }
    for (name, complaint) in [
        ("shop", "no endpoints available for service"),
        ("shop:forged", "no endpoints available for service"),
        ("shop:81", "no service port 81 found for service"),
    ] {
        let answer = bed.answer(&format!("{CORE}/services/{name}/proxy/"), Builder::new()).await;
        assert!(answer.starts_with("503") && answer.contains(complaint), "{answer}");
    }
}

#[tokio::test]
async fn the_root_is_redirected_and_the_rest_is_answered_or_refused() {
    let bed = Testbed::new().await;
    let response = bed.send(&format!("{POD}/proxy?a=b"), Builder::new(), "").await;
    assert_eq!(response.status(), 301);
    assert_eq!(response.headers()[LOCATION], format!("{POD}/proxy/?a=b"));
    for (path, code, part) in [
        ("namespaces/default/pods/web:81/proxy/", "503", "error trying to reach service: connection refused"),
        ("namespaces/default/pods/ftp:web:81/proxy/", "400", "invalid pod request"),
        ("namespaces/default/pods/ghost/proxy/", "400", "is simulated"),
        ("namespaces/proxy/pods/proxy/proxy/", "404", r#"pods \"proxy\" not found"#),
        ("nodes/n1/proxy/healthz", "200", "ok"),
        ("nodes/n1:10250/proxy/pods", "200", r#""name":"web""#),
        ("nodes/n1/proxy/configz", "404", "no kubelet"),
        ("nodes/n2/proxy/healthz", "404", "not found"),
        ("", "200", "ServiceProxyOptions"),
    ] {
        let answer = bed.answer(&format!("/api/v1/{path}"), Builder::new()).await;
        assert!(answer.starts_with(code) && answer.contains(part), "{path}: {answer}");
    }
    let request = Builder::new().method("DELETE").header("impersonate-user", "eve");
    assert!(bed.answer(&format!("{POD}/proxy/"), request).await.contains(r#"cannot delete resource \"pods/proxy\""#));
}
