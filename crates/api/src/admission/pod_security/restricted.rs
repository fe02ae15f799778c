//! What the restricted standard asks beyond the baseline.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use serde_json::Value;

use super::baseline;
use super::subject::{Culprits, Subject, Violation, named, use_or_uses};

const ESCALATION_SINCE: u64 = 8;
pub const SECCOMP_SINCE: u64 = 19;
pub const CAPABILITIES_SINCE: u64 = 22;
const ROOT_USER_SINCE: u64 = 23;
const WINDOWS_EXEMPT_SINCE: u64 = 25;

const VOLUME_TYPES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

pub fn violations(pod: Subject) -> impl Iterator<Item = Violation> {
    let is_exempt = pod.minor >= WINDOWS_EXEMPT_SINCE && pod.spec()["os"]["name"] == "windows";
    let applies_to_linux = |since| pod.minor >= since && !is_exempt;
    let found = [
        escalation(pod).filter(|_| applies_to_linux(ESCALATION_SINCE)),
        capabilities(pod).filter(|_| applies_to_linux(CAPABILITIES_SINCE)),
        volumes(pod),
        non_root(pod),
        root_user(pod).filter(|_| pod.minor >= ROOT_USER_SINCE),
        seccomp(pod).filter(|_| applies_to_linux(SECCOMP_SINCE)),
    ];
    found.into_iter().flatten()
}

fn escalation(pod: Subject) -> Option<Violation> {
    let it = pod.blame_contexts(|context| context["allowPrivilegeEscalation"].as_bool() != Some(false))?;
    let detail = format!("{it} must set securityContext.allowPrivilegeEscalation=false");
    Some(Violation::new("allowPrivilegeEscalation != false", detail))
}

fn capabilities(pod: Subject) -> Option<Violation> {
    let keeping = pod.blame_contexts(|context| !context["capabilities"]["drop"].items().iter().any(|it| it == "ALL"));
    let keeping = keeping.map(|it| format!(r#"{it} must set securityContext.capabilities.drop=["ALL"]"#));
    let faults: Vec<_> = keeping.into_iter().chain(pod.added_capabilities(&["NET_BIND_SERVICE"])).collect();
    (!faults.is_empty()).then(|| Violation::new("unrestricted capabilities", faults.join("; ")))
}

fn volumes(pod: Subject) -> Option<Violation> {
    fn type_of(volume: &Value) -> &str {
        volume.members().map(|(member, _)| member.as_str()).find(|&member| member != "name").unwrap_or("unknown")
    }
    let restricted = pod.spec()["volumes"].items().iter().filter(|volume| !VOLUME_TYPES.contains(&type_of(volume)));
    let (names, types): (Vec<_>, BTreeSet<_>) = restricted.map(|it| (it["name"].text(), type_of(it))).unzip();
    (!names.is_empty()).then(|| {
        let (verb, types) = (use_or_uses(names.len()), named("restricted volume type", types));
        Violation::new("restricted volume types", format!("{} {verb} {types}", named("volume", names)))
    })
}

/// The containers that neither have this setting nor inherit it.
fn left_unset<'a>(pod: Subject<'a>, setting: &str) -> Option<Culprits<'a>> {
    pod.blame_contexts(|context| context[setting].is_null() && pod.spec()["securityContext"][setting].is_null())
}

fn non_root(pod: Subject) -> Option<Violation> {
    let detail = match pod.blame_setting("/runAsNonRoot", |value| !value.is_true()) {
        Some(it) => format!("{it} must not set securityContext.runAsNonRoot=false"),
        None => format!("pod or {} must set securityContext.runAsNonRoot=true", left_unset(pod, "runAsNonRoot")?),
    };
    Some(Violation::new("runAsNonRoot != true", detail))
}

fn root_user(pod: Subject) -> Option<Violation> {
    let it = pod.blame_setting("/runAsUser", |user| user.as_i64() == Some(0))?;
    Some(Violation::new("runAsUser=0", format!("{it} must not set runAsUser=0")))
}

fn seccomp(pod: Subject) -> Option<Violation> {
    baseline::seccomp(pod).or_else(|| {
        let it = left_unset(pod, "seccompProfile")?;
        let detail =
            format!(r#"pod or {it} must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost""#);
        Some(Violation::new("seccompProfile", detail))
    })
}
