//! What `spec.os` rules out, and the options that only Windows has.

use coracle_model::json::Json;
use coracle_model::names;

use super::each_container;
use crate::validation::Field;

const MAX_CREDENTIAL_SPEC_KIB: usize = 64;
const MAX_DOMAIN_LENGTH: usize = 256;
const MAX_USER_LENGTH: usize = 104;
/// Members of a pod's or a container's security context.
const LINUX_ONLY: [&str; 16] = [
    "allowPrivilegeEscalation",
    "appArmorProfile",
    "capabilities",
    "fsGroup",
    "fsGroupChangePolicy",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsUser",
    "seLinuxChangePolicy",
    "seLinuxOptions",
    "seccompProfile",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "sysctls",
];

pub fn validate(spec: Field) {
    host_processes(spec);
    let Some(os) = spec.optional("os") else { return };
    let contexts = [spec].into_iter().chain(each_container(spec)).filter_map(|it| it.optional("securityContext"));
    match os["name"].text() {
        "" => os.get("name").required(""),
        "linux" => {
            for options in contexts.filter_map(|context| context.optional("windowsOptions")) {
                options.forbidden("windows options cannot be set for a linux pod");
            }
        }
        "windows" => {
            let of_pod = ["hostUsers", "hostPID", "hostIPC", "shareProcessNamespace"].map(|it| spec.optional(it));
            let of_contexts = contexts.flat_map(|context| LINUX_ONLY.map(|member| context.optional(member)));
            of_pod
                .into_iter()
                .chain(of_contexts)
                .flatten()
                .for_each(|it| it.forbidden("cannot be set for a windows pod"));
        }
        _ => os.showing(&os.value["name"]).not_supported(&["linux", "windows"]),
    }
}

fn host_processes(spec: Field) {
    let of_pod = spec["securityContext"]["windowsOptions"]["hostProcess"].as_bool();
    let (mut any, mut all) = (false, true);
    for container in each_container(spec) {
        let own = container["securityContext"]["windowsOptions"]["hostProcess"].as_bool();
        if let (Some(own), Some(of_pod)) = (own, of_pod)
            && own != of_pod
        {
            container
                .get("securityContext")
                .get("windowsOptions")
                .get("hostProcess")
                .invalid(format_args!("pod hostProcess value must be identical if both are specified, was {of_pod}"));
        }
        let is_host_process = own.or(of_pod).unwrap_or(false);
        (any, all) = (any || is_host_process, all && is_host_process);
    }
    if any && !all {
        spec.invalid_value(
            "",
            "If pod contains any hostProcess containers then all containers must be HostProcess containers",
        );
    }
    if any && !spec["hostNetwork"].is_true() {
        let detail = "hostNetwork must be true if pod contains any hostProcess containers";
        spec.get("hostNetwork").invalid_value(false, detail);
    }
}

pub fn validate_windows_options(options: Field) {
    options.optional("gmsaCredentialSpecName").into_iter().for_each(|name| name.must_pass(names::dns_subdomain));
    if let Some(credentials) = options.optional("gmsaCredentialSpec") {
        if credentials.is_zero() {
            credentials.invalid("gmsaCredentialSpec cannot be an empty string");
        } else if credentials.text().len() > MAX_CREDENTIAL_SPEC_KIB * 1024 {
            credentials.invalid(format_args!("gmsaCredentialSpec size must be under {MAX_CREDENTIAL_SPEC_KIB} KiB"));
        }
    }
    if let Some(account) = options.optional("runAsUserName") {
        account.must_pass(account_problems);
    }
}

/// An account is `user` or `domain\user`.
fn account_problems(account: &str) -> names::Problems {
    let (domain, user) = account.split_once('\\').map_or((None, account), |(domain, user)| (Some(domain), user));
    let whole = [
        (account.is_empty(), " cannot be an empty string"),
        (account.contains(|sign: char| sign.is_ascii_control()), " cannot contain control characters"),
        (user.contains('\\'), " cannot contain more than one backslash"),
    ];
    let parts = [
        (
            domain.is_some_and(|domain| domain.len() >= MAX_DOMAIN_LENGTH),
            "'s Domain length must be under 256 characters",
        ),
        (domain.is_some_and(|domain| !is_domain(domain)), "'s Domain doesn't match the NetBios nor the DNS format"),
        (user.is_empty(), "'s User cannot be empty"),
        (user.len() > MAX_USER_LENGTH, "'s User length must not be longer than 104 characters"),
        (!user.is_empty() && user.trim_matches(['.', ' ']).is_empty(), "'s User cannot contain only periods or spaces"),
        (
            user.contains(|sign| r#""/\:;|=,+*?<>@[]"#.contains(sign)),
            r#"'s User cannot contain the following characters: "/\:;|=,+*?<>@[]"#,
        ),
    ];
    let broken: Vec<_> = match whole.into_iter().find(|(is_broken, _)| *is_broken) {
        Some(rule) => vec![rule],
        None => parts.into_iter().filter(|(is_broken, _)| *is_broken).collect(),
    };
    broken.into_iter().map(|(_, problem)| format!("runAsUserName{problem}")).collect()
}

fn is_domain(domain: &str) -> bool {
    let is_net_bios = (1..=15).contains(&domain.chars().count())
        && !domain.starts_with('.')
        && !domain.contains(|sign| r#"\/:*?"<>|"#.contains(sign));
    is_net_bios || domain.split('.').all(|label| names::dns_label(&label.to_ascii_lowercase()).is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::pod::tests::blamed_in_spec;

    #[test]
    fn a_windows_pod_has_no_linux_options() {
        let spec = json!({"os": {"name": "windows"}, "securityContext": {"runAsUser": 1, "runAsNonRoot": true}});
        assert_eq!(blamed_in_spec(spec), ["spec.securityContext.runAsUser Forbidden"]);
    }

    #[test]
    fn an_account_is_a_user_with_an_optional_domain() {
        for (account, problems) in [(r"NT AUTHORITY\SYSTEM", 0), ("Guest", 0), (r"a\b\c", 1), (r".a\..", 2)] {
            assert_eq!(account_problems(account).len(), problems, "{account}");
        }
    }
}
