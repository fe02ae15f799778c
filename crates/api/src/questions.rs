//! Kinds that are created but never stored: the reviews, whose answer is in `status`, and Binding.

use coracle_model::json::Json;
use coracle_model::{Resource, Text};
use serde_json::{Value, json};

use crate::admission::Attempt;
use crate::auth::{Action, ResourceAction, User, rbac};
use crate::kind::Subresource;
use crate::managed::Owners;
use crate::write::check;
use crate::{Api, ApiError, Request, Result};

impl Api {
    pub async fn answer(&self, request: &Request, mut question: Value) -> Result<Value> {
        request.decode(&mut question)?;
        request.place(&mut question)?;
        if request.kind.name == "Binding" {
            let pod = Resource::PODS.key(request.key.namespace.clone(), question["metadata"]["name"].text());
            let mut binding = self.request(request.user.clone(), &pod)?.with_subresource(Some(Subresource::Binding));
            binding.dry_run = request.dry_run;
            return self.act(&binding, question).await;
        }
        let mut owners = Owners::new(request, None, self.world.now());
        owners.record(None, &mut question)?;
        check(request, &question, |question| request.kind.rules.validate(question))?;
        self.admit(request, Attempt::Create(&question)).await?;

        let spec = &question["spec"];
        let status = match request.kind.name.as_str() {
            "TokenReview" => self.review_token(spec)?,
            "SelfSubjectReview" => json!({"userInfo": request.user.to_json()}),
            "SelfSubjectRulesReview" => self.review_rules(&request.user, spec["namespace"].text())?,
            "SelfSubjectAccessReview" => self.review_access(&request.user, spec),
            _ => {
                let groups = spec["groups"].items().iter().map(|group| Text::from(group.text())).collect();
                self.review_access(&User { name: spec["user"].text().into(), groups, ..User::default() }, spec)
            }
        };
        question.set("status", status);
        let entries = owners.encode().and_then(|entries| serde_json::from_slice::<Value>(&entries).ok());
        question.at("metadata").set("managedFields", entries);
        Ok(question)
    }

    fn review_token(&self, spec: &Value) -> Result<Value> {
        if spec["token"].is_zero() {
            return Err(ApiError::bad_request("token is required for TokenReview in authentication"));
        }
        let mut audiences: Vec<_> = spec["audiences"].items().iter().map(Json::text).collect();
        if audiences.is_empty() {
            audiences.extend(self.options().audiences.iter().map(Text::as_str));
        }
        let token = spec["token"].text();
        let mut user = None;
        audiences.retain(|audience| self.user_of_token(token, audience).map(|found| user = Some(found)).is_some());
        Ok(match user {
            Some(user) => json!({"authenticated": true, "user": user.to_json(), "audiences": audiences}),
            None => json!({"user": {}, "error": "invalid bearer token"}),
        })
    }

    fn review_access(&self, user: &User, spec: &Value) -> Value {
        let action = match spec.get("resourceAttributes") {
            None => Action::Path {
                verb: spec["nonResourceAttributes"]["verb"].text(),
                path: spec["nonResourceAttributes"]["path"].text(),
            },
            Some(asked) => {
                let [verb, group, resource, subresource, namespace, name] =
                    ["verb", "group", "resource", "subresource", "namespace", "name"]
                        .map(|member| asked[member].text());
                Action::Resource(ResourceAction { verb, group, resource, subresource, namespace, name, node_name: "" })
            }
        };
        let mut status = json!({"allowed": self.allows(user, action)});
        status.set("reason", rbac::explain(&self.cache, user, action).filter(|_| !user.is_in(crate::auth::MASTERS)));
        status
    }

    fn review_rules(&self, user: &User, namespace: &str) -> Result<Value> {
        if namespace.is_empty() {
            return Err(ApiError::bad_request("no namespace on request"));
        }
        let rules = rbac::rules_of(&self.cache, user, namespace);
        let (paths, resources): (Vec<_>, Vec<_>) = rules.iter().partition(|rule| rule.is_for_paths());
        Ok(json!({"resourceRules": resources, "nonResourceRules": paths, "incomplete": false}))
    }
}
