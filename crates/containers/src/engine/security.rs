//! Security contexts as Kubernetes states them, and the confinement that they come to.

use std::collections::BTreeMap;
use std::fs;

use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};

use super::sysctls::Sysctl;
use super::{ContainerSpec, Refusal, capabilities, seccomp};
use crate::shim::user::WantedUser;

/// A pod's `securityContext`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSecurity {
    #[serde(flatten)]
    defaults: Inherited,
    fs_group: Option<u32>,
    supplemental_groups: Vec<u32>,
    supplemental_groups_policy: Option<String>,
    pub(super) sysctls: Vec<Sysctl>,
}

/// A container's `securityContext`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerSecurity {
    #[serde(flatten)]
    overrides: Inherited,
    capabilities: capabilities::Changes,
    privileged: Option<bool>,
    allow_privilege_escalation: Option<bool>,
    read_only_root_filesystem: Option<bool>,
    proc_mount: Option<String>,
}

/// What a container takes from its pod unless it says otherwise.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Inherited {
    run_as_user: Option<u32>,
    run_as_group: Option<u32>,
    run_as_non_root: Option<bool>,
    seccomp_profile: Option<Profile>,
    app_armor_profile: Option<Profile>,
    se_linux_options: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", content = "localhostProfile")]
enum Profile {
    Unconfined,
    RuntimeDefault,
    Localhost(String),
}

pub(super) struct Confinement {
    pub user: WantedUser,
    pub privileged: bool,
    pub capabilities: CapabilitySet,
    pub no_new_privileges: bool,
    pub read_only_root: bool,
    pub masks_proc: bool,
    pub seccomp: Option<seccomp::Filter>,
    pub app_armor: Option<String>,
}

impl Confinement {
    pub fn of(pod: &PodSecurity, container: &ContainerSpec, available: CapabilitySet) -> Result<Self, Refusal> {
        let own = &container.security;
        let (first, second) = (&own.overrides, &pod.defaults);
        let labels = first.se_linux_options.as_ref().or(second.se_linux_options.as_ref());
        if labels.is_some_and(|labels| labels.values().any(|label| !label.is_empty())) {
            return Err(Refusal::SeLinux);
        }
        let user = WantedUser {
            image: container.image_user.clone(),
            uid: first.run_as_user.or(second.run_as_user),
            gid: first.run_as_group.or(second.run_as_group),
            groups: pod.fs_group.iter().chain(&pod.supplemental_groups).copied().collect(),
            groups_from_image: pod.supplemental_groups_policy.as_deref() != Some("Strict"),
        };
        if first.run_as_non_root.or(second.run_as_non_root) == Some(true) {
            check_not_root(&user, container.described_as.clone())?;
        }
        let privileged = own.privileged == Some(true);
        let capabilities = if privileged { available } else { own.capabilities.apply(available)? };
        let seccomp = match first.seccomp_profile.as_ref().or(second.seccomp_profile.as_ref()).filter(|_| !privileged) {
            None | Some(Profile::Unconfined) => None,
            Some(Profile::RuntimeDefault) => Some(seccomp::Filter::runtime_default(capabilities)?),
            Some(Profile::Localhost(name)) => Some(seccomp::Filter::localhost(name)?),
        };
        let app_armor = match first.app_armor_profile.as_ref().or(second.app_armor_profile.as_ref()) {
            None | Some(Profile::Unconfined) => None,
            Some(_) if !host_has_app_armor() => return Err(Refusal::NoAppArmor),
            Some(Profile::RuntimeDefault) => return Err(Refusal::DefaultAppArmor),
            Some(Profile::Localhost(name)) => Some(name.clone()),
        };
        Ok(Self {
            user,
            privileged,
            capabilities,
            no_new_privileges: own.allow_privilege_escalation == Some(false),
            read_only_root: own.read_only_root_filesystem == Some(true),
            masks_proc: !privileged && own.proc_mount.as_deref() != Some("Unmasked"),
            seccomp,
            app_armor,
        })
    }
}

fn check_not_root(user: &WantedUser, container: String) -> Result<(), Refusal> {
    let named = user.image_parts().0;
    match (user.uid, named.parse::<u32>()) {
        (Some(0), _) => Err(Refusal::RootUser(container)),
        (Some(_), _) | (None, Ok(1..)) => Ok(()),
        (None, Err(_)) if !named.is_empty() => Err(Refusal::NamedUser { user: named.into(), container }),
        (None, _) => Err(Refusal::RootImage(container)),
    }
}

fn host_has_app_armor() -> bool {
    fs::read("/sys/module/apparmor/parameters/enabled").is_ok_and(|state| state.starts_with(b"Y"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn confine(pod: Value, container: Value, image_user: &str) -> Result<Confinement, Refusal> {
        let (security, image_user) = (from_value(container).unwrap(), image_user.into());
        let spec = ContainerSpec { security, image_user, described_as: "app".into(), ..Default::default() };
        // As a server that has restarted sees it.
        let pod = serde_json::to_value(from_value::<PodSecurity>(pod).unwrap()).unwrap();
        Confinement::of(&from_value(pod).unwrap(), &spec, CapabilitySet::all())
    }

    #[test]
    fn a_container_overrides_its_pod() {
        let pod = json!({"runAsUser": 1, "runAsGroup": 2, "fsGroup": 3, "supplementalGroups": [4],
            "seccompProfile": {"type": "RuntimeDefault"}, "fsGroupChangePolicy": "Always"});
        assert!(confine(pod.clone(), json!({}), "").unwrap().seccomp.is_some());
        let confined = confine(pod, json!({"runAsUser": 5, "seccompProfile": {"type": "Unconfined"}}), "").unwrap();
        assert_eq!((confined.user.uid, confined.user.gid, confined.user.groups), (Some(5), Some(2), vec![3, 4]));
        assert!(confined.seccomp.is_none());
    }

    #[test]
    fn run_as_non_root_needs_a_number_other_than_zero() {
        let refusal = |container, user| confine(json!({"runAsNonRoot": true}), container, user).err();
        assert_eq!(refusal(json!({}), "1000:0"), None);
        assert_eq!(refusal(json!({"runAsUser": 7}), "root"), None);
        assert_eq!(refusal(json!({"runAsUser": 0}), "1000"), Some(Refusal::RootUser("app".into())));
        assert_eq!(refusal(json!({}), ""), Some(Refusal::RootImage("app".into())));
        assert_eq!(refusal(json!({}), "0:5"), Some(Refusal::RootImage("app".into())));
        assert_eq!(
            refusal(json!({}), "web:5"),
            Some(Refusal::NamedUser { user: "web".into(), container: "app".into() })
        );
    }

    #[test]
    fn labels_and_profiles_that_would_not_be_applied_are_refused() {
        let refusal = |container| confine(json!({}), container, "").err();
        assert_eq!(refusal(json!({"seLinuxOptions": {}, "appArmorProfile": {"type": "Unconfined"}})), None);
        assert_eq!(refusal(json!({"seLinuxOptions": {"level": "s0"}})), Some(Refusal::SeLinux));
        let app_armor = refusal(json!({"appArmorProfile": {"type": "RuntimeDefault"}}));
        assert!(matches!(app_armor, Some(Refusal::NoAppArmor | Refusal::DefaultAppArmor)));
    }
}
