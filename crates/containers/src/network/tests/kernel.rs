//! Real packets between pods, nodes and the host.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::Ipv4Addr;

use coracle_model::Resource;
use futures_util::future::join_all;
use serde_json::json;
use simple_dns::TYPE;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::bench::{Bench, call, datagrams, exchange, is_silent, isolated};
use super::names::{query, resolve, summary};
use crate::network::{DNS_ADDRESS, Network};

const SERVICE: [u8; 4] = [10, 96, 0, 5];

#[test]
fn services_answer_pods_nodes_and_the_host() {
    isolated(async |folder, host| {
        let bench = Bench::start(&folder.join("network")).await;
        let (a, b, client) = (bench.pod("a", 1, 1).await, bench.pod("b", 2, 1).await, bench.pod("c", 1, 2).await);
        let (range, node, one) =
            (bench.network.range(), bench.network.node_namespace("1").unwrap(), bench.node_address(1));
        assert_eq!(call(&client.namespace, b.address, 8080).await, format!("b sees {}", client.address));
        assert_eq!(call(&host, a.address, 8080).await, format!("a sees {}", range.host()));
        assert_eq!(call(&host, one, 9001).await, format!("a sees {}", range.host()));
        assert_eq!(call(&a.namespace, Ipv4Addr::LOCALHOST, 8080).await, "a sees 127.0.0.1");

        bench.service(5, "", &[&a, &b]).await;
        let answers =
            async || BTreeSet::from_iter(join_all((0..40).map(|_| call(&client.namespace, SERVICE, 80))).await);
        assert_eq!(answers().await, ["a", "b"].map(|name| format!("{name} sees {}", client.address)).into());
        let service = bench.rig.object(Resource::SERVICES, "s5");
        bench.rig.client.edit(&service, |it| it["spec"]["sessionAffinity"] = "ClientIP".into()).await.unwrap();
        bench.rig.world.settle().await;
        let first = call(&client.namespace, SERVICE, 80).await;
        assert_eq!(answers().await, [first].into());

        bench.set_endpoints(5, &[&a]).await;
        assert_eq!(call(&a.namespace, SERVICE, 80).await, format!("a sees {one}"));
        assert_eq!(call(&node, SERVICE, 80).await, format!("a sees {one}"));
        assert_eq!(call(&host, bench.node_address(2), 30005).await, format!("a sees {}", bench.node_address(2)));
        let published = bench.rig.cache.object(&Resource::CONFIG_MAPS.key("kube-system", "coracle-network")).unwrap();
        assert_eq!(published.to_value()["data"]["loadBalancerRange"], range.load_balancers().to_string());
        let balancer = range.load_balancers().hosts().next().unwrap();
        let status = json!({"loadBalancer": {"ingress": [{"ip": balancer}]}});
        let service = bench.rig.object(Resource::SERVICES, "s5");
        bench.rig.client.edit_status(&service, |it| it["status"] = status.clone()).await.unwrap();
        bench.rig.world.settle().await;
        assert_eq!(call(&host, balancer, 80).await, format!("a sees {}", range.hub()));

        bench.set_endpoints(5, &[]).await;
        for (from, to) in [(&client.namespace, SERVICE.into()), (&node, SERVICE.into()), (&host, balancer)] {
            assert_eq!(call(from, to, 80).await, "connection refused");
        }
        let api = bench.network.api_listener().unwrap();
        let _connection = b.namespace.connect(([10, 96, 0, 1], 443).into()).await.unwrap();
        assert_eq!(tokio::net::TcpListener::from_std(api).unwrap().accept().await.unwrap().1.ip(), b.address);
    });
}

#[test]
fn a_udp_flow_follows_its_service() {
    isolated(async |folder, _| {
        let bench = Bench::start(&folder.join("network")).await;
        let (a, b, client) = (bench.pod("a", 1, 1).await, bench.pod("b", 2, 1).await, bench.pod("c", 1, 2).await);
        bench.service(5, "", &[&a]).await;
        let socket = datagrams(&client.namespace, 0);
        socket.connect("10.96.0.5:80").await.unwrap();
        assert_eq!(exchange(&socket, b"?").await.unwrap()[0], b'a');
        bench.set_endpoints(5, &[&b]).await;
        assert_eq!(exchange(&socket, b"?").await.unwrap()[0], b'b');
        bench.set_endpoints(5, &[]).await;
        assert_eq!(exchange(&socket, b"?").await, Err(ErrorKind::ConnectionRefused));
    });
}

#[test]
fn pods_resolve_the_clusters_names_and_the_hosts() {
    isolated(async |folder, host| {
        let bench = Bench::start(&folder.join("network")).await;
        let pod = bench.pod("a", 1, 1).await;
        let socket = datagrams(&pod.namespace, 0);
        socket.connect((DNS_ADDRESS, 53)).await.unwrap();
        let (inside, outside) = (query("kubernetes.default.svc.cluster.local", TYPE::A), query("example.com", TYPE::A));
        assert_eq!(summary(&exchange(&socket, &inside).await.unwrap()), "NoError 10.96.0.1");
        assert_eq!(summary(&exchange(&socket, &outside).await.unwrap()), "ServerFailure");

        let resolver = datagrams(&host, 53);
        tokio::spawn(async move {
            let mut query = [0; 512];
            let (length, client) = resolver.recv_from(&mut query).await.unwrap();
            resolver.send_to(&resolve(&query[..length]).unwrap(), client).await.unwrap();
        });
        assert_eq!(summary(&exchange(&socket, &outside).await.unwrap()), "NoError 192.0.2.80");

        let mut stream = pod.namespace.connect((DNS_ADDRESS, 53).into()).await.unwrap();
        stream.write_all(&[&[0, inside.len() as u8], &inside[..]].concat()).await.unwrap();
        let mut reply = vec![0; stream.read_u16().await.unwrap().into()];
        stream.read_exact(&mut reply).await.unwrap();
        assert_eq!(summary(&reply), "NoError 10.96.0.1");
    });
}

#[test]
fn a_partition_cuts_a_node_off_until_it_heals() {
    isolated(async |folder, host| {
        let bench = Bench::start(&folder.join("network")).await;
        let (a, b, neighbour) = (bench.pod("a", 1, 1).await, bench.pod("b", 2, 1).await, bench.pod("c", 1, 2).await);
        let instance = "metadata: {name: '1'}, spec: {instanceGroup: nodes, zone: a, providerID: one}";
        bench.rig.create(&format!("{{apiVersion: coracle.dev/v1alpha1, kind: Instance, {instance}}}")).await;
        let fault =
            "{apiVersion: coracle.dev/v1alpha1, kind: NodeFault, metadata: {name: '1'}, spec: {partitioned: true}}";
        let fault = bench.rig.create(fault).await;
        assert!(is_silent(&host, a.address, 8080).await && is_silent(&b.namespace, a.address, 8080).await);
        assert!(is_silent(&a.namespace, DNS_ADDRESS, 53).await);
        assert!(call(&neighbour.namespace, a.address, 8080).await.starts_with("a sees"));
        assert!(call(&host, b.address, 8080).await.starts_with("b sees"));
        bench.remove(&fault).await;
        assert!(call(&b.namespace, a.address, 8080).await.starts_with("a sees"));
    });
}

#[test]
fn a_policy_holds_from_a_pods_first_moment_and_through_a_restart() {
    isolated(async |folder, host| {
        let (folder, mut bench) = (folder.join("network"), Bench::start(&folder.join("network")).await);
        let head = "apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: it}";
        let from = "from: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: 8000, endPort: 8100}]";
        let policy = format!("{{{head}, spec: {{podSelector: {{matchLabels: {{app: db}}}}, ingress: [{{{from}}}]}}}}");
        let policy = bench.rig.create(&policy).await;
        let (stranger, db) = (bench.pod("stranger", 1, 2).await, bench.pod("db", 1, 1).await);
        assert!(is_silent(&stranger.namespace, db.address, 8080).await);
        let web = bench.pod("web", 2, 1).await;
        bench.service(5, "", &[&db]).await;

        let before = bench.network.nodes();
        // The simulated world cannot be restarted, so the same objects go into a new one.
        bench.rig.world.stop().await;
        let (old, rig) = (bench.rig, coracle_reconcile::rig::Rig::new(2).await);
        let mut copies = Vec::new();
        for object in [policy, old.object(Resource::SERVICES, "s5"), old.object(Resource::ENDPOINT_SLICES, "s5")] {
            copies.push(rig.client.create(object.to_value()).await.unwrap());
        }
        bench = Bench { network: Network::start(&folder, &rig).unwrap(), rig };
        assert_eq!(bench.network.nodes(), before);
        bench.network.add_pod("1", &db.object, db.address).await.unwrap();

        let node = bench.network.node_namespace("1").unwrap();
        for (from, to, port) in [(&web.namespace, SERVICE.into(), 80), (&node, db.address, 8080)] {
            assert!(call(from, to, port).await.starts_with("db sees"));
        }
        assert!(call(&db.namespace, stranger.address, 8080).await.starts_with("stranger sees"));
        assert!(is_silent(&stranger.namespace, SERVICE, 80).await && is_silent(&host, db.address, 8080).await);

        // A new pod takes the address of one that was allowed, and gains entry only by its labels.
        let heir = bench.pod("heir", 2, 1).await;
        assert!(is_silent(&heir.namespace, db.address, 8080).await);
        bench.rig.client.edit(&heir.object, |it| it["metadata"]["labels"]["app"] = "web".into()).await.unwrap();
        bench.rig.world.settle().await;
        assert!(call(&heir.namespace, db.address, 8080).await.starts_with("db sees"));
        bench.remove(&copies[0]).await;
        assert!(call(&host, db.address, 8080).await.starts_with("db sees"));
    });
}

#[test]
fn many_pods_come_and_go_together() {
    isolated(async |folder, host| {
        let bench = Bench::start(&folder.join("network")).await;
        let names: Vec<_> = (0..30).map(|number| format!("p{number}")).collect();
        let pods = join_all(names.iter().enumerate().map(|(number, name)| bench.pod(name, 1, number))).await;
        for (pod, name) in pods.iter().zip(&names) {
            assert!(call(&host, pod.address, 8080).await.starts_with(&format!("{name} ")));
        }
        let twice = pods[1..].iter().chain(&pods[1..]).map(|pod| bench.network.remove_pod("1", &pod.object.meta.uid));
        assert!(join_all(twice).await.iter().all(Result::is_ok));
        assert_eq!(bench.network.nodes()["1"], [pods[0].object.meta.uid.as_str()]);
        assert_eq!(call(&host, bench.node_address(1), 9001).await, "connection refused");

        let stray = bench.network.add_pod("2", &pods[1].object, pods[1].address).await.unwrap_err();
        assert!(stray.to_string().contains("is outside"), "{stray}");
        let container = "{name: c, image: i, ports: [{containerPort: 1, hostPort: 2, hostIP: 127.0.0.1}]}";
        let shy =
            format!("{{apiVersion: v1, kind: Pod, metadata: {{name: shy}}, spec: {{containers: [{container}]}}}}");
        let shy = bench.network.add_pod("1", &bench.rig.create(&shy).await, pods[1].address).await.unwrap_err();
        assert!(shy.to_string().contains("cannot be on loopback"), "{shy}");
        let (address, range) = bench.network.range().node(3).unwrap();
        assert!(bench.network.add_node("..", address, range).await.is_err());
        bench.network.remove_node("1").await.unwrap();
        assert!(!pods[0].namespace.path().exists());
        assert_eq!(call(&host, pods[0].address, 8080).await, "host unreachable");
    });
}
