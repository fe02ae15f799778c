//! A refused request, in the shape of upstream's `Status`.

use std::fmt::Display;

use coracle_model::Key;
use coracle_model::json::Json;
use serde_json::{Value, json};

use crate::validation::{Fault, FieldError};

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

/// The `reason` of a Status. Clients match on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    NotAcceptable,
    AlreadyExists,
    Conflict,
    Expired,
    RequestEntityTooLarge,
    UnsupportedMediaType,
    Invalid,
    TooManyRequests,
    InternalError,
    ServiceUnavailable,
    Timeout,
    /// A webhook's, which may pair any code with any name, or with none.
    Foreign {
        code: u16,
        name: &'static str,
    },
}

impl Reason {
    /// A name that no client would know is dropped.
    pub(crate) fn foreign(code: u16, name: &str) -> Self {
        const KNOWN: [&str; 10] = [
            "AlreadyExists",
            "BadRequest",
            "Conflict",
            "Forbidden",
            "InternalError",
            "Invalid",
            "NotFound",
            "ServiceUnavailable",
            "TooManyRequests",
            "Unauthorized",
        ];
        Self::Foreign { code, name: KNOWN.into_iter().find(|&known| known == name).unwrap_or_default() }
    }

    fn name(self) -> Option<String> {
        match self {
            Self::Foreign { name, .. } => (!name.is_empty()).then(|| name.to_owned()),
            own => Some(format!("{own:?}")),
        }
    }

    pub fn code(self) -> u16 {
        match self {
            Self::BadRequest => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::NotAcceptable => 406,
            Self::AlreadyExists | Self::Conflict => 409,
            Self::Expired => 410,
            Self::RequestEntityTooLarge => 413,
            Self::UnsupportedMediaType => 415,
            Self::Invalid => 422,
            Self::TooManyRequests => 429,
            Self::InternalError => 500,
            Self::ServiceUnavailable => 503,
            Self::Timeout => 504,
            Self::Foreign { code, .. } => code,
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub reason: Reason,
    pub message: String,
    /// The Status's `details`, or null.
    pub details: Value,
}

/// An `Invalid` message lists no more than this. Its causes list all.
const MAX_ERRORS_IN_MESSAGE: usize = 100;
const UNSAVED: &str = "StorageFailure";

impl ApiError {
    pub fn new(reason: Reason, message: impl Display) -> Self {
        Self { reason, message: message.to_string(), details: Value::Null }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(Reason::BadRequest, message)
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(Reason::InternalError, format_args!("Internal error occurred: {cause}"))
    }

    /// The write was sound, but the store could not keep it.
    pub fn unsaved(cause: impl Display) -> Self {
        let causes = json!([{"reason": UNSAVED, "message": cause.to_string()}]);
        Self { details: json!({"causes": causes}), ..Self::internal(cause) }
    }

    pub fn is_unsaved(&self) -> bool {
        self.details["causes"][0]["reason"] == UNSAVED
    }

    pub fn not_found(key: &Key) -> Self {
        Self::new(Reason::NotFound, format_args!("{} {:?} not found", key.resource, key.name)).about(key)
    }

    pub fn already_exists(key: &Key) -> Self {
        Self::new(Reason::AlreadyExists, format_args!("{} {:?} already exists", key.resource, key.name)).about(key)
    }

    pub fn conflict(key: &Key, cause: impl Display) -> Self {
        let Key { resource, name, .. } = key;
        Self::new(Reason::Conflict, format_args!("Operation cannot be fulfilled on {resource} {name:?}: {cause}"))
            .about(key)
    }

    /// `name` is empty for a whole collection.
    pub fn forbidden(resource: impl Display, name: &str, cause: impl Display) -> Self {
        let resource = resource.to_string();
        let subject = if name.is_empty() { resource.clone() } else { format!("{resource} {name:?}") };
        let (plural, group) = resource.split_once('.').unwrap_or((&resource, ""));
        Self::new(Reason::Forbidden, format_args!("{subject} is forbidden: {cause}")).naming(group, plural, name)
    }

    pub fn invalid(group: &str, kind: &str, name: &str, errors: &[FieldError]) -> Self {
        let mut listed: Vec<String> = Vec::new();
        for text in errors.iter().take(MAX_ERRORS_IN_MESSAGE).map(FieldError::to_string) {
            if !listed.contains(&text) {
                listed.push(text);
            }
        }
        let summary = if listed.len() == 1 { listed.concat() } else { format!("[{}]", listed.join(", ")) };
        let dot = if group.is_empty() { "" } else { "." };
        let refusal = Self::new(Reason::Invalid, format_args!("{kind}{dot}{group} {name:?} is invalid: {summary}"));
        errors.iter().fold(refusal.naming(group, kind, name), |refusal, error| {
            refusal.with_cause(error.fault.reason(), &error.message(), &error.field)
        })
    }

    /// A patch that gave something which is not of its kind.
    pub(crate) fn invalid_patch(cause: &str) -> Self {
        let error =
            FieldError { field: "patch".to_owned(), fault: Fault::Invalid, value: None, detail: cause.to_owned() };
        Self::invalid("", "", "", &[error])
    }

    pub fn with_cause(mut self, reason: &str, message: &str, field: &str) -> Self {
        let mut cause = json!({"reason": reason, "message": message});
        cause.set("field", Some(field).filter(|field| !field.is_empty()));
        self.details.push_to("causes", cause);
        self
    }

    fn about(self, key: &Key) -> Self {
        self.naming(key.resource.group(), key.resource.plural(), &key.name)
    }

    fn naming(mut self, group: &str, kind: &str, name: &str) -> Self {
        for (member, text) in [("group", group), ("kind", kind), ("name", name)] {
            self.details.set(member, Some(text).filter(|text| !text.is_empty()));
        }
        self
    }

    pub fn has_cause(&self, reason: &str) -> bool {
        self.details["causes"].items().iter().any(|cause| cause["reason"] == reason)
    }

    pub fn to_status(&self) -> Value {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "code": self.reason.code(),
        });
        status.set("reason", self.reason.name());
        status.set("details", self.details.clone());
        status
    }
}

/// For a write to an object whose having gone meanwhile is no failure.
pub fn unless_gone<T>(outcome: Result<T>) -> Result<()> {
    match outcome {
        Err(error) if error.reason != Reason::NotFound => Err(error),
        _ => Ok(()),
    }
}
