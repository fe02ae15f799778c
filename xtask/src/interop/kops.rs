//! `coracle validate cluster` for kOps on AWS, with moto for the cloud and hand-made nodes for the cluster.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::moto::{Moto, REGION};
use super::{Case, cases, expect, kubectl::Kubectl};
use crate::{process::Process, sandbox::Sandbox};

pub(super) const CASES: &[Case] = cases![machines_that_never_joined_are_found_in_the_cloud];

const NAME: &str = "shop.example.com";
const TEMPLATE: &str = "LaunchTemplate.LaunchTemplateName=any&LaunchTemplate.Version=1";
/// moto never fails to launch, so this is the one way in which it gives a group fewer machines than its target.
const DOUBLE_WEIGHT: &str = "MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification.LaunchTemplateName=any\
    &MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification.Version=1\
    &MixedInstancesPolicy.LaunchTemplate.Overrides.member.1.InstanceType=t3.medium\
    &MixedInstancesPolicy.LaunchTemplate.Overrides.member.1.WeightedCapacity=2";

async fn machines_that_never_joined_are_found_in_the_cloud(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let moto = Moto::start(sandbox.folder()).await?;
    sandbox.up("--nodes 0 --disable scheduler,controllers").await?;
    kubectl.run(&format!("config rename-context coracle {NAME}")).await?;
    moto.put("/state", "").await?;
    let cluster = format!("spec: {{cloudProvider: aws, subnets: [{{name: main, zone: {REGION}a}}]}}");
    moto.put(&format!("/state/prod/{NAME}/config"), &cluster).await?;
    moto.make_launch_template("any").await?;
    let workers = launch(&moto, "workers", "Node", &format!("DesiredCapacity=2&{TEMPLATE}")).await?;
    launch(&moto, "bastions", "Bastion", &format!("DesiredCapacity=1&{TEMPLATE}")).await?;
    let [joined, late] = &workers[..] else { anyhow::bail!("expected two machines, got {workers:?}") };
    join(kubectl, joined).await?;
    store_group(&moto, "lost", "Node").await?;

    let validate = async |flags: &str| {
        let mut command = sandbox.command();
        moto.direct(&mut command);
        command.env("KOPS_STATE_STORE", "s3://state/prod").env("KOPS_CLUSTER_NAME", NAME);
        Process::spawn(command.args(["validate", "cluster"]).args(flags.split_whitespace()), sandbox.folder())?
            .finish()
            .await
    };
    let output = validate("-o json").await?.failure()?;
    let report: Value = serde_json::from_str(output.lines().next().unwrap_or_default()).context(output.clone())?;
    let summary = |it: &Value| json!([it["type"], it["name"], it["instanceGroup"]["metadata"]["name"]]);
    let failures = Value::from_iter(report["failures"].as_array().into_iter().flatten().map(summary));
    ensure!(
        failures == json!([["InstanceGroup", "lost", "lost"], ["Machine", late, "workers"]]),
        "unexpected: {report}"
    );

    join(kubectl, late).await?;
    launch(&moto, "lost", "Node", &format!("DesiredCapacity=0&{TEMPLATE}")).await?;
    let table = validate("").await?.success()?;
    expect::mentions(&table, &["workers Node t3.medium 0 3 main", &format!("Your cluster {NAME} is ready")])?;

    launch(&moto, "short", "Node", &format!("DesiredCapacity=2&{DOUBLE_WEIGHT}")).await?;
    expect::mentions(&validate("").await?.failure()?, &[r#""short" did not have enough nodes 1 vs 2"#])?;
    expect::mentions(&validate("--state s3://state/other").await?.failure()?, &["has no cluster"])
}

async fn store_group(moto: &Moto, name: &str, role: &str) -> Result<()> {
    let spec = json!({"role": role, "machineType": "t3.medium", "minSize": 0, "maxSize": 3, "subnets": ["main"]});
    let group = json!({"apiVersion": "kops.k8s.io/v1alpha2", "kind": "InstanceGroup", "metadata": {"name": name}, "spec": spec});
    moto.put(&format!("/state/prod/{NAME}/instancegroup/{name}"), &serde_saphyr::to_string(&group)?).await
}

/// Makes a group in the store and in the cloud, and returns the IDs of its machines.
async fn launch(moto: &Moto, name: &str, role: &str, parameters: &str) -> Result<Vec<String>> {
    store_group(moto, name, role).await?;
    moto.scale(&format!(
        "Action=CreateAutoScalingGroup&AutoScalingGroupName={name}.{NAME}&MinSize=0&MaxSize=3\
         &{parameters}&AvailabilityZones.member.1={REGION}a&Tags.member.1.Key=KubernetesCluster&Tags.member.1.Value={NAME}"
    ))
    .await?;
    let group =
        moto.scale(&format!("Action=DescribeAutoScalingGroups&AutoScalingGroupNames.member.1={name}.{NAME}")).await?;
    Ok(group.split("<InstanceId>").skip(1).filter_map(|rest| Some(rest.split_once('<')?.0.to_owned())).collect())
}

async fn join(kubectl: &Kubectl, id: &str) -> Result<()> {
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("node-{id}")},
        "spec": {"providerID": format!("aws:///{REGION}a/{id}")},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    kubectl.apply(&node.to_string()).await.map(drop)
}
