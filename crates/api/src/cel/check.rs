//! Types a syntax tree and resolves its names, or finds its first flaw.

mod calls;
mod macros;

use std::fmt::Display;

use ::cel::common::ast::{EntryExpr, Expr, IdedEntryExpr, IdedExpr, ListExpr, LiteralValue};

use super::tree::{Access, Element, Literal, Node, Op};
use super::{Program, Scope, Type};

const TYPE_NAMES: [&str; 16] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
    "google.protobuf.Duration",
    "google.protobuf.Timestamp",
    "net.IP",
    "net.CIDR",
    "kubernetes.Quantity",
];

pub struct Flaw {
    /// The syntax node at fault.
    pub id: u64,
    pub message: String,
}

type Checked<T = Node> = Result<T, Flaw>;

fn flaw<T>(at: &IdedExpr, message: impl Display) -> Checked<T> {
    Err(Flaw { id: at.id, message: message.to_string() })
}

fn undeclared<T>(at: &IdedExpr, name: &str) -> Checked<T> {
    flaw(at, format_args!("undeclared reference to '{name}' (in container '')"))
}

fn mismatch<T>(at: &IdedExpr, expected: &Type, found: &Type) -> Checked<T> {
    flaw(at, format_args!("expected type '{expected}' but found '{found}'"))
}

struct Checker<'a> {
    scope: &'a Scope,
    /// The inputs, then the variables of the enclosing loops.
    slots: Vec<(&'a str, Type)>,
    used_inputs: Vec<usize>,
}

pub fn program(scope: &Scope, syntax: &IdedExpr) -> Checked<Program> {
    let mut checker = Checker { scope, slots: scope.inputs.clone(), used_inputs: Vec::new() };
    let root = checker.check(syntax)?;
    // Variables that wrap one another would otherwise deepen it without end.
    if root.ty.depth() > super::MAX_NESTING.into() {
        return flaw(syntax, "the type of the result nests too deeply");
    }
    Ok(Program { root, used_inputs: checker.used_inputs })
}

impl<'a> Checker<'a> {
    fn check(&mut self, syntax: &'a IdedExpr) -> Checked {
        if let Some(named) = self.qualified_name(syntax).and_then(|name| self.resolve(&name)) {
            return Ok(named);
        }
        match &syntax.expr {
            Expr::Literal(value) => Ok(literal(value)),
            Expr::Ident(name) => self.resolve(name).map_or_else(|| undeclared(syntax, name), Ok),
            Expr::Select(select) => self.select(syntax, &select.operand, &select.field, Access::Required),
            Expr::Call(call) => self.call(syntax, call),
            Expr::List(list) => self.list(list, true),
            Expr::Map(map) => self.map(syntax, &map.entries),
            Expr::Struct(literal) => undeclared(syntax, &literal.type_name),
            Expr::Comprehension(_) | Expr::Unspecified => flaw(syntax, "unexpected expression"),
        }
    }

    fn expect(&mut self, syntax: &'a IdedExpr, expected: &Type) -> Checked {
        let node = self.check(syntax)?;
        if expected.common(&node.ty).is_some() { Ok(node) } else { mismatch(syntax, expected, &node.ty) }
    }

    /// `a.b.c`, unless a loop has bound `a`.
    fn qualified_name(&self, syntax: &IdedExpr) -> Option<String> {
        match &syntax.expr {
            Expr::Ident(name) => {
                self.slots[self.scope.inputs.len()..].iter().all(|(bound, _)| bound != name).then(|| name.clone())
            }
            Expr::Select(select) => Some(format!("{}.{}", self.qualified_name(&select.operand)?, select.field)),
            _ => None,
        }
    }

    fn resolve(&mut self, name: &str) -> Option<Node> {
        let Some(slot) = self.slots.iter().rposition(|(bound, _)| *bound == name) else {
            let name = TYPE_NAMES.into_iter().find(|&known| known == name)?;
            return Some(Node { ty: Type::Meta, op: Op::Literal(Literal::Type(name)) });
        };
        if slot < self.scope.inputs.len() && !self.used_inputs.contains(&slot) {
            self.used_inputs.push(slot);
        }
        Some(Node { ty: self.slots[slot].1.clone(), op: Op::Slot(slot) })
    }

    fn select(&mut self, at: &IdedExpr, operand: &'a IdedExpr, field: &str, access: Access) -> Checked {
        let undefined = || flaw(at, format_args!("undefined field '{field}'"));
        if !self.scope.variables.is_empty() && self.qualified_name(operand).is_some_and(|name| name == "variables") {
            let Some(place) = self.scope.variables.iter().rposition(|(name, _)| name == field) else {
                return undefined();
            };
            let variable = Node { ty: self.scope.variables[place].1.clone(), op: Op::Variable(place) };
            return match access {
                Access::Required => Ok(variable),
                Access::Optional => calls::resolve(at, "optional.of", false, vec![variable]),
                Access::Test => calls::resolve(
                    at,
                    "hasValue",
                    true,
                    vec![calls::resolve(at, "optional.of", false, vec![variable])?],
                ),
            };
        }
        let operand = self.check(operand)?;
        let (holder, is_chained) = unwrapped(&operand.ty);
        let member = match holder {
            Type::Dyn | Type::Free => Type::Dyn,
            Type::Map(_, value) => Type::clone(value),
            Type::Object(shape) => match shape.field(field) {
                Some(member) => member.to_type(),
                None => return undefined(),
            },
            other => return flaw(at, format_args!("type '{other}' does not support field selection")),
        };
        Ok(Node { ty: accessed(member, access, is_chained), op: Op::Select(operand.into(), field.into(), access) })
    }

    /// Only the arguments of `format` may be of mixed types.
    fn list(&mut self, list: &'a ListExpr, must_be_uniform: bool) -> Checked {
        let (mut item, mut elements) = (Type::Free, Vec::new());
        for (place, syntax) in list.elements.iter().enumerate() {
            let mut own = Type::Free;
            let so_far = if must_be_uniform { &mut item } else { &mut own };
            elements.push(self.element(syntax, list.optional_indices.binary_search(&place).is_ok(), so_far)?);
        }
        Ok(Node { ty: Type::list(item), op: Op::List(elements) })
    }

    fn map(&mut self, at: &IdedExpr, entries: &'a [IdedEntryExpr]) -> Checked {
        let (mut key, mut value, mut checked) = (Type::Free, Type::Free, Vec::new());
        for entry in entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { return flaw(at, "unexpected field") };
            checked.push((
                self.element(&entry.key, false, &mut key)?.value,
                self.element(&entry.value, entry.optional, &mut value)?,
            ));
        }
        Ok(Node { ty: Type::map(key, value), op: Op::Map(checked) })
    }

    fn element(&mut self, syntax: &'a IdedExpr, is_optional: bool, so_far: &mut Type) -> Checked<Element> {
        let value = if is_optional { self.expect(syntax, &Type::optional(Type::Free))? } else { self.check(syntax)? };
        let own = if is_optional { unwrapped(&value.ty).0 } else { &value.ty };
        match so_far.common(own) {
            Some(both) if so_far.is_same(own) => *so_far = both,
            _ => return mismatch(syntax, so_far, own),
        }
        Ok(Element { value, is_optional })
    }
}

/// The content of an optional and `true`, or any other type and `false`.
fn unwrapped(ty: &Type) -> (&Type, bool) {
    if let Type::Optional(content) = ty { (content, true) } else { (ty, false) }
}

/// Once one step of `a.?b.c` is optional, so are those that follow.
fn accessed(member: Type, access: Access, is_chained: bool) -> Type {
    match access {
        Access::Test => Type::Bool,
        Access::Required if !is_chained => member,
        _ => Type::optional(member),
    }
}

fn literal(value: &LiteralValue) -> Node {
    let (ty, literal) = match value {
        LiteralValue::Null => (Type::Null, Literal::Null),
        LiteralValue::Boolean(truth) => (Type::Bool, Literal::Bool(**truth)),
        LiteralValue::Int(number) => (Type::Int, Literal::Int(**number)),
        LiteralValue::UInt(number) => (Type::Uint, Literal::Uint(**number)),
        LiteralValue::Double(number) => (Type::Double, Literal::Double(**number)),
        LiteralValue::String(text) => (Type::String, Literal::String(text.inner().to_owned())),
        LiteralValue::Bytes(bytes) => (Type::Bytes, Literal::Bytes(bytes.to_vec())),
    };
    Node { ty, op: Op::Literal(literal) }
}
