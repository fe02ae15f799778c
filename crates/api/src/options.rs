//! What upstream's API server takes from its flags.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use coracle_model::Text;
use ipnet::Ipv4Net;

use crate::Api;
use crate::auth::User;
use crate::subresources::API_AUDIENCE;

#[derive(Clone)]
pub struct Options {
    pub disabled_plugins: Vec<Plugin>,
    /// Of at least eight addresses. The first after the network's own is the `kubernetes` Service's.
    pub service_range: Ipv4Net,
    pub node_ports: RangeInclusive<u16>,
    /// Of service account tokens.
    pub issuer: Text,
    /// The tokens of these are accepted too.
    pub other_issuers: Vec<Text>,
    /// A token for any of these is meant for this server.
    pub audiences: Vec<Text>,
    /// Users by their fixed bearer tokens.
    pub static_tokens: BTreeMap<String, User>,
    /// Whether a request without credentials is `system:anonymous`'s, or is refused.
    pub serves_anonymous: bool,
    /// Whether a kubelet may do its node's business without a role.
    pub authorizes_nodes: bool,
    /// Whether every authenticated user may do anything. Others still have only what RBAC gives them.
    pub always_allows: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            disabled_plugins: Vec::new(),
            service_range: Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 16),
            node_ports: 30000..=32767,
            issuer: API_AUDIENCE.into(),
            other_issuers: Vec::new(),
            audiences: vec![API_AUDIENCE.into()],
            static_tokens: BTreeMap::new(),
            serves_anonymous: true,
            authorizes_nodes: true,
            always_allows: false,
        }
    }
}

/// The steps of admission, under upstream's names. All run unless they are disabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum Plugin {
    CertificateApproval,
    CertificateSigning,
    CertificateSubjectRestriction,
    DefaultIngressClass,
    DefaultStorageClass,
    DefaultTolerationSeconds,
    LimitRanger,
    MutatingAdmissionWebhook,
    NamespaceLifecycle,
    PersistentVolumeClaimResize,
    PodSecurity,
    Priority,
    ResourceQuota,
    RuntimeClass,
    ServiceAccount,
    StorageObjectInUseProtection,
    TaintNodesByCondition,
    ValidatingAdmissionPolicy,
    ValidatingAdmissionWebhook,
}

impl Plugin {
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }
}

impl Api {
    pub fn options(&self) -> &Options {
        &self.outside.options
    }

    pub(crate) fn runs(&self, plugin: Plugin) -> bool {
        !self.options().disabled_plugins.contains(&plugin)
    }

    /// Takes a step of admission, unless its plugin is disabled.
    pub(crate) fn under<T: Default, E>(&self, plugin: Plugin, step: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if self.runs(plugin) { step() } else { Ok(T::default()) }
    }
}
