//! One thing that is wrong with one field.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Required,
    Invalid,
    TypeInvalid,
    NotSupported,
    NotFound,
    Duplicate,
    Forbidden,
    TooLong,
    TooMany,
    Internal,
}

impl Fault {
    /// The `reason` of the Status's cause.
    pub fn reason(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Required => ("FieldValueRequired", "Required value"),
            Self::Invalid => ("FieldValueInvalid", "Invalid value"),
            Self::TypeInvalid => ("FieldValueTypeInvalid", "Invalid value"),
            Self::NotSupported => ("FieldValueNotSupported", "Unsupported value"),
            Self::NotFound => ("FieldValueNotFound", "Not found"),
            Self::Duplicate => ("FieldValueDuplicate", "Duplicate value"),
            Self::Forbidden => ("FieldValueForbidden", "Forbidden"),
            Self::TooLong => ("FieldValueTooLong", "Too long"),
            Self::TooMany => ("FieldValueTooMany", "Too many"),
            Self::Internal => ("InternalError", "Internal error"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct FieldError {
    /// Such as `spec.containers[0].image`.
    pub field: String,
    pub fault: Fault,
    /// The value at fault, where the message shows it.
    pub value: Option<Value>,
    pub detail: String,
}

impl FieldError {
    /// The `field` of a fault that is tied to none.
    pub const NOWHERE: &str = "<nil>";

    /// The text without the field's path.
    pub fn message(&self) -> String {
        let value = self.value.as_ref().map(Value::to_string);
        let parts = [self.fault.words().1, value.as_deref().unwrap_or_default(), &self.detail];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message())
    }
}
