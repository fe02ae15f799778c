//! The rules of a job's spec, in a Job or in a CronJob, apart from its selector.

use coracle_model::json::Json;
use coracle_model::names;
use serde_json::Value;

use super::policies;
use crate::kinds::pod::template;
use crate::validation::Field;

/// These keep the lists of indexes in a job's status small enough to store.
const MANY_INDEXES: i64 = 100_000;
const MAX_TRACKED_OF_MANY: i64 = 10_000;
const NEEDS_INDEXES: &str = "requires indexed completion mode";
const MAX_MANAGER_BYTES: usize = 63;

pub fn is_indexed(spec: &Value) -> bool {
    spec["completionMode"] == "Indexed"
}

/// The defaults that a CronJob's template gets as well.
pub fn set_nested_defaults(spec: &mut Value) {
    if let Some(policy) = spec.get_mut("podFailurePolicy") {
        let patterns = policy.items_at("rules").iter_mut().flat_map(|rule| rule.items_at("onPodConditions"));
        patterns.for_each(|pattern| pattern.set_default("status", "True"));
    }
    template::set_defaults(spec);
}

pub fn validate(spec: Field) {
    spec.must_not_have_negative(&[
        "parallelism",
        "completions",
        "activeDeadlineSeconds",
        "backoffLimit",
        "ttlSecondsAfterFinished",
        "backoffLimitPerIndex",
        "maxFailedIndexes",
    ]);
    if !spec["maxFailedIndexes"].is_null() && spec["backoffLimitPerIndex"].is_null() {
        spec.get("backoffLimitPerIndex").required("when maxFailedIndexes is specified");
    }
    spec.optional("managedBy").into_iter().for_each(manager);
    spec.optional("completionMode").into_iter().for_each(|mode| mode.must_be_one_of(&["NonIndexed", "Indexed"]));
    if is_indexed(&spec) {
        indexes(spec);
        spec.optional("successPolicy").into_iter().for_each(|policy| policies::validate_success(policy, &spec));
    } else {
        spec.optional("successPolicy").into_iter().for_each(|policy| policy.invalid(NEEDS_INDEXES));
    }
    if spec["completionMode"].as_str().is_none_or(|mode| mode == "NonIndexed") {
        let limits = ["backoffLimitPerIndex", "maxFailedIndexes"].into_iter().filter_map(|it| spec.optional(it));
        limits.for_each(|limit| limit.invalid(NEEDS_INDEXES));
    }
    let failure_policy = spec.optional("podFailurePolicy");
    failure_policy.into_iter().for_each(|policy| policies::validate_failure(policy, &spec));
    if let Some(policy) = spec.optional("podReplacementPolicy") {
        policy.must_be_one_of(if failure_policy.is_some() { &["Failed"] } else { &["Failed", "TerminatingOrFailed"] });
    }
    template::validate(spec);
    let restart = spec.get("template").get("spec").get("restartPolicy");
    match restart.text() {
        "Always" => restart.required(r#"valid values: "OnFailure", "Never""#),
        "OnFailure" if failure_policy.is_some() => {
            restart.invalid(r#"only "Never" is supported when podFailurePolicy is specified"#);
        }
        _ => restart.must_be_one_of(&["OnFailure", "Never"]),
    }
}

fn manager(manager: Field) {
    let is_path_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:".contains(&byte);
    match manager.text().split_once('/') {
        Some((domain, path)) if !domain.is_empty() && !path.is_empty() => {
            manager.text_must_pass(domain, names::dns_subdomain);
            if !path.bytes().all(is_path_byte) {
                let detail = r"Invalid path (regex used for validation is '[A-Za-z0-9/\-._~%!$&'()*+,;=:]+')";
                manager.invalid_value(path, detail);
            }
        }
        _ if manager.is_zero() => manager.required(""),
        _ => manager.invalid(r#"must be a domain-prefixed path (such as "acme.io/foo")"#),
    }
    if manager.text().len() > MAX_MANAGER_BYTES {
        manager.too_long(MAX_MANAGER_BYTES);
    }
}

fn indexes(spec: Field) {
    let [completions, parallelism, max_failed] =
        ["completions", "parallelism", "maxFailedIndexes"].map(|it| spec.get(it));
    let at_most = |count: Field, limit: i64, condition: &str| {
        if count.int() > limit {
            count.invalid(format_args!("must be less than or equal to {limit}{condition}"));
        }
    };
    if completions.is_null() {
        completions.required("when completion mode is Indexed");
    } else if !max_failed.is_null() && max_failed.int() > completions.int() {
        max_failed.invalid("must be less than or equal to completions");
    }
    at_most(parallelism, MANY_INDEXES, " when completion mode is Indexed");
    at_most(max_failed, MANY_INDEXES, "");
    if completions.int() > MANY_INDEXES && !spec["backoffLimitPerIndex"].is_null() {
        if max_failed.is_null() {
            max_failed.required(format_args!("must be specified when completions is above {MANY_INDEXES}"));
        }
        let condition = format!(" when completions are above {MANY_INDEXES} and used with backoff limit per index");
        at_most(parallelism, MAX_TRACKED_OF_MANY, &condition);
        at_most(max_failed, MAX_TRACKED_OF_MANY, &condition);
    }
}

pub fn size_warning(spec: &Value, path: &str) -> Option<String> {
    (is_indexed(spec) && spec["completions"].int() > MANY_INDEXES && spec["parallelism"].int() > MAX_TRACKED_OF_MANY).then(|| {
        format!("{path}: In Indexed Jobs with a number of completions higher than 10^5 and a parallelism higher than 10^4, Kubernetes might not be able to track completedIndexes when a big number of indexes fail")
    })
}
