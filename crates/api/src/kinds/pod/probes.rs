//! The rules of a container's probes and lifecycle hooks.

use coracle_model::json::Json;
use coracle_model::names::Problems;

use super::spec::Surroundings;
use super::{LIFECYCLE_HOOKS, PROBES};
use crate::validation::{Field, ports};

const COUNTS: [&str; 5] =
    ["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"];

pub fn validate(container: Field, pod: &Surroundings) {
    let grace_period = pod.spec["terminationGracePeriodSeconds"].int();
    if let Some(lifecycle) = container.optional("lifecycle") {
        LIFECYCLE_HOOKS.into_iter().filter_map(|it| lifecycle.optional(it)).for_each(|it| handler(it, grace_period));
    }
    for name in PROBES {
        let Some(probe) = container.optional(name) else { continue };
        handler(probe, grace_period);
        probe.must_not_have_negative(&COUNTS);
        let own_grace_period = probe.optional("terminationGracePeriodSeconds");
        if let Some(seconds) = own_grace_period.filter(|seconds| seconds.int() <= 0) {
            seconds.invalid("must be greater than 0");
        }
        if name == "readinessProbe" {
            own_grace_period.into_iter().for_each(|seconds| seconds.invalid("must not be set for readinessProbes"));
        } else if probe["successThreshold"] != 1 {
            probe.get("successThreshold").invalid("must be 1");
        }
    }
}

fn handler(handler: Field, grace_period: i64) {
    let mut actions = ["exec", "httpGet", "tcpSocket", "grpc", "sleep"]
        .into_iter()
        .filter_map(|name| Some((name, handler.optional(name)?)));
    match actions.next() {
        None => handler.required("must specify a handler type"),
        Some(("exec", action)) => action.must_have(&["command"]),
        Some(("httpGet", action)) => http_get(action),
        Some(("sleep", action)) => {
            let seconds = action["seconds"].int();
            if !(0..=grace_period).contains(&seconds) {
                let detail =
                    format!("must be non-negative and less than terminationGracePeriodSeconds ({grace_period})");
                action.invalid_value(seconds, detail);
            }
        }
        Some((_, action)) => ports::validate_number_or_name(action.get("port")),
    }
    actions.for_each(|(_, extra)| extra.forbidden("may not specify more than 1 handler type"));
}

fn http_get(action: Field) {
    ports::validate_number_or_name(action.get("port"));
    action.get("scheme").must_be_one_of(&["HTTP", "HTTPS"]);
    for header in action["httpHeaders"].items() {
        action.get("httpHeaders").text_must_pass(header["name"].text(), header_name);
    }
}

fn header_name(name: &str) -> Problems {
    if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Problems::new();
    }
    vec!["a valid HTTP header must consist of alphanumeric characters or '-' (e.g. 'X-Header-Name', regex used for validation is '[-A-Za-z0-9]+')".to_owned()]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::pod::tests::blamed_in_container;

    #[test]
    fn a_probe_has_one_action_and_only_the_first_is_checked() {
        let probe = json!({"exec": {}, "tcpSocket": {"port": 0}});
        assert_eq!(
            blamed_in_container(json!({"livenessProbe": probe})),
            ["livenessProbe.exec.command Required", "livenessProbe.tcpSocket Forbidden"]
        );
    }

    #[test]
    fn a_hook_sleeps_no_longer_than_the_grace_period() {
        let sleeping =
            |seconds| blamed_in_container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": seconds}}}}));
        assert_eq!(sleeping(30), [""; 0]);
        assert_eq!(sleeping(31), ["lifecycle.preStop.sleep Invalid"]);
    }
}
