//! Real containers. The cases run side by side, each with a cluster in an enclosure, and most have several checks.

mod bad_input;
mod containers;
mod csi;
mod disks;
mod fleet;
mod lab;
mod local_volumes;
mod networking;
mod settings;
mod storage;
mod streams;
mod survival;
mod traces;

use anyhow::Result;

use super::{Case, cases, kubectl::Kubectl};
use crate::sandbox::Sandbox;
use lab::Lab;

pub(super) const CASES: &[Case] = cases![
    a_partitioned_nodes_pods_move,
    pending_pods_add_a_local_node_beside_simulated_ones,
    pods_reach_each_other_and_the_api,
    kubectl_reaches_into_pods,
    containers_run_as_under_a_kubelet,
    bad_input_fails_only_its_pod,
    containers_outlive_the_server,
    standard_disks_keep_their_files,
    local_volumes_are_mounted,
    a_csi_driver_runs_in_pods,
    crun_can_start_the_containers,
    runc_can_start_the_containers,
    up_says_what_is_missing,
];

/// Runs checks side by side in one lab, and names each that fails.
macro_rules! checks {
    ($lab:expr; $($check:path),+ $(,)?) => {{
        let outcomes = <[_; _]>::from(tokio::join!($(async { (stringify!($check), $check(&$lab).await) }),+));
        let failures = outcomes.map(|(name, outcome)| outcome.err().map(|error| format!("\n{name}: {error:#}")));
        let failures: String = failures.into_iter().flatten().collect();
        anyhow::ensure!(failures.is_empty(), failures);
    }};
}

async fn a_partitioned_nodes_pods_move(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let lab = Lab::open(sandbox, kubectl, "--nodes 2").await?;
    fleet::a_partition_cuts_a_node_off_and_its_pod_is_replaced(&lab).await?;
    lab.close().await
}

async fn pending_pods_add_a_local_node_beside_simulated_ones(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    kubectl.write("groups.yaml", fleet::MIXED)?;
    let lab = Lab::open(sandbox, kubectl, "-f groups.yaml").await?;
    for command in ["clock advance 1m", "reset", "reset --save"] {
        super::faults::refuses(sandbox, command, "the group real has local nodes").await?;
    }
    networking::a_network_policy_warns_of_simulated_pods(&lab).await?;
    fleet::both_kinds_of_group_grow_and_a_local_one_shrinks(&lab).await?;
    lab.close().await
}

async fn pods_reach_each_other_and_the_api(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let lab = Lab::open(sandbox, kubectl, "--nodes 2").await?;
    checks![lab;
        networking::two_replicas_on_two_nodes_answer_a_third_pod_by_name,
        networking::the_host_reaches_node_ports_load_balancers_and_host_ports,
        networking::each_node_answers_a_health_check_and_prefers_its_zone,
        networking::a_network_policy_lets_in_only_whom_it_names,
        networking::a_pod_lists_pods_with_its_own_token,
    ];
    networking::a_webhook_is_called_through_its_pod(&lab).await?;
    lab.close().await
}

async fn kubectl_reaches_into_pods(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let lab = Lab::open(sandbox, kubectl, "--nodes 1").await?;
    checks![lab;
        streams::logs_are_followed_and_cut,
        streams::exec_attach_cp_and_port_forward_work_over_websocket,
        streams::exec_attach_cp_and_port_forward_work_over_spdy,
        streams::the_api_is_a_proxy_to_pods_and_services,
        streams::top_shows_what_a_pod_uses,
    ];
    lab.close().await
}

async fn containers_run_as_under_a_kubelet(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let lab = Lab::open(sandbox, kubectl, "--nodes 1").await?;
    checks![lab;
        containers::a_failed_liveness_probe_restarts_and_the_old_log_stays,
        containers::readiness_follows_its_probe,
        containers::a_memory_hog_is_oom_killed,
        containers::init_containers_and_sidecars_keep_their_order,
        containers::hooks_run_and_the_grace_period_ends_in_a_kill,
        settings::variables_are_expanded_and_volumes_follow_their_sources,
        settings::the_security_context_binds,
    ];
    lab.close().await
}

async fn bad_input_fails_only_its_pod(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let lab = Lab::open(sandbox, kubectl, "--nodes 1").await?;
    bad_input::a_corrupt_layer_is_not_kept(&lab).await?;
    checks![lab;
        bad_input::a_missing_image_backs_off,
        bad_input::a_missing_program_is_a_start_error,
        bad_input::a_sub_path_cannot_leave_its_volume,
        bad_input::a_setting_that_cannot_be_honoured_stops_the_pod,
    ];
    lab.close().await
}

async fn containers_outlive_the_server(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let lab = Lab::open(sandbox, kubectl, "--nodes 1").await?;
    survival::containers_are_adopted_after_a_kill(&lab).await?;
    survival::down_clears_up_after_a_kill_and_up_starts_the_pods_again(&lab).await?;
    lab.close().await
}

async fn standard_disks_keep_their_files(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let lab = Lab::open(sandbox, kubectl, "--nodes 2").await?;
    disks::each_operation_on_a_disk_is_counted(&lab).await?;
    disks::a_retained_disk_keeps_its_folder_and_its_mount_options(&lab).await?;
    disks::a_stateful_set_keeps_its_files_until_its_claim_goes(&lab).await?;
    lab.close().await
}

async fn local_volumes_are_mounted(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    kubectl.write("groups.yaml", local_volumes::GROUPS)?;
    let lab = Lab::open(sandbox, kubectl, "-f groups.yaml").await?;
    checks![lab;
        local_volumes::a_full_node_refuses_the_pod_and_with_room_its_linked_folder_is_used,
        local_volumes::files_outlast_a_pod_on_a_bind_mount_a_tmpfs_a_device_and_a_host_path,
        local_volumes::a_raw_device_is_opened_without_privileges_and_only_as_the_claim_allows,
        local_volumes::a_mount_of_one_container_reaches_another_that_only_reads,
        local_volumes::a_missing_path_is_explained_and_waited_for,
    ];
    lab.close().await
}

async fn a_csi_driver_runs_in_pods(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let lab = Lab::open(sandbox, kubectl, "--nodes 1").await?;
    csi::a_driver_that_does_not_register_is_named_and_one_that_does_mounts_sub_paths(&lab).await?;
    csi::a_call_hangs(&lab).await?;
    checks![lab;
        csi::a_volume_is_staged_once_grown_and_undone_in_order,
        csi::an_inline_volume_gets_its_pod_its_secret_and_a_token,
        csi::a_block_volume_is_a_device,
        csi::a_failed_mount_is_explained_and_does_not_keep_its_pod,
    ];
    csi::the_driver_of_a_call_that_hangs_is_named(&lab).await?;
    csi::mounts_outlast_the_server_and_are_made_again_after_down(&lab).await?;
    csi::a_pod_waits_for_a_driver_that_has_left(&lab).await?;
    lab.close().await
}

async fn crun_can_start_the_containers(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    under_runtime("crun", sandbox, kubectl).await
}

async fn runc_can_start_the_containers(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    under_runtime("runc", sandbox, kubectl).await
}

async fn under_runtime(name: &str, sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let lab = Lab::open(sandbox, kubectl, &format!("--nodes 1 --oci-runtime {name}")).await?;
    kubectl.shows("get nodes -o jsonpath={..containerRuntimeVersion}", &[name]).await?;
    checks![lab;
        streams::exec_attach_cp_and_port_forward_work_over_websocket,
        containers::a_memory_hog_is_oom_killed,
        settings::the_security_context_binds,
        bad_input::a_missing_program_is_a_start_error,
        disks::a_retained_disk_keeps_its_folder_and_its_mount_options,
    ];
    lab.close().await
}

async fn up_says_what_is_missing(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    bad_input::up_names_a_missing_privilege_or_runtime(sandbox).await
}
