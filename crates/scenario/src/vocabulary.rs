//! The reasons, conditions and metrics that coracle knows, so that a misspelt one is not taken for an absent one.

use crate::flaw::Flaw;
use crate::words;

pub struct Vocabulary {
    noun: &'static str,
    words: &'static str,
}

impl Vocabulary {
    pub fn words(&self) -> impl Iterator<Item = &'static str> {
        self.words.split_whitespace()
    }

    /// A word that is expected to appear may be anyone's, unless it is nearly one of these: if it is wrong, the step
    /// fails. One that is expected not to appear would pass for ever.
    pub fn check(&self, word: &str, may_be_absent: bool) -> Result<(), Flaw> {
        let noun = self.noun;
        match words::nearest(word, self.words()) {
            _ if self.words().any(|known| known == word) => Ok(()),
            Some(nearest) => Err(Flaw::new(format!(
                "unknown {noun} {word:?}: did you mean {nearest}? If it is right, add `allowUnknown: true`"
            ))),
            None if may_be_absent => Err(Flaw::new(format!(
                "unknown {noun} {word:?}, so its absence shows nothing. If it is right, add `allowUnknown: true`"
            ))),
            None => Ok(()),
        }
    }
}

pub const EVENTS: Vocabulary = Vocabulary {
    noun: "event reason",
    words: "BackOff BackoffLimitExceeded CalculateExpectedPodCountFailed ClaimLost ClaimMisbound ClusterUnhealthy
        Completed ConflictingController Created DeadlineExceeded DeleteUnregistered DeletedLoadBalancer
        DeletingLoadBalancer DeploymentRollback DockerHung EnsuredLoadBalancer EnsuringLoadBalancer ErrImageNeverPull
        Evicted EvictionThresholdMet Ext4Error Ext4Warning ExternalExpanding ExternalProvisioning Failed
        FailedAttachVolume FailedBinding FailedComputeMetricsReplicas FailedCreate FailedDaemonPod FailedDelete
        FailedGetContainerResourceMetric FailedGetExternalMetric FailedGetObjectMetric FailedGetPodsMetric
        FailedGetResourceMetric FailedGetScale FailedIndexes FailedMount FailedRescale FailedScheduling FailedStart
        FailedToCreateEndpoint FailedToScaleUpGroup FailedToUpdateEndpoint FailedToUpdateEndpointSlices
        FileSystemResizeRequired FileSystemResizeSuccessful FilesystemIsReadOnly IOError InspectFailed
        InvalidAnnotation InvalidSchedule JobAlreadyActive KernelOops Killing MaxFailedIndexesExceeded
        MaxNodesTotalReached MemoryReadError MissingJob MultiplePodDisruptionBudgets NoPods NodeAffinity
        NodeHasInsufficientMemory NodeHasNoDiskPressure NodeHasSufficientMemory NodeHasSufficientPID NodeNotReady
        NodeNotSchedulable NodePorts NodeReady NodeSchedulable NotDeleted NotTriggerScaleUp OOMKilling OutOfcpu
        OutOfephemeral-storage OutOfmemory OutOfpods OwnerRefInvalidNamespace PodFailurePolicy PodOSNotSupported
        Preempted PriorityConfigMapInvalid Provisioning ProvisioningFailed ProvisioningSucceeded Pulled Pulling
        Recovered RegisteredNode RemovingNode Replacing ReplicaSetCreateError ResizeCompleted Resizing Resumed
        SandboxChanged SawCompletedJob ScaleDown ScaleDownEmpty ScaleDownFailed ScaleUpTimedOut ScaledUpGroup
        ScalingReplicaSet Scheduled SelectorRequired Started Starting SucceededDaemonPod SuccessfulAttachVolume
        SuccessfulCreate SuccessfulDelete SuccessfulRescale Suspended SyncLoadBalancerFailed SysctlForbidden
        TaintManagerEviction TaintToleration TaskHung TooManyMissedTimes TooManySucceededPods TriggeredScaleUp
        UnexpectedJob Unhealthy UnknownTimeZone UnmanagedPods UnparseableSchedule UnregisterNetDevice
        VolumeFailedDelete VolumeFailedRecycle VolumeMismatch VolumeResizeFailed WaitForFirstConsumer
        WaitForPodScheduled XfsHasShutdown",
};

pub const CONDITIONS: Vocabulary = Vocabulary {
    noun: "condition",
    words: "AbleToScale Approved Available Complete ContainersReady Denied DiskPressure DisruptionAllowed
        DisruptionTarget Established Failed FailureTarget FileSystemResizePending Initialized KernelDeadlock
        MemoryPressure NamesAccepted NamespaceContentRemaining NamespaceFinalizersRemaining NetworkUnavailable
        PIDPressure PodReadyToStartContainers PodResizeInProgress PodResizePending PodScheduled Progressing Ready
        ReadonlyFilesystem ReplicaFailure Resizing ScalingActive ScalingLimited SuccessCriteriaMet Suspended
        XfsShutdown",
};

pub const CAUSES: Vocabulary = Vocabulary {
    noun: "reason",
    words: "APIServiceUnavailable AdmissionRefused AttachFailed BadContainerConfig BudgetAllowsNoDisruption
        BudgetCannotCount BudgetSpent BudgetsOverlap CannotStop ClaimInUse ClaimNameTaken ClaimPromised ClaimRefused
        CleanupFailed ContainerCannotRun ContainerFailed ContentRemains ControllerSilent Cordoned CrashLoop
        DeadlineExceeded DrainBlocked DriverNotRegistered Evicted Finalizer GroupMissing GroupTooSmall HostPortTaken
        ImagePull JobFailed JobStillActive LimitRange LocalStorage MachineNotJoined MissingKey MissingReference
        MountFailed MultiAttach NetworkNotReady NoCapacity NoConsumer NoDefaultClass NoEligibleNode NoJobStarted
        NoLoadBalancer NoMatchingVolume NoNodes NoParallelism NoRoom NoRoomForSuccessor NoSelector NoSuchClass
        NoSuchLabel NoSuchNode NoSuchScheduler NoSuchVolume NodeAffinity NodeCondition NodeKilled
        NodeNameBypassesScheduler NodeNotReady NodeUnreachable NotReplicated NotSafeToEvict OutOfMemory Partitioned
        Paused PodAffinity PodAntiAffinity PodSecurity ProbeKills ProvisionerSilent ProvisioningFailed QuotaExceeded
        QuotaNeedsResources ReadinessGate ReadinessProbe ReclaimFailed RefusedByNode RequestTooLarge ResizeFailed
        RolloutDeadlock SandboxFailed ScaleDownDisabled ScaledToZero SchedulerSilent SchedulingGated
        SelectorMatchesNothing StuckOnOldRevision Suspended SystemPod Taint TopologyNotAllowed TopologySpread UnderWay
        Unexplained VolumeConflict VolumeInUse VolumeLost VolumeReleased VolumeUnreachable WebhookUnreachable
        WrongTargetPort",
};

pub const METRICS: Vocabulary = Vocabulary {
    noun: "metric",
    words: "cluster_autoscaler_cluster_safe_to_autoscale cluster_autoscaler_evicted_pods_total
        cluster_autoscaler_failed_scale_ups_total cluster_autoscaler_max_nodes_count
        cluster_autoscaler_node_group_max_count cluster_autoscaler_node_group_min_count
        cluster_autoscaler_node_group_target_count cluster_autoscaler_node_groups_count cluster_autoscaler_nodes_count
        cluster_autoscaler_old_unregistered_nodes_removed_count cluster_autoscaler_scale_down_in_cooldown
        cluster_autoscaler_scaled_down_nodes_total cluster_autoscaler_scaled_up_nodes_total
        cluster_autoscaler_unneeded_nodes_count cluster_autoscaler_unremovable_nodes_count
        cluster_autoscaler_unschedulable_pods_count problem_counter problem_gauge pv_collector_bound_pv_count
        pv_collector_bound_pvc_count pv_collector_unbound_pv_count pv_collector_unbound_pvc_count
        storage_operation_duration_seconds_bucket storage_operation_duration_seconds_count
        storage_operation_duration_seconds_sum",
};
