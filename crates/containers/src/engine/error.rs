//! Why a container cannot be run or reached.

use std::fmt::Display;
use std::io;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A privilege, or a feature of the kernel.
    #[error("{0}")]
    Missing(String),
    #[error("failed to {step}: {cause}")]
    Io { step: String, cause: io::Error },
    /// The container's root could not be mounted, or does not know its user.
    #[error("{0}")]
    Create(String),
    /// The runtime could not start a process.
    #[error("{0}")]
    Exec(String),
    #[error("container is not running")]
    NotRunning,
    #[error("command timed out")]
    TimedOut,
}

impl Error {
    /// As the kubelet shows it in a status.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Refused(Refusal::Sysctl { .. } | Refusal::HostSysctl { .. }) => "SysctlForbidden",
            Self::Refused(Refusal::NoAppArmor | Refusal::DefaultAppArmor) => "AppArmor",
            Self::Refused(_) => "CreateContainerConfigError",
            _ => "CreateContainerError",
        }
    }
}

/// A setting that cannot be honoured.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("container's runAsUser breaks non-root policy ({0})")]
    RootUser(String),
    #[error("container has runAsNonRoot and image will run as root ({0})")]
    RootImage(String),
    #[error(
        "container has runAsNonRoot and image has non-numeric user ({user}), cannot verify user is non-root \
         ({container})"
    )]
    NamedUser { user: String, container: String },
    #[error("hostUsers: false is not supported: local nodes make no user namespaces")]
    UserNamespace,
    #[error("Cannot enforce AppArmor: AppArmor is not enabled on the host")]
    NoAppArmor,
    #[error("Cannot enforce AppArmor: local nodes have no RuntimeDefault profile; name a Localhost one")]
    DefaultAppArmor,
    #[error("seLinuxOptions are not supported: local nodes apply no SELinux labels")]
    SeLinux,
    #[error("forbidden sysctl: {name:?} not allowlisted")]
    Sysctl { name: String },
    #[error("forbidden sysctl: {name:?} not allowed with host {namespace} enabled")]
    HostSysctl { name: String, namespace: &'static str },
    #[error("unknown capability {0:?}")]
    UnknownCapability(String),
    #[error("cannot add the capability {0}: coracle itself runs without it")]
    LackingCapability(String),
    #[error("cannot load seccomp profile {profile:?}: {reason}")]
    Seccomp { profile: String, reason: String },
    #[error("invalid stop signal {0:?}")]
    StopSignal(String),
    #[error("no command specified")]
    NoCommand,
    #[error("{0} contains a NUL byte")]
    Nul(String),
    #[error("{0:?} is not a valid name for a sandbox or a container")]
    Name(String),
    #[error("the target container {0} is not running")]
    Target(String),
    #[error("the memory limit {limit} is below the {used} bytes in use")]
    MemoryInUse { limit: u64, used: u64 },
}

pub(crate) trait Step<T> {
    /// Names what failed, as it would follow "failed to".
    fn step(self, step: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Io { step: step.to_string(), cause: cause.into() })
    }
}
