//! Serves the subresources of a pod that its node answers: `log`, `exec`, `attach` and `portforward`.

use coracle_api::nodes::{Channel, Entry, LogOptions};
use coracle_api::validation::Findings;
use coracle_api::{Api, ApiError, Result};
use coracle_model::Resource;
use coracle_model::time::{self, Timestamp};
use serde_json::{Value, json};

use crate::method_not_allowed;
use crate::query::Query;
use crate::reply::{self, Response};
use crate::route::ResourcePath;

pub fn of(path: &ResourcePath) -> Option<Channel> {
    let is_pod = path.group.is_empty() && path.version == "v1" && path.plural == "pods" && !path.namespace.is_empty();
    Channel::ALL.into_iter().find(|channel| is_pod && !path.overlong && channel.name() == path.subresource)
}

/// The entries for discovery.
pub fn resources() -> [Value; 4] {
    Channel::ALL.map(|it| {
        let name = format!("pods/{}", it.name());
        json!({"name": name, "singularName": "", "namespaced": true, "kind": it.kind(), "verbs": it.verbs()})
    })
}

pub fn serve(api: &Api, channel: Channel, verb: &str, path: &ResourcePath, query: &Query) -> Result<Response> {
    if !channel.verbs().contains(&verb) {
        return Err(method_not_allowed());
    }
    let (pod, container) = (Resource::PODS.key(path.namespace.clone(), path.name.clone()), query.text("container"));
    if channel != Channel::Log {
        let entry = Entry {
            container: container.into(),
            command: (channel == Channel::Exec).then(Vec::new),
            ..Entry::default()
        };
        if channel == Channel::PortForward { api.ports(&pod).map(drop) } else { api.enter(&pod, entry).map(drop) }?;
        return Err(method_not_allowed());
    }
    Ok(match api.logs(&pod, container, &log_options(&path.name, query, api.world().now())?)? {
        Some(log) => reply::stream("text/plain", log),
        None => reply::with_code(204, reply::bytes("text/plain", "")),
    })
}

fn log_options(pod: &str, query: &Query, now: Timestamp) -> Result<LogOptions> {
    let [tail_lines, limit_bytes, since_seconds] =
        [query.number::<i64>("tailLines")?, query.number("limitBytes")?, query.number("sinceSeconds")?];
    let since_time = query.get("sinceTime").filter(|text| !text.is_empty()).map(str::parse::<Timestamp>).transpose();
    let since_time = since_time.map_err(|cause| ApiError::bad_request(format_args!("sinceTime: {cause}")))?;
    let stated = json!({"tailLines": tail_lines, "limitBytes": limit_bytes, "sinceSeconds": since_seconds});
    let errors = Findings::of(&stated, |options| {
        if tail_lines.is_some_and(|lines| lines < 0) {
            options.get("tailLines").invalid("must be greater than or equal to 0");
        }
        if limit_bytes.is_some_and(|bytes| bytes < 1) {
            options.get("limitBytes").invalid("must be greater than 0");
        }
        if since_seconds.is_some() && since_time.is_some() {
            options.forbidden("at most one of `sinceTime` or `sinceSeconds` may be specified");
        } else if since_seconds.is_some_and(|seconds| seconds < 1) {
            options.get("sinceSeconds").invalid("must be greater than 0");
        }
        if query.get("stream").is_some() {
            options.get("stream").forbidden("may not be specified");
        }
    });
    if !errors.is_empty() {
        return Err(ApiError::invalid("", "PodLogOptions", pod, &errors));
    }
    let is_set = |name| query.flag(name) == Some(true);
    Ok(LogOptions {
        follow: is_set("follow"),
        previous: is_set("previous"),
        timestamps: is_set("timestamps"),
        since: since_seconds.map(|seconds| time::after_seconds(now, -seconds)).or(since_time),
        tail_lines: tail_lines.and_then(|lines| lines.try_into().ok()),
        limit_bytes: limit_bytes.and_then(|bytes| bytes.try_into().ok()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_options_are_read_or_refused_with_their_fields() {
        let read = |query| log_options("web", &Query::parse(query), Timestamp::from_second(100).unwrap());
        let options = read("sinceSeconds=40&tailLines=0&previous=true").unwrap();
        assert_eq!((options.since.unwrap().as_second(), options.tail_lines, options.previous), (60, Some(0), true));
        for (query, complaint) in [
            ("tailLines=-1", "tailLines: Invalid value: -1: must be greater than or equal to 0"),
            ("limitBytes=0", "limitBytes: Invalid value: 0: must be greater than 0"),
            ("sinceSeconds=-9223372036854775808", "must be greater than 0"),
            ("sinceSeconds=1&sinceTime=2020-01-01T00:00:00Z", "at most one of"),
            ("sinceTime=noon", "sinceTime: "),
        ] {
            assert!(read(query).unwrap_err().to_string().contains(complaint), "{query}");
        }
    }
}
