//! Serves the subresources of a pod that its node answers: `log`, `exec`, `attach` and `portforward`.

mod ports;
mod process;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::auth::User;
use coracle_api::nodes::{Channel, LogOptions};
use coracle_api::validation::Findings;
use coracle_api::{Api, ApiError, Result};
use coracle_model::time::{self, Timestamp};
use coracle_model::{Key, Resource};
use http::request::Parts;
use serde_json::{Value, json};

use crate::query::Query;
use crate::reply::{self, Response};
use crate::route::ResourcePath;
use crate::streams::upgrade::Upgrade;
use crate::{Server, method_not_allowed};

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

impl Server {
    pub(crate) async fn serve_channel(
        &self,
        user: Arc<User>,
        channel: Channel,
        verb: &str,
        path: &ResourcePath,
        head: &Parts,
        warnings: &mut Vec<String>,
    ) -> Result<Response> {
        if !channel.verbs().contains(&verb) {
            return Err(method_not_allowed());
        }
        let (api, query) = (&self.api, Query::parse(head.uri.query().unwrap_or_default()));
        let key = Resource::PODS.key(path.namespace.clone(), path.name.clone());
        let pod = || api.cache().object(&key).ok_or_else(|| ApiError::not_found(&key));
        match channel {
            Channel::Log => log(api, &key, &query),
            Channel::Attach | Channel::Exec => {
                let entry = process::entry(channel, &query);
                self.admit_connection(user, path, channel.kind(), process::options(&entry), warnings).await?;
                process::serve(api, &pod()?.key, entry, Upgrade::of(head)?)
            }
            Channel::PortForward => {
                let listed = ports::listed(&query)?;
                let options = if listed.is_empty() { json!({}) } else { json!({"ports": listed}) };
                self.admit_connection(user, path, channel.kind(), options, warnings).await?;
                ports::serve(api, &*pod()?, listed, Upgrade::of(head)?)
            }
        }
    }
}

fn log(api: &Api, pod: &Key, query: &Query) -> Result<Response> {
    Ok(match api.logs(pod, query.text("container"), &log_options(&pod.name, query, api.world().now())?)? {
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
