//! Turns a request for a resource into a call of the API. Nothing here knows one kind from another.

use std::sync::Arc;

use coracle_api::auth::{Action, ResourceAction, User};
use coracle_api::kind::Subresource;
use coracle_api::subresources::scale;
use coracle_api::{Deleted, List, Mutation, Request, Result};
use coracle_model::Object;
use coracle_model::json::Json;
use coracle_model::selector::FieldSelector;
use http::Method;
use http::header::USER_AGENT;
use http::request::Parts;
use hyper::body::Incoming;
use serde_json::{Value, json};

use crate::body::Body;
use crate::query::Query;
use crate::render::Renderer;
use crate::reply::{self, Response};
use crate::route::ResourcePath;
use crate::{Server, channels, header, method_not_allowed, resource_metrics, unknown_path, watch};

enum Answer {
    Object(Arc<Object>),
    List(List),
    Other(Value),
}

impl Server {
    pub(crate) async fn serve_resource(
        &self,
        user: Arc<User>,
        path: &ResourcePath,
        query: &Query<'_>,
        head: &Parts,
        body: &mut Incoming,
    ) -> Result<Response> {
        let verb = verb(&head.method, path, query)?;
        self.authorize(&user, verb, path, query)?;
        if let Some(remote) = self.aggregator.remote(&path.group, &path.version) {
            return Box::pin(self.aggregator.forward(&remote, &user, head, body)).await;
        }
        if let Some(channel) = channels::of(path) {
            let mut warnings = Vec::new();
            let outcome = Box::pin(self.serve_channel(user, channel, verb, path, head, &mut warnings)).await;
            return Ok(reply::with_warnings(outcome, &warnings));
        }
        let mut request = self.resolve(user, verb, path)?;
        if let Some(deprecation) = request.kind.custom.as_ref().and_then(|custom| custom.deprecation()) {
            request.warn(deprecation.to_owned());
        }
        let started = self.api.world().real_now();
        let outcome = self.respond(verb, &mut request, query, head, body).await;
        let response = reply::with_warnings(outcome, &request.take_warnings());
        self.metrics.count(
            verb,
            &request,
            response.status(),
            coracle_model::time::between(started, self.api.world().real_now()),
        );
        Ok(response)
    }

    pub(crate) fn authorize(&self, user: &User, verb: &str, path: &ResourcePath, query: &Query) -> Result<()> {
        // A list or watch of one name is allowed by a rule for that name.
        let fields: FieldSelector = query.text("fieldSelector").parse().unwrap_or_default();
        let selected =
            fields.exact("metadata.name").filter(|_| path.name.is_empty() && matches!(verb, "list" | "watch"));
        let is_namespace = path.group.is_empty() && path.plural == "namespaces";
        self.api.authorize(
            user,
            Action::Resource(ResourceAction {
                verb,
                group: &path.group,
                resource: &path.plural,
                subresource: &path.subresource,
                namespace: if is_namespace { &path.name } else { &path.namespace },
                name: selected.unwrap_or(&path.name),
                node_name: fields
                    .exact("spec.nodeName")
                    .filter(|_| matches!(verb, "list" | "watch"))
                    .unwrap_or_default(),
            }),
        )
    }

    /// Asks the webhooks and the policies about a subresource that is a connection. `kind` is that of its `options`.
    pub(crate) async fn admit_connection(
        &self,
        user: Arc<User>,
        path: &ResourcePath,
        kind: &str,
        mut options: Value,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let parent = self.api.catalog().by_path(&path.group, &path.version, &path.plural).cloned();
        let request = Request::new(user, parent.ok_or_else(unknown_path)?, path.namespace.clone(), path.name.clone());
        options.set("apiVersion", "v1");
        options.set("kind", kind);
        let verdict = self.api.admit_connection(&request, &path.subresource, &options).await;
        warnings.extend(request.take_warnings());
        verdict
    }

    fn resolve(&self, user: Arc<User>, verb: &str, path: &ResourcePath) -> Result<Request> {
        let kind = self.api.catalog().by_path(&path.group, &path.version, &path.plural).cloned();
        let kind = kind.or_else(|| self.metrics_kind(path)).ok_or_else(unknown_path)?;
        let spans_namespaces = kind.namespaced && path.namespace.is_empty();
        if (spans_namespaces && !path.name.is_empty())
            || (!kind.namespaced && !path.namespace.is_empty())
            || (!kind.is_stored && !path.name.is_empty())
            || path.overlong
        {
            return Err(unknown_path());
        }
        let subresource = match path.subresource.as_str() {
            "" => None,
            name => Some(kind.subresources.iter().copied().find(|it| it.name() == name).ok_or_else(unknown_path)?),
        };
        let fits_path = match verb {
            "create" => !spans_namespaces && path.name.is_empty() == subresource.is_none(),
            "update" | "patch" => !path.name.is_empty(),
            "deletecollection" => !spans_namespaces,
            _ => true,
        };
        if !fits_path || !subresource.map_or(kind.verbs, Subresource::verbs).contains(&verb) {
            return Err(method_not_allowed());
        }
        Ok(Request::new(user, kind, path.namespace.clone(), path.name.clone()).with_subresource(subresource))
    }

    async fn respond(
        &self,
        verb: &str,
        request: &mut Request,
        query: &Query<'_>,
        head: &Parts,
        body: &mut Incoming,
    ) -> Result<Response> {
        let api = &self.api;
        let mut renderer = Renderer::negotiate(api.world(), request, &head.headers, query)?;
        let (code, answer) = match verb {
            "watch" => return watch::serve(api, request, query, renderer).await,
            "get" if resource_metrics::is_own(&request.kind) => (200, Answer::Object(api.get_metrics(request)?)),
            "list" if resource_metrics::is_own(&request.kind) => {
                (200, Answer::List(api.list_metrics(request, &query.selection(&request.kind, "")?)))
            }
            "get" => {
                self.hide_placeholder(&request.key, &head.headers)?;
                api.require_revision(query.revision()?.unwrap_or_default())?;
                (200, Answer::Object(api.present(&request.kind, api.get(request)?).await?))
            }
            "list" => {
                let (selection, options) = (query.selection(&request.kind, "")?, query.list_options()?);
                (200, Answer::List(api.list_served(request, &selection, &options).await?))
            }
            _ => {
                request.manager = query.manager(header(&head.headers, USER_AGENT));
                request.stated_options = query.stated_options();
                self.write(verb, request, query, Body::read(api.world(), &head.headers, body).await?).await?
            }
        };
        let mut json = Vec::new();
        match answer {
            Answer::Object(object) if request.subresource == Some(Subresource::Scale) => {
                json = scale::served(&request.kind, &object)?.to_string().into_bytes();
            }
            Answer::Object(object) => renderer.write_object(&object, &mut json),
            Answer::List(list) => renderer.write_list(&list, &mut json),
            Answer::Other(value) => json = value.to_string().into_bytes(),
        }
        let response = reply::compressed(renderer.encoding.media_type(), renderer.encode(json)?, &head.headers)?;
        Ok(reply::with_code(code, response))
    }

    async fn write(
        &self,
        verb: &str,
        request: &mut Request,
        query: &Query<'_>,
        body: Body<'_>,
    ) -> Result<(u16, Answer)> {
        let api = &self.api;
        let options_kind = match verb {
            "create" => "CreateOptions",
            "update" => "UpdateOptions",
            "patch" => "PatchOptions",
            _ => "DeleteOptions",
        };
        (request.dry_run, request.field_validation) =
            query.write_options(options_kind, verb == "patch" && body.is_apply())?;
        Ok(match verb {
            "create" => {
                let object = body.object(request)?;
                let answer = match (request.kind.is_stored, request.subresource) {
                    (false, _) => Answer::Other(api.answer(request, object).await?),
                    (true, Some(_)) => Answer::Other(api.act(request, object).await?),
                    (true, None) => Answer::Object(self.create(request, object).await?),
                };
                (201, answer)
            }
            "update" | "patch" => {
                let mutation = if verb == "update" {
                    Mutation::Replace(body.object(request)?)
                } else {
                    body.patch(request, query.flag("force") == Some(true))?
                };
                let updated = api.update(request, mutation).await?;
                (if updated.created { 201 } else { 200 }, Answer::Object(updated.object))
            }
            _ => {
                let options = query.delete_options((!body.is_empty()).then(|| body.object(request)).transpose()?)?;
                request.dry_run |= options.dry_run.as_ref().is_some_and(|stages| !stages.is_empty());
                if verb == "delete" {
                    (200, deletion(request, api.delete(request, &options).await?))
                } else {
                    let revision = api.revision();
                    let objects =
                        api.delete_collection(request, &query.selection(&request.kind, "")?, &options).await?;
                    (200, Answer::List(List { objects, revision, continuation: None, remaining: None }))
                }
            }
        })
    }
}

fn verb(method: &Method, path: &ResourcePath, query: &Query) -> Result<&'static str> {
    let is_collection = path.name.is_empty();
    Ok(match *method {
        Method::GET if path.watch || (is_collection && query.flag("watch") == Some(true)) => "watch",
        Method::GET if is_collection => "list",
        Method::GET => "get",
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE if is_collection => "deletecollection",
        Method::DELETE => "delete",
        _ => return Err(method_not_allowed()),
    })
}

fn deletion(request: &Request, Deleted { object, gone }: Deleted) -> Answer {
    if !gone || request.kind.returns_deleted {
        return Answer::Object(object);
    }
    let resource = request.kind.resource;
    let mut details = json!({"name": object.name(), "kind": resource.plural(), "uid": object.meta.uid});
    details.set("group", Some(resource.group()).filter(|group| !group.is_empty()));
    Answer::Other(
        json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "details": details}),
    )
}
