//! Reads a request's options from its query.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use coracle_api::kind::Kind;
use coracle_api::validation::{Field, Findings};
use coracle_api::{ApiError, DeleteOptions, FieldValidation, Freshness, ListOptions, Result, Selection, managed};
use coracle_model::json::Json;
use coracle_model::{Revision, Text};
use serde::Deserialize;
use serde_json::{Value, json};

pub struct Query<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Query<'a> {
    pub fn parse(query: &'a str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_ref())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_ref())
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.get(name).map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| ApiError::bad_request(format_args!("{name}: Invalid value: {text:?}: not a number")))
        };
        self.get(name).filter(|text| !text.is_empty()).map(parse).transpose()
    }

    /// Absent where any will do.
    pub fn revision(&self) -> Result<Option<Revision>> {
        Ok(self.number("resourceVersion")?.filter(|&revision| revision != 0))
    }

    /// `name` narrows it to one object, unless it is empty.
    pub fn selection(&self, kind: &Arc<Kind>, name: &str) -> Result<Selection> {
        let selection = Selection::parse(kind, self.text("labelSelector"), self.text("fieldSelector"))?;
        Ok(if name.is_empty() { selection } else { selection.named(name) })
    }

    /// Whether the write is a dry run, and what to do about unknown fields.
    pub fn write_options(&self, options_kind: &str, is_apply: bool) -> Result<(bool, FieldValidation)> {
        let (dry_run, validation) = (self.get("dryRun"), self.text("fieldValidation"));
        if is_apply || !self.0.is_empty() {
            let options =
                json!({"dryRun": dry_run, "fieldValidation": validation, "fieldManager": self.text("fieldManager")});
            check(options_kind, &options, |options| {
                let manager = options.get("fieldManager");
                if is_apply && manager.is_zero() {
                    manager.required("is required for apply patch");
                } else if !is_apply && options_kind == "PatchOptions" && self.get("force").is_some() {
                    options.get("force").forbidden("may not be specified for non-apply patch");
                }
                managed::name::validate(manager);
                options.optional("dryRun").into_iter().for_each(|stage| stage.must_be_one_of(&["All"]));
                options.get("fieldValidation").must_be_one_of(&["", "Ignore", "Strict", "Warn"]);
            })?;
        }
        let validation = match validation {
            "Ignore" => FieldValidation::Ignore,
            "Strict" => FieldValidation::Strict,
            _ => FieldValidation::Warn,
        };
        Ok((dry_run.is_some(), validation))
    }

    /// Those options of a create or an update that it gives, other than `dryRun`.
    pub fn stated_options(&self) -> Vec<(&'static str, Text)> {
        let options = ["fieldManager", "fieldValidation"].map(|name| (name, Text::from(self.text(name))));
        options.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Who comes to own the fields that the request writes.
    pub fn manager(&self, user_agent: &str) -> Text {
        match self.text("fieldManager") {
            "" => managed::name::from_user_agent(user_agent),
            stated => stated.into(),
        }
    }

    /// From the request's body or, where it has none, from the query.
    pub fn delete_options(&self, body: Option<Value>) -> Result<DeleteOptions> {
        let options = match body {
            Some(body) => body,
            None => json!({
                "gracePeriodSeconds": self.number::<i64>("gracePeriodSeconds")?,
                "propagationPolicy": self.get("propagationPolicy"),
                "orphanDependents": self.flag("orphanDependents"),
            }),
        };
        check("DeleteOptions", &options, |options| {
            options
                .get("dryRun")
                .each()
                .for_each(|stage| options.get("dryRun").showing(stage.value).must_be_one_of(&["All"]));
            if let Some(policy) = options.optional("propagationPolicy") {
                policy.must_be_one_of(&["Foreground", "Background", "Orphan"]);
                if !options["orphanDependents"].is_null() {
                    policy.invalid("orphanDependents and deletionPropagation cannot be both set");
                }
            }
        })?;
        DeleteOptions::deserialize(options).map_err(ApiError::bad_request)
    }

    pub fn list_options(&self) -> Result<ListOptions> {
        self.check_list_options(false)?;
        let limit =
            self.number::<i64>("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|&limit| limit > 0);
        let continuation = self.get("continue").filter(|token| !token.is_empty()).map(str::to_owned);
        let freshness = match (self.revision()?, self.text("resourceVersionMatch")) {
            (None, _) => Freshness::Latest,
            (Some(_), _) if continuation.is_some() => {
                return Err(ApiError::bad_request("specifying resource version is not allowed when using continue"));
            }
            (Some(revision), "Exact") => Freshness::Exact(revision),
            (Some(revision), "") if limit.is_some() => Freshness::Exact(revision),
            (Some(revision), _) => Freshness::NotOlderThan(revision),
        };
        Ok(ListOptions { limit, continuation, freshness })
    }

    pub fn check_list_options(&self, watch: bool) -> Result<()> {
        let (revision, streams) = (self.text("resourceVersion"), self.get("sendInitialEvents").is_some());
        check("ListOptions", &json!({"resourceVersionMatch": self.get("resourceVersionMatch")}), |options| {
            let rule = options.get("resourceVersionMatch");
            match (watch, streams, rule.text()) {
                (true, true, "NotOlderThan") | (_, false, "") => {}
                (true, true, _) => {
                    rule.forbidden("sendInitialEvents requires setting resourceVersionMatch to NotOlderThan")
                }
                (true, false, _) => {
                    rule.forbidden("resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided")
                }
                (false, true, _) => {
                    options.get("sendInitialEvents").forbidden("sendInitialEvents is forbidden for list")
                }
                _ if revision.is_empty() => {
                    rule.forbidden("resourceVersionMatch is forbidden unless resourceVersion is provided")
                }
                (.., "Exact") if revision == "0" => {
                    rule.forbidden("resourceVersionMatch \"exact\" is forbidden for resourceVersion \"0\"")
                }
                _ => rule.must_be_one_of(&["Exact", "NotOlderThan", ""]),
            }
            if !rule.is_zero() && !self.text("continue").is_empty() {
                rule.forbidden("resourceVersionMatch is forbidden when continue is provided");
            }
        })
    }
}

fn check(kind: &str, options: &Value, rules: impl FnOnce(Field)) -> Result<()> {
    let errors = Findings::of(options, rules);
    if errors.is_empty() { Ok(()) } else { Err(ApiError::invalid("meta.k8s.io", kind, "", &errors)) }
}
