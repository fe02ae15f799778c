//! A condition on JSON of any shape, for other crates.

use serde_json::Value;

use super::{BUDGET, Program, Scope, Session, Shape, Type, Val};

pub struct Predicate(Program);

impl Predicate {
    /// `inputs` are the names that the expression may use.
    pub fn compile(source: &str, inputs: &[&'static str]) -> Result<Self, String> {
        let scope = Scope {
            inputs: inputs.iter().map(|name| (*name, Type::Dyn)).collect(),
            can_bind: true,
            ..Scope::default()
        };
        let program = scope.compile(source).map_err(|error| error.0)?;
        match program.result_type() {
            Type::Bool | Type::Dyn => Ok(Self(program)),
            _ => Err("the expression must give a bool".to_owned()),
        }
    }

    /// Whether it names the input at this place.
    pub fn uses(&self, input: usize) -> bool {
        self.0.uses(input)
    }

    /// `inputs` come in the order of their names.
    pub fn holds(&self, inputs: &[&Value]) -> Result<bool, String> {
        let mut session = Session::new(inputs.iter().map(|input| Shape::any().read(input)).collect(), BUDGET);
        match session.run(&self.0).map_err(|failure| failure.to_string())? {
            Val::Bool(truth) => Ok(truth),
            other => Err(format!("the expression gave a {}, not a bool", other.type_name())),
        }
    }
}
