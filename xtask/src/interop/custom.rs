//! CustomResourceDefinitions and their objects.

use anyhow::Result;

use super::{Case, cases, expect, kubectl::Kubectl};
use crate::{
    poll,
    sandbox::{CLUSTER, Sandbox},
};

pub(super) const PORTABLE_CASES: &[Case] = cases![
    portable: a_custom_resource_is_applied_listed_explained_and_scaled,
    deleting_a_definition_deletes_its_objects_and_ends_their_watches,
    custom_objects_own_and_are_owned_and_go_with_their_namespace,
    events_and_autoscalers_are_served_in_both_versions,
];
pub(super) const CASES: &[Case] = cases![up_takes_a_definition_with_its_objects_and_keeps_them];

pub const DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ovens.bakery.example}
spec:
  group: bakery.example
  scope: Namespaced
  names: {kind: Oven, plural: ovens, shortNames: [ov]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.trays, statusReplicasPath: .status.trays}}
      additionalPrinterColumns: [{name: Fuel, type: string, jsonPath: .spec.fuel}, {name: Trays, type: integer, jsonPath: .spec.trays}]
      selectableFields: [{jsonPath: .spec.fuel}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                fuel: {type: string, enum: [gas, wood], description: What it burns}
                trays: {type: integer, default: 2}
    - {name: v1beta1, served: true, storage: false, deprecated: true, schema: {openAPIV3Schema: {type: object}}}
";

fn oven(spec: &str) -> String {
    format!("apiVersion: bakery.example/v1\nkind: Oven\nmetadata: {{name: large}}\nspec: {{{spec}}}\n")
}

async fn define(kubectl: &Kubectl) -> Result<()> {
    kubectl.apply(DEFINITION).await?;
    poll::eventually(async || kubectl.apply(&oven("fuel: gas")).await).await.map(drop)
}

async fn a_custom_resource_is_applied_listed_explained_and_scaled(kubectl: &Kubectl) -> Result<()> {
    define(kubectl).await?;
    expect::mentions(&kubectl.apply(&oven("fuel: wood")).await?, &["oven.bakery.example/large configured"])?;
    kubectl.prints("get ov --field-selector spec.fuel=wood", "NAME FUEL TRAYS large wood 2").await?;
    kubectl.run("scale oven large --replicas 5").await?;
    kubectl.prints("get oven large -o jsonpath={.spec.trays}", "5").await?;
    poll::eventually(async || kubectl.shows("explain oven.spec.fuel", &["What it burns", "gas wood"]).await).await?;
    let deprecation = "bakery.example/v1beta1 Oven is deprecated; use bakery.example/v1 Oven";
    kubectl.refuses("get ovens.v1beta1.bakery.example --warnings-as-errors", &[deprecation]).await?;

    for (spec, complaint) in
        [("fuel: coal", "spec.fuel: Unsupported value"), ("fool: gas", r#"unknown field "spec.fool""#)]
    {
        kubectl.write("wrong.yaml", &oven(spec))?;
        kubectl.refuses("apply -f wrong.yaml", &[complaint]).await?;
    }
    Ok(())
}

async fn deleting_a_definition_deletes_its_objects_and_ends_their_watches(kubectl: &Kubectl) -> Result<()> {
    define(kubectl).await?;
    let revision = kubectl.run("get oven large -o jsonpath={.metadata.resourceVersion}").await?;
    let watch =
        kubectl.spawn(&format!("get --raw /apis/bakery.example/v1/ovens?watch=true&resourceVersion={revision}"))?;
    kubectl.run("label oven large state=watched").await?;
    poll::eventually(async || expect::mentions(&watch.stdout()?, &["MODIFIED"])).await?;
    kubectl.run("delete crd ovens.bakery.example").await?;
    expect::mentions(&watch.finish().await?.success()?, &["DELETED"])?;
    poll::eventually(async || kubectl.refuses("get --raw /apis/bakery.example/v1", &["NotFound"]).await).await?;

    kubectl.apply(DEFINITION).await?;
    kubectl.soon_prints("get ovens -o name", "").await
}

async fn custom_objects_own_and_are_owned_and_go_with_their_namespace(kubectl: &Kubectl) -> Result<()> {
    define(kubectl).await?;
    let owned_by = async |api_version: &str, kind: &str, name: &str| {
        let uid = kubectl.run(&format!("get {kind} {name} -o jsonpath={{.metadata.uid}}")).await?;
        anyhow::Ok(format!("ownerReferences: [{{apiVersion: {api_version}, kind: {kind}, name: {name}, uid: {uid}}}]"))
    };
    let owner = owned_by("bakery.example/v1", "Oven", "large").await?;
    kubectl.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: recipe, {owner}}}}}")).await?;
    let owner = owned_by("v1", "Secret", "recipe").await?;
    kubectl.apply(&oven("").replace("name: large", &format!("name: small, {owner}"))).await?;
    kubectl.run("delete oven large").await?;
    kubectl.soon_counts("ovens,secrets", 0).await?;

    kubectl.run("create namespace annex").await?;
    for metadata in ["name: free", "name: held, finalizers: [bakery.example/cooling]"] {
        kubectl.apply(&oven("").replace("name: large", &format!("namespace: annex, {metadata}"))).await?;
    }
    kubectl.run("delete namespace annex --wait=false").await?;
    kubectl.soon_prints("get ovens -n annex -o name", "oven.bakery.example/held").await?;
    let remains = "ovens.bakery.example has 1 resource instances";
    poll::eventually(async || kubectl.shows("get namespace annex -o jsonpath={.status}", &[remains]).await).await?;
    kubectl.run(r#"patch oven held -n annex --type merge -p {"metadata":{"finalizers":null}}"#).await?;
    kubectl.soon_refuses("get namespace annex", &["NotFound"]).await
}

async fn events_and_autoscalers_are_served_in_both_versions(kubectl: &Kubectl) -> Result<()> {
    kubectl
        .apply(
            "
apiVersion: v1
kind: Event
metadata: {name: baked}
involvedObject: {namespace: default, name: large}
message: done
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3, targetCPUUtilizationPercentage: 60}
",
        )
        .await?;
    let notes = "get events.events.k8s.io --field-selector regarding.name=large -o jsonpath={.items[*].note}";
    kubectl.prints(notes, "done").await?;
    kubectl
        .prints("get hpa.v2.autoscaling web -o jsonpath={.spec.metrics[0].resource.target.averageUtilization}", "60")
        .await
}

async fn up_takes_a_definition_with_its_objects_and_keeps_them(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    kubectl.write("bakery.yaml", &format!("{}---{DEFINITION}", oven("fuel: gas")))?;
    for flags in ["-f bakery.yaml", "", "-f bakery.yaml"] {
        sandbox.up(&format!("--disable controllers {flags}")).await?;
        kubectl.prints("get ovens --no-headers", "large gas 2").await?;
        sandbox.spawn(&format!("down --dir {CLUSTER}"))?.finish().await?.success()?;
    }
    Ok(())
}
