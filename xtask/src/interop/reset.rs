//! `coracle reset`.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use coracle_model::json::Json;
use http::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::faults::{refuses, says};
use super::mock::{Mock, Reply};
use super::webhooks::{configure, webhook};
use super::{Case, cases, kubectl::Kubectl};
use crate::client::{items, revision};
use crate::poll;
use crate::sandbox::Sandbox;

pub(super) const CASES: &[Case] =
    cases![watches_end_with_410_and_the_result_outlasts_a_crash, kinds_rights_and_addresses_are_those_of_the_point,];

pub(super) const ISOLATED_CASES: &[Case] = cases![a_write_at_a_webhook_holds_up_the_clock_and_is_lost_in_a_reset];

const EVERYTHING: &str = "get nodes,deployments,replicasets,pods,services,configmaps,namespaces,instances -A \
                          -o custom-columns=NAME:.metadata.name,UID:.metadata.uid";
const MAPS: &str = "/api/v1/configmaps";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";

pub(super) async fn crash_and_resume(sandbox: &Sandbox) -> Result<()> {
    kill_process(Pid::from_raw(sandbox.server_id()?.try_into()?).context("0 is no process id")?, Signal::KILL)?;
    poll::eventually(async || Ok(File::open(sandbox.cluster_file("lock"))?.try_lock_shared()?)).await?;
    sandbox.up("").await.map(drop)
}

async fn watches_end_with_410_and_the_result_outlasts_a_crash(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("--nodes 2").await?;
    let at_first = kubectl.run(EVERYTHING).await?;
    kubectl.run("create deployment web --image web --replicas 3").await?;
    kubectl.run("rollout status deployment web").await?;
    says(sandbox, "reset --save running", r#"Saved the point "running""#).await?;
    let running = kubectl.run(EVERYTHING).await?;
    kubectl.run("delete deployment web").await?;
    says(sandbox, "node partition -l kubernetes.io/hostname", "partitioned").await?;
    says(sandbox, "clock advance 2h", "2h ahead").await?;
    kubectl.shows("get nodes", &["NotReady"]).await?;

    let client = sandbox.client()?;
    let mut connection = client.connect().await?;
    let page = connection.read(&format!("{MAPS}?limit=1")).await?;
    let (before, token) = (revision(&page)?, page["metadata"]["continue"].as_str().context("there is one page")?);
    // No Secret changes in the reset.
    let open = [client.watch("/api/v1/pods?", before).await?, client.watch("/api/v1/secrets?", before).await?];
    says(sandbox, "reset running", r#"Returned to the point "running""#).await?;
    for mut watch in open.into_iter().chain([client.watch(&format!("{MAPS}?"), before).await?]) {
        let event = watch.next().await?;
        ensure!(event["type"] == "ERROR" && event["object"]["code"] == 410, "expected 410, got {event}");
    }
    let (code, _) = connection.answer(Method::GET, &format!("{MAPS}?continue={token}"), &Value::Null).await?;
    ensure!(code == 410, "an old page was answered with {code}");
    let web = connection.read("/apis/apps/v1/namespaces/default/deployments/web").await?;
    ensure!(revision(&web)? > before, "a revision was given out again");

    says(sandbox, "clock advance 10m", "2h10m ahead").await?;
    kubectl.prints(EVERYTHING, &running).await?;
    kubectl.prints("get events -A -o name --field-selector reason=NodeNotReady", "").await?;
    kubectl.shows("logs deployment/web", &["is simulated"]).await?;
    says(sandbox, "reset --list", "running").await?;
    says(sandbox, "reset", "how `up` left the cluster").await?;
    let last = revision(&connection.read(MAPS).await?)?;
    crash_and_resume(sandbox).await?;
    kubectl.prints(EVERYTHING, &at_first).await?;
    ensure!(revision(&sandbox.client()?.connect().await?.read(MAPS).await?)? >= last, "the revision has gone back");
    refuses(sandbox, "reset running", "Points do not outlive a restart").await
}

fn definition(plural: &str, kind: &str, size: &str) -> String {
    let schema = json!({"type": "object", "properties": {"size": {"type": size}}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"plural": plural, "kind": kind});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.bakery.example")},
        "spec": {"group": "bakery.example", "scope": "Cluster", "names": names, "versions": [version]},
    });
    definition.to_string()
}

async fn kinds_rights_and_addresses_are_those_of_the_point(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    const CAKES: &str = "/apis/bakery.example/v1/cakes";
    let cake = |name: &str, size: Value| json!({"apiVersion": "bakery.example/v1", "kind": "Cake", "metadata": {"name": name}, "size": size});
    sandbox.up("--nodes 1 --store memory").await?;
    let client = sandbox.client()?;
    let mut connection = client.connect().await?;
    kubectl.apply(&definition("cakes", "Cake", "integer")).await?;
    connection.expect(Method::POST, CAKES, &cake("first", json!(8))).await?;
    kubectl.run("create quota few --hard services=2").await?;
    says(sandbox, "reset --save", r#"Saved the point "default""#).await?;

    let use_up = async || {
        kubectl.run("create service clusterip web --tcp 80 --clusterip 10.96.0.77").await?;
        kubectl.refuses("create service clusterip more --tcp 80", &["exceeded quota"]).await
    };
    use_up().await?;
    // It has the name and the generation of the one before.
    kubectl.run("delete crd cakes.bakery.example").await?;
    kubectl.apply(&definition("cakes", "Cake", "string")).await?;
    kubectl.apply(&definition("pies", "Pie", "string")).await?;
    kubectl.run("create rolebinding ann --clusterrole view --user ann").await?;
    kubectl.run("get pods --as ann").await?;
    let mut watch = client.watch("/apis/bakery.example/v1/pies?", revision(&connection.read(CAKES).await?)?).await?;

    says(sandbox, "reset", r#"Returned to the point "default""#).await?;
    ensure!(watch.next().await?["object"]["code"] == 410, "the watch of a kind that has gone did not get 410");
    kubectl.refuses("get --raw /apis/bakery.example/v1/pies", &["NotFound"]).await?;
    kubectl.prints("get cakes -o jsonpath={.items[*].size}", "8").await?;
    let (code, refusal) = connection.answer(Method::POST, CAKES, &cake("second", json!("large"))).await?;
    ensure!(code == 422 && refusal["message"].text().contains("integer"), "the later schema still holds: {refusal}");
    kubectl.refuses("get pods --as ann", &["Forbidden"]).await?;
    use_up().await?;

    refuses(sandbox, "reset --save up", "cannot be changed").await?;
    refuses(sandbox, "reset --save No_Name", "cannot name a point").await?;
    says(sandbox, "reset --forget", r#"Forgot the point "default""#).await?;
    says(sandbox, "reset", "how `up` left the cluster").await?;
    kubectl.prints("get crds -o name", "").await
}

async fn a_write_at_a_webhook_holds_up_the_clock_and_is_lost_in_a_reset(
    sandbox: &Sandbox,
    kubectl: &Kubectl,
) -> Result<()> {
    sandbox.up("--nodes 1").await?;
    let mock = Mock::start(None, |_| Reply::Never).await?;
    let settings = json!({"failurePolicy": "Ignore", "timeoutSeconds": 2});
    configure(kubectl, "Validating", &[webhook("slow", "secrets", mock.by_url("/hang"), settings)]).await?;
    let (mut writer, mut other) = (sandbox.client()?.connect().await?, sandbox.client()?.connect().await?);
    let mut create = async |name: &str| {
        let secret = json!({"metadata": {"name": name}});
        anyhow::Ok(writer.answer(Method::POST, SECRETS, &secret).await?.0)
    };
    let mut meanwhile = async |path: &str| {
        poll::eventually(async || mock.last_call("/hang")).await?;
        other.expect(Method::POST, path, &Value::Null).await?;
        anyhow::Ok(items(&other.read(SECRETS).await?).len())
    };

    let outcome = tokio::try_join!(create("awaited"), meanwhile("/coracle/v1/clock?advance=1h"))?;
    ensure!(outcome == (201, 1), "the clock did not wait for the write: {outcome:?}");
    let outcome = tokio::try_join!(create("overtaken"), meanwhile("/coracle/v1/reset"))?;
    // On a very slow machine the write comes first.
    ensure!(matches!(outcome, (503 | 201, 0)), "expected a refusal, and no Secret: {outcome:?}");
    kubectl.prints("get secrets,validatingwebhookconfigurations -o name", "").await?;
    kubectl.run("create secret generic unseen").await?;
    ensure!(mock.take_calls().is_empty(), "the webhook has outlasted the reset");
    Ok(())
}
