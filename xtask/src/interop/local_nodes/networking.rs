//! Services, DNS, policies, and calls to and from the API.

use std::{collections::BTreeSet, fs, net::Ipv4Addr};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::lab::{Lab, STAY};
use crate::{
    busybox,
    interop::{
        expect,
        mock::{Mock, Reply},
        webhooks,
    },
};

pub async fn two_replicas_on_two_nodes_answer_a_third_pod_by_name(lab: &Lab<'_>) -> Result<()> {
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    let spec = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}});
    lab.deploy("web", 2, lab.server(json!({})), spec).await?;
    let nodes = lab.get("pods -l app=web", ".items[*].spec.nodeName").await?;
    ensure!(BTreeSet::from_iter(nodes.split(' ')).len() == 2, "the replicas are on {nodes}");
    lab.kubectl.run("expose deployment web --port 8080 --target-port 80").await?;
    lab.kubectl.run("expose deployment web --port 80 --name headless --cluster-ip None").await?;

    lab.start("client", lab.container("main", STAY, json!({})), json!({})).await?;
    for replica in lab.get("pods -l app=web", ".items[*].metadata.name").await?.split(' ') {
        lab.soon_in("client", &format!("wget -qO- web:8080 | grep {replica}")).await?;
    }
    for address in lab.get("pods -l app=web", ".items[*].status.podIP").await?.split(' ') {
        lab.soon_in("client", &format!("nslookup headless.default.svc.cluster.local | grep -w {address}")).await?;
    }
    Ok(())
}

pub async fn the_host_reaches_node_ports_load_balancers_and_host_ports(lab: &Lab<'_>) -> Result<()> {
    lab.start("front", lab.server(json!({"ports": [{"containerPort": 80, "hostPort": 8081}]})), json!({})).await?;
    lab.kubectl.run("expose pod front --port 8080 --target-port 80 --type LoadBalancer").await?;
    let balancer = ".status.loadBalancer.ingress[0].ip";
    lab.wait("service/front", &format!("jsonpath={{{balancer}}}")).await?;
    lab.soon_answers(&format!("{}:8080", lab.get("service/front", balancer).await?), "front").await?;

    let port = lab.get("service/front", ".spec.ports[0].nodePort").await?;
    for node in lab.get("nodes", r#".items[*].status.addresses[?(@.type=="InternalIP")].address"#).await?.split(' ') {
        lab.soon_answers(&format!("{node}:{port}"), "front").await?;
    }
    lab.soon_answers(&format!("{}:8081", lab.get("pod/front", ".status.hostIP").await?), "front").await
}

pub async fn each_node_answers_a_health_check_and_prefers_its_zone(lab: &Lab<'_>) -> Result<()> {
    let nodes = lab.get("nodes", ".items[*].metadata.name").await?;
    let (east, west) = nodes.split_once(' ').context("there is only one node")?;
    for (pod, node) in [("east", east), ("west", west)] {
        lab.kubectl.run(&format!("label node {node} topology.kubernetes.io/zone={pod} --overwrite")).await?;
        lab.start(pod, lab.server(json!({})), json!({"nodeName": node})).await?;
    }
    lab.kubectl.run("label pod east west tier=near").await?;
    let spec = json!({
        "selector": {"tier": "near"}, "ports": [{"port": 80}], "trafficDistribution": "PreferClose",
        "type": "LoadBalancer", "externalTrafficPolicy": "Local",
    });
    lab.create(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "near"}, "spec": spec})).await?;
    lab.soon_in("west", r#"test "$(for _ in $(seq 12); do wget -qO- near; done | grep -c west)" = 12"#).await?;

    let port = lab.get("service/near", ".spec.healthCheckNodePort").await?;
    let check = format!("{}:{port}", lab.get("pod/west", ".status.hostIP").await?);
    lab.soon_in("east", &format!(r#"wget -qO- {check} | grep '"localEndpoints":1'"#)).await?;
    lab.kubectl.run("label pod west tier-").await?;
    lab.soon_in("east", &format!("wget -qO- {check} 2>&1 | grep 'Service Unavailable'")).await?;
    lab.soon_in("west", "wget -qO- near | grep east").await?;
    lab.kubectl.run("delete service near").await?;
    lab.soon_in("east", &format!("wget -qO- {check} 2>&1 | grep refused")).await
}

const CREATE_POLICY: &str = "create -f policy.json --warnings-as-errors";

fn vault_policy() -> Value {
    let pods = |app| json!({"matchLabels": {"app": app}});
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "vault"},
        "spec": {"podSelector": pods("vault"), "ingress": [{"from": [{"podSelector": pods("friend")}]}]},
    })
}

pub async fn a_network_policy_warns_of_simulated_pods(lab: &Lab<'_>) -> Result<()> {
    lab.kubectl.write("policy.json", &vault_policy().to_string())?;
    lab.kubectl.refuses(CREATE_POLICY, &["enforced on local nodes alone"]).await?;
    lab.kubectl.run("delete -f policy.json").await.map(drop)
}

pub async fn a_network_policy_lets_in_only_whom_it_names(lab: &Lab<'_>) -> Result<()> {
    let idle = |name| lab.start(name, lab.container("main", STAY, json!({})), json!({}));
    tokio::try_join!(lab.start("vault", lab.server(json!({})), json!({})), idle("friend"), idle("stranger"))?;
    let call = format!("timeout 2 wget -qO- {}", lab.address("vault").await?);
    lab.soon_in("stranger", &call).await?;

    lab.kubectl.write("policy.json", &vault_policy().to_string())?;
    lab.kubectl.run(CREATE_POLICY).await?;
    lab.soon_in("stranger", &format!("! {call}")).await?;
    lab.soon_in("friend", &call).await?;
    lab.kubectl.run("label pod stranger app=friend --overwrite").await?;
    lab.soon_in("stranger", &call).await
}

pub async fn a_pod_lists_pods_with_its_own_token(lab: &Lab<'_>) -> Result<()> {
    lab.kubectl.run("create serviceaccount operator").await?;
    let program = lab.kubectl.program().display().to_string();
    let mut files = vec![("kubectl", program.clone(), "/bin/kubectl".to_owned())];
    // It needs no library, but its loader.
    files.extend(busybox::loader(&fs::read(program)?)?.map(|loader| ("loader", loader.clone(), loader)));
    let (volumes, mounts): (Vec<_>, Vec<_>) = files
        .into_iter()
        .map(|(name, source, target)| {
            let volume = json!({"name": name, "hostPath": {"path": source, "type": "File"}});
            (volume, json!({"name": name, "mountPath": target, "readOnly": true}))
        })
        .unzip();
    let spec = json!({"serviceAccountName": "operator", "volumes": volumes});
    lab.start("operator", lab.container("main", STAY, json!({"volumeMounts": mounts})), spec).await?;

    let list = "exec operator -- kubectl get pods -o name";
    lab.kubectl.soon_refuses(list, &[r#""system:serviceaccount:default:operator" cannot list"#]).await?;
    lab.kubectl.run("create rolebinding operator --clusterrole view --serviceaccount default:operator").await?;
    lab.soon_shows(list, &["pod/operator"]).await
}

/// busybox cannot serve TLS, so the pod relays to a mock on the host.
pub async fn a_webhook_is_called_through_its_pod(lab: &Lab<'_>) -> Result<()> {
    let node: Ipv4Addr = lab.get("pod/client", ".status.hostIP").await?.parse()?;
    let host = Ipv4Addr::new(node.octets()[0], node.octets()[1], 0, 1);
    let mock = Mock::start_at(host, None, |call| {
        let response =
            json!({"uid": call.body["request"]["uid"], "allowed": false, "status": {"message": "not today"}});
        Reply::Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    })
    .await?;
    let relay = format!("nc -ll -p 8443 -e nc {host} {} & {STAY}", mock.port);
    lab.start("mock", lab.container("main", &relay, json!({})), json!({})).await?;
    lab.kubectl.run(&format!("expose pod mock --port {} --target-port 8443", mock.port)).await?;

    let webhook = webhooks::webhook("guard", "configmaps", mock.by_service("mock", "/review"), json!({}));
    webhooks::configure(lab.kubectl, "Validating", &[webhook]).await?;
    lab.kubectl.soon_refuses(webhooks::TRY_A_WRITE, &["denied the request: not today"]).await?;
    expect::members(&mock.last_call("/review")?.body["request"], json!({"name": "trial"}))
}
