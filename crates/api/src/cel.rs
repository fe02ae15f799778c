//! The Common Expression Language as Kubernetes has it: typed by a schema, bounded in cost, with its libraries.
//!
//! The `cel` crate parses. `check` types the syntax tree and resolves its calls against `library`, `estimate` bounds
//! the cost of the result, and `eval` runs it on JSON in place.

mod check;
mod cost;
pub(crate) mod device_selector;
mod estimate;
mod eval;
mod library;
mod predicate;
mod rules;
mod shape;
#[cfg(test)]
mod tests;
mod tree;
mod types;
mod value;

use coracle_model::Text;
pub(crate) use eval::{Failure, Session};
pub(crate) use library::authorizer::Question;
pub use predicate::Predicate;
pub(crate) use rules::SchemaRules;
pub(crate) use shape::{Shape, is_identifier};
pub(crate) use types::Type;
pub(crate) use value::Val;

/// What all the expressions about one object may cost together.
pub(crate) const BUDGET: u64 = 10_000_000;
const MAX_NESTING: u16 = 96;
/// Without optimisation the parser takes 300 KB for each level of nesting, which no task's stack could hold.
const PARSER_STACK_BYTES: usize = 64 << 20;
const MAX_SOURCE_CHARS: usize = 100_000;

/// The names that an expression may use.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    /// A [`Session`] gives their values in this order.
    pub inputs: Vec<(&'static str, Type)>,
    /// The members of `variables`. A [`Session`] gives their programs in this order.
    pub variables: Vec<(Text, Type)>,
    /// Whether `cel.bind` exists.
    pub can_bind: bool,
}

pub(crate) struct Program {
    root: tree::Node,
    used_inputs: Vec<usize>,
}

/// Says where and why, as `ERROR: <input>:1:5: undefined field 'x'` over an excerpt.
#[derive(Debug, thiserror::Error)]
#[error("compilation failed: {0}")]
pub(crate) struct CompileError(pub String);

impl Scope {
    pub fn compile(&self, source: &str) -> Result<Program, CompileError> {
        if source.chars().count() > MAX_SOURCE_CHARS {
            let excess = format_args!("expression code point size exceeds limit {MAX_SOURCE_CHARS}");
            return Err(CompileError::at("", (1, 1), excess));
        }
        std::thread::scope(|threads| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let parser = parser.spawn_scoped(threads, || self.parse_and_check(source));
            parser
                .map_err(|error| CompileError(error.to_string()))?
                .join()
                .unwrap_or_else(|_| Err(CompileError("the parser failed".to_owned())))
        })
    }

    fn parse_and_check(&self, source: &str) -> Result<Program, CompileError> {
        // This environment has no macros: `check` gives them nodes of their own.
        let parser = ::cel::Env::default().parser().max_recursion_depth(MAX_NESTING);
        let (syntax, places) = parser.parse_with_source_info(source).map_err(|errors| match errors.errors.first() {
            Some(first) => {
                CompileError::at(source, (first.pos.0.max(1) as usize, first.pos.1.max(1) as usize), &first.msg)
            }
            None => CompileError(errors.to_string()),
        })?;
        check::program(self, &syntax).map_err(|flaw| {
            let offset = places.offset_for(flaw.id).map_or(0, |(start, _)| start as usize);
            let before = &source[..source.floor_char_boundary(offset)];
            let column = before.chars().rev().take_while(|&letter| letter != '\n').count();
            CompileError::at(source, (before.matches('\n').count() + 1, column + 1), flaw.message)
        })
    }
}

impl CompileError {
    fn at(source: &str, (line, column): (usize, usize), message: impl std::fmt::Display) -> Self {
        let excerpt = source.lines().nth(line - 1).map(|text| format!("\n | {text}\n | {}^", ".".repeat(column - 1)));
        Self(format!("ERROR: <input>:{line}:{column}: {message}{}", excerpt.unwrap_or_default()))
    }
}

impl Program {
    pub fn result_type(&self) -> &Type {
        &self.root.ty
    }

    /// Whether it names the input at this place of [`Scope::inputs`].
    pub fn uses(&self, input: usize) -> bool {
        self.used_inputs.contains(&input)
    }
}
