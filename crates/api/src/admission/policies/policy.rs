//! One policy, compiled, and what it finds wrong with a write.

use coracle_model::Text;
use coracle_model::json::Json;
use serde::Deserialize;
use serde_json::Value;

use super::MatchResources;
use crate::admission::expressions::{Conditions, Expression, Inputs, Vocabulary};
use crate::cel::{Session, Type};

#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Policy {
    pub(super) constraints: MatchResources,
    /// Null if it takes no parameters.
    pub param_kind: Value,
    ignores_failures: bool,
    conditions: Conditions,
    variables: Vec<(Text, Expression)>,
    validations: Vec<Validation>,
    audit_annotations: Vec<Expression>,
    /// Why a stored expression does not compile, if one does not.
    flaw: Option<String>,
}

struct Validation {
    test: Expression,
    message: String,
    message_expression: Option<Expression>,
    reason: Text,
}

pub struct Violation {
    pub message: String,
    pub reason: Text,
    /// Whether it denies even where the binding only warns or audits.
    pub always_denies: bool,
}

impl TryFrom<Value> for Policy {
    type Error = serde_json::Error;

    fn try_from(object: Value) -> Result<Self, Self::Error> {
        let spec = &object["spec"];
        let mut policy = Self {
            constraints: MatchResources::deserialize(&spec["matchConstraints"])?,
            param_kind: spec["paramKind"].clone(),
            ignores_failures: spec["failurePolicy"] == "Ignore",
            ..Self::default()
        };
        policy.flaw = policy.compile(spec).err();
        Ok(policy)
    }
}

impl Policy {
    fn compile(&mut self, spec: &Value) -> Result<(), String> {
        let mut vocabulary = Vocabulary::new(!self.param_kind.is_null());
        self.conditions = Conditions::compile(&spec["matchConditions"], &vocabulary);
        for variable in spec["variables"].items() {
            let name = variable["name"].text();
            self.variables.push((name.into(), vocabulary.declare(name, variable["expression"].text())?));
        }
        for validation in spec["validations"].items() {
            let test = vocabulary.compile(validation["expression"].text(), &[Type::Bool])?;
            let message = match validation["message"].text().trim() {
                "" => format!("failed expression: {}", test.source.trim()),
                message => message.to_owned(),
            };
            let message_expression = validation["messageExpression"]
                .as_str()
                .map(|it| vocabulary.compile(it, &[Type::String]))
                .transpose()?;
            self.validations.push(Validation {
                test,
                message,
                message_expression,
                reason: validation["reason"].text().into(),
            });
        }
        for annotation in spec["auditAnnotations"].items() {
            self.audit_annotations.push(vocabulary.compile(annotation["valueExpression"].text(), &[])?);
        }
        Ok(())
    }

    /// What comes of being unable to decide.
    pub fn failure(&self, message: String) -> Option<Violation> {
        (!self.ignores_failures).then(|| Violation { message, reason: Text::default(), always_denies: false })
    }

    pub fn judge(&self, inputs: Inputs) -> Vec<Violation> {
        let applies = self.conditions.hold(Inputs { namespace: &Value::Null, ..inputs }.session());
        match applies.and_then(|applies| self.flaw.clone().filter(|_| applies).map_or(Ok(applies), Err)) {
            Ok(true) => {}
            Ok(false) => return Vec::new(),
            Err(failure) => return Vec::from_iter(self.failure(failure)),
        }
        let variables = self.variables.iter().map(|(name, it)| (name.as_str(), &it.program));
        let mut session = inputs.session().with_variables(variables);
        let mut violations: Vec<_> =
            self.validations.iter().filter_map(|it| self.violation(it, &mut session)).collect();
        // There is no audit log to annotate, but an annotation that fails counts against the write.
        for annotation in &self.audit_annotations {
            let failure = session.run(&annotation.program).err().and_then(|it| self.failure(annotation.explain(it)));
            violations.extend(failure.map(|violation| Violation { always_denies: true, ..violation }));
        }
        violations
    }

    fn violation<'a>(&self, validation: &'a Validation, session: &mut Session<'a>) -> Option<Violation> {
        match validation.test.holds(session) {
            Ok(true) => None,
            Ok(false) => {
                let message = session.message(validation.message_expression.as_ref().map(|it| &it.program));
                let message = message.ok().flatten().unwrap_or_else(|| validation.message.clone());
                Some(Violation { message, reason: validation.reason.clone(), always_denies: false })
            }
            Err(failure) => self.failure(failure),
        }
    }
}
