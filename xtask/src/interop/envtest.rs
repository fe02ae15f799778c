//! `coracle envtest`, and its assets as controller-runtime's envtest uses them.

mod plane;

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use http::Method;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::JwkSet};
use plane::{Plane, stop};
use serde_json::{Value, json};

use super::mock::{Call, Mock, Reply};
use super::{Case, cases, custom, expect, kubectl::Kubectl, webhooks};
use crate::{process::Process, sandbox::Sandbox};

pub(super) const CASES: &[Case] = cases![
    a_suite_installs_a_definition_and_a_webhook_and_finds_no_controller,
    a_restart_keeps_objects_and_a_variable_adds_controllers,
    appended_flags_are_acted_on_warned_of_or_refused,
    an_older_envtest_has_tokens_signed_with_rsa,
    only_its_own_assets_are_replaced_and_kubectl_is_optional,
];

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

fn refuse_wood(call: &Call) -> Reply {
    let request = &call.body["request"];
    let allowed = request["object"]["spec"]["fuel"] != "wood";
    let response = json!({"uid": request["uid"], "allowed": allowed, "status": {"message": "too smoky"}});
    Reply::Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

/// A Deployment, a dependent of nothing that exists, and a namespace that is being deleted.
async fn leave_work_for_controllers(admin: &Kubectl) -> Result<()> {
    admin.run("create deployment web --image web").await?;
    let owner = "{apiVersion: v1, kind: Secret, name: gone, uid: gone}";
    admin
        .apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: orphan, ownerReferences: [{owner}]}}}}"))
        .await?;
    admin.run("create namespace shop").await?;
    admin.run("delete namespace shop --wait=false").await.map(drop)
}

async fn a_suite_installs_a_definition_and_a_webhook_and_finds_no_controller(
    sandbox: &Sandbox,
    kubectl: &Kubectl,
) -> Result<()> {
    let plane = Plane::start(sandbox, kubectl).await?;
    let (server, admin) = (plane.start_api_server("", "").await?, plane.admin()?);
    let mut connection = admin.client()?.connect().await?;
    let namespace = connection.call(Method::GET, "/api/v1/namespaces/default", PROTOBUF, "".into()).await?;
    ensure!(namespace.starts_with(b"k8s\0"), "not protobuf: {namespace:?}");
    connection.call(Method::PUT, "/api/v1/namespaces/default", PROTOBUF, namespace).await?;
    leave_work_for_controllers(&admin).await?;

    admin.apply(custom::DEFINITION).await?;
    admin.shows("get --raw /apis/bakery.example/v1", &["ovens"]).await?;
    let mock = Mock::start(None, refuse_wood).await?;
    let rules = json!([{"operations": ["CREATE"], "apiGroups": ["bakery.example"], "apiVersions": ["v1"], "resources": ["ovens"]}]);
    let webhook = webhooks::webhook("ovens", "", mock.by_url("//validate-oven"), json!({"rules": rules}));
    webhooks::configure(&admin, "Validating", &[webhook]).await?;
    let oven = |fuel| {
        format!("{{apiVersion: bakery.example/v1, kind: Oven, metadata: {{name: {fuel}}}, spec: {{fuel: {fuel}}}}}")
    };
    admin.apply(&oven("gas")).await?;
    admin.write("wood.yaml", &oven("wood"))?;
    admin.refuses("create -f wood.yaml", &["too smoky"]).await?;
    mock.last_call("/validate-oven")?;

    admin.prints("run bare --image web -o jsonpath={.spec.serviceAccountName}{.spec.volumes}", "").await?;
    admin
        .prints("create service clusterip web --tcp 80 --clusterip 10.0.0.9 -o jsonpath={.spec.clusterIP}", "10.0.0.9")
        .await?;
    plane.user("ann", "cooks")?.refuses("get ovens", &["User \"ann\" cannot list"]).await?;
    admin.prints("get nodes,replicasets,serviceaccounts,configmaps,secrets -o name", "secret/orphan").await?;
    admin.shows("get namespace shop", &["Terminating"]).await?;

    let _open_watch = admin.client()?.get_multiplexed("/api/v1/pods?watch=true", 1).await?;
    expect::reads(&(stop(server).await? + &stop(plane.etcd).await?), "")
}

async fn a_restart_keeps_objects_and_a_variable_adds_controllers(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let plane = Plane::start(sandbox, kubectl).await?;
    let (server, admin) = (plane.start_api_server("api", "").await?, plane.admin()?);
    leave_work_for_controllers(&admin).await?;
    // Killed, it loses nothing either.
    drop(server);

    let server = plane.start_api_server("gc", "").await?;
    admin.soon_refuses("get namespace shop", &["NotFound"]).await?;
    admin.soon_prints("get nodes,deployments,replicasets,secrets -o name", "deployment.apps/web").await?;
    stop(server).await?;

    let _server = plane.start_api_server("cluster", "--etcd-prefix=/other").await?;
    admin.run("create deployment web --image web").await?;
    admin.soon_prints("get deployment web -o jsonpath={.status.readyReplicas}", "1").await?;
    admin.soon_counts("nodes", 3).await?;
    let refusal = plane.spawn_api_server("all", "").await?.finish().await?.failure()?;
    expect::mentions(&refusal, &["CORACLE_ENVTEST=all: must be api, gc or cluster"])
}

async fn appended_flags_are_acted_on_warned_of_or_refused(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let plane = Plane::start(sandbox, kubectl).await?;
    let refusal = plane.spawn_api_server("", "--authorization-mode=Webhook").await?.finish().await?.failure()?;
    expect::mentions(&refusal, &["--authorization-mode Webhook"])?;

    kubectl.write("tokens.csv", "sesame,ann,7,\"cooks,system:masters\"\n")?;
    let flags = "--token-auth-file=tokens.csv --service-node-port-range=80-80 --audit-log-path=audit.log -v=2
                 --runtime-config=batch/v1=true,storage.k8s.io/v1alpha1=true --disable-admission-plugins=NamespaceLifecycle";
    let (server, admin) = (plane.start_api_server("", flags).await?, plane.admin()?);
    let warnings = ["no effect: --audit-log-path", "--runtime-config storage.k8s.io/v1alpha1=true has no effect"];
    expect::mentions(&admin.spawn("get --raw /api")?.finish().await?.log()?, &warnings)?;
    expect::reads(&admin.spawn("get --raw /api")?.finish().await?.log()?, "")?;

    let ann = admin.with_token("sesame").await?;
    ann.shows("auth whoami", &["ann", "cooks"]).await?;
    ann.prints("create service nodeport web --tcp 1 -n nowhere -o jsonpath={.spec.ports[0].nodePort}", "80").await?;
    admin.with_token("barley").await?.refuses("get --raw /api", &["logged in"]).await?;
    expect::mentions(&stop(server).await?, &warnings)
}

async fn an_older_envtest_has_tokens_signed_with_rsa(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let plane = Plane::start(sandbox, kubectl).await?;
    let mut openssl = Command::new("openssl");
    openssl.args(["genpkey", "-algorithm", "RSA", "-out", "sa-signer.key"]);
    Process::spawn(&mut openssl, sandbox.folder())?.finish().await?.success()?;
    let (_server, admin) = (plane.start_api_server("", "").await?, plane.admin()?);
    admin.run("create serviceaccount robot").await?;
    let token = admin.run("create token robot").await?;
    admin.with_token(token.trim()).await?.shows("auth whoami", &["system:serviceaccount:default:robot"]).await?;

    let keys: JwkSet = serde_json::from_str(&admin.run("get --raw /openid/v1/jwks").await?)?;
    let mut validation = Validation::new(Algorithm::RS256);
    validation.set_issuer(&[plane.url()]);
    validation.set_audience(&[plane.url()]);
    Ok(jsonwebtoken::decode::<Value>(token.trim(), &DecodingKey::from_jwk(&keys.keys[0])?, &validation).map(drop)?)
}

async fn only_its_own_assets_are_replaced_and_kubectl_is_optional(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    let (folder, assets) = (sandbox.folder(), sandbox.folder().join("assets"));
    let write = async || {
        Process::spawn(sandbox.command().args(["envtest", "assets"]).env("PATH", &assets), folder)?.finish().await
    };
    for _ in 0..2 {
        expect::mentions(&write().await?.log()?, &["no kubectl"])?;
    }
    let stand_in = Process::spawn(&mut Command::new(assets.join("kubectl")), folder)?.finish().await?;
    expect::mentions(&stand_in.exit_with(127)?, &["TEST_ASSET_KUBECTL"])?;

    fs::write(assets.join("etcd"), "the real one")?;
    expect::mentions(&write().await?.failure()?, &["etcd is not coracle's"])?;
    expect::reads(&fs::read_to_string(assets.join("etcd"))?, "the real one")
}
