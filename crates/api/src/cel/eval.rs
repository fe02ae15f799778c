//! Runs checked expressions against a budget.

use std::rc::Rc;

use super::Program;
use super::cost::{Cost, Size, reading};
use super::library::{Arguments, Function, printf};
use super::tree::{Access, Element, Fold, Loop, Node, Op};
use super::value::{Entries, List, Map, Val};

const MAX_EXPRESSION_COST: u64 = 1_000_000;
/// Variables that use one another nest their expressions.
const MAX_DEPTH: usize = 200;
const MAX_BUILT_VALUES: usize = 1_000_000;
const MAX_MESSAGE_BYTES: usize = 5 * 1024;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Failure {
    #[error("no such overload")]
    NoOverload,
    #[error("operation cancelled: actual cost limit exceeded")]
    TooCostly,
    #[error("validation failed due to running out of cost budget, no further validation rules will be run")]
    OutOfBudget,
    #[error("{0}")]
    Other(String),
}

pub(crate) type Outcome<'a> = Result<Val<'a>, Failure>;

impl Failure {
    pub fn other(message: impl ToString) -> Self {
        Self::Other(message.to_string())
    }

    /// Whether `&&`, `||`, `all` and `exists` must stop at it, even though another operand might decide them.
    pub(super) fn is_final(&self) -> bool {
        matches!(self, Self::TooCostly | Self::OutOfBudget)
    }
}

/// The evaluation of any number of programs on the same inputs.
pub(crate) struct Session<'a> {
    slots: Vec<Val<'a>>,
    inputs: usize,
    /// Each is evaluated when it is first needed.
    variables: Vec<(&'a str, &'a Program, Option<Outcome<'a>>)>,
    /// What all further programs may cost together.
    pub budget: u64,
    /// What the running one has cost.
    spent: u64,
    depth: usize,
}

impl<'a> Session<'a> {
    pub fn new(inputs: Vec<Val<'a>>, budget: u64) -> Self {
        Self { inputs: inputs.len(), slots: inputs, variables: Vec::new(), budget, spent: 0, depth: 0 }
    }

    pub fn with_variables(self, variables: impl Iterator<Item = (&'a str, &'a Program)>) -> Self {
        Self { variables: variables.map(|(name, program)| (name, program, None)).collect(), ..self }
    }

    pub fn run(&mut self, program: &'a Program) -> Outcome<'a> {
        // A variable may be needed in the middle of another program's loop.
        let (bound, spent) = (self.slots.split_off(self.inputs), std::mem::take(&mut self.spent));
        let outcome = self.eval(&program.root);
        self.slots.truncate(self.inputs);
        self.slots.extend(bound);
        self.spent = spent;
        outcome
    }

    /// The result of a `messageExpression`, unless there is none, or it fails or is unfit to be a message.
    pub fn message(&mut self, program: Option<&'a Program>) -> Result<Option<String>, Failure> {
        match program.map(|program| self.run(program)) {
            Some(Err(failure)) if failure.is_final() => Err(failure),
            Some(Ok(Val::String(text))) => {
                let is_fit = |text: &&str| (1..=MAX_MESSAGE_BYTES).contains(&text.len()) && !text.contains('\n');
                Ok(Some(text.trim()).filter(is_fit).map(str::to_owned))
            }
            _ => Ok(None),
        }
    }

    fn charge(&mut self, cost: u64) -> Result<(), Failure> {
        self.spent = self.spent.saturating_add(cost);
        if self.spent > MAX_EXPRESSION_COST {
            return Err(Failure::TooCostly);
        }
        let left = self.budget.checked_sub(cost);
        self.budget = left.unwrap_or_default();
        left.map(drop).ok_or(Failure::OutOfBudget)
    }

    fn eval(&mut self, node: &'a Node) -> Outcome<'a> {
        if self.depth == MAX_DEPTH {
            return Err(Failure::other("the expression and its variables nest too deeply"));
        }
        self.depth += 1;
        let outcome = match &node.op {
            Op::Literal(literal) => Ok(literal.value()),
            Op::Slot(slot) => self.charge(1).and_then(|()| self.slots.get(*slot).cloned().ok_or(Failure::NoOverload)),
            Op::Variable(place) => self.variable(*place),
            Op::Select(operand, field, access) => self.select(operand, field, *access),
            Op::Index(sides, access) => self.index(sides, *access),
            Op::List(elements) => self.list(elements),
            Op::Map(entries) => self.map(entries),
            Op::Logic { deciding, sides } => self.decide(*deciding, sides.iter(), Self::test),
            Op::Choice(parts) => self.test(&parts[0]).and_then(|holds| self.eval(&parts[if holds { 1 } else { 2 }])),
            Op::Call(candidates, arguments) => self.call(candidates, arguments),
            Op::Fallback { unwraps, sides } => self.fallback(*unwraps, sides),
            Op::MapOptional { wraps, sides } => self.map_optional(*wraps, sides),
            Op::Loop(comprehension) => self.comprehension(comprehension),
        };
        self.depth -= 1;
        outcome
    }

    fn test(&mut self, node: &'a Node) -> Result<bool, Failure> {
        if let Val::Bool(truth) = self.eval(node)? { Ok(truth) } else { Err(Failure::NoOverload) }
    }

    fn content(&mut self, optional: &'a Node) -> Result<Option<Val<'a>>, Failure> {
        if let Val::Optional(content) = self.eval(optional)? {
            Ok(content.map(Rc::unwrap_or_clone))
        } else {
            Err(Failure::NoOverload)
        }
    }

    /// One operand that is `deciding` settles the matter, even if another has failed.
    fn decide<T>(
        &mut self,
        deciding: bool,
        operands: impl Iterator<Item = T>,
        mut test: impl FnMut(&mut Self, T) -> Result<bool, Failure>,
    ) -> Outcome<'a> {
        let mut first_failure = None;
        for operand in operands {
            match test(self, operand) {
                Ok(truth) if truth == deciding => return Ok(Val::Bool(deciding)),
                Ok(_) => {}
                Err(failure) if failure.is_final() => return Err(failure),
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        first_failure.map_or(Ok(Val::Bool(!deciding)), Err)
    }

    fn variable(&mut self, place: usize) -> Outcome<'a> {
        self.charge(2)?;
        let (name, program, known) = self.variables.get(place).cloned().ok_or(Failure::NoOverload)?;
        let outcome = known.unwrap_or_else(|| {
            self.run(program).and_then(|value| self.bounded(value)).map_err(|failure| match failure {
                Failure::OutOfBudget => failure,
                _ => Failure::other(format_args!("composited variable {name:?} fails to evaluate: {failure}")),
            })
        });
        self.variables[place].2 = Some(outcome.clone());
        outcome
    }

    /// Lets a built value be used again only if it can be walked.
    fn bounded(&mut self, value: Val<'a>) -> Outcome<'a> {
        let mut allowance = MAX_BUILT_VALUES;
        let fits = value.fits(crate::MAX_DEPTH, &mut allowance);
        self.charge((MAX_BUILT_VALUES - allowance) as u64 / 10)?;
        if fits { Ok(value) } else { Err(Failure::TooCostly) }
    }

    fn select(&mut self, operand: &'a Node, field: &'a str, access: Access) -> Outcome<'a> {
        let holder = self.eval(operand)?;
        self.charge((access != Access::Test).into())?;
        member(&holder, &field.into(), access)
    }

    fn index(&mut self, [holder, index]: &'a [Node; 2], access: Access) -> Outcome<'a> {
        let (holder, index) = (self.eval(holder)?, self.eval(index)?);
        self.charge(1)?;
        member(&holder, &index, access)
    }

    fn element(&mut self, element: &'a Element) -> Result<Option<Val<'a>>, Failure> {
        if element.is_optional { self.content(&element.value) } else { self.eval(&element.value).map(Some) }
    }

    fn list(&mut self, elements: &'a [Element]) -> Outcome<'a> {
        self.charge(reading(elements.len() as u64))?;
        elements.iter().filter_map(|element| self.element(element).transpose()).collect()
    }

    fn map(&mut self, literal: &'a [(Node, Element)]) -> Outcome<'a> {
        self.charge(reading(literal.len() as u64))?;
        let mut entries = Entries::new();
        for (key, element) in literal {
            let key = self.eval(key)?;
            if let Some(value) = self.element(element)? {
                entries.insert(key.to_key().ok_or(Failure::NoOverload)?, (key, value));
            }
        }
        Ok(Val::Map(Map::Built(entries.into())))
    }

    fn call(&mut self, candidates: &[&Function], nodes: &'a [Node]) -> Outcome<'a> {
        let values = nodes.iter().map(|node| self.eval(node)).collect::<Result<Vec<_>, _>>()?;
        let sizes: Vec<_> = values.iter().map(Size::of).collect();
        for function in candidates {
            let cost = function.cost.price(&sizes).0;
            // Work that cannot be paid for is not begun. Among several candidates, none is more than linear.
            if candidates.len() == 1 && cost > MAX_EXPRESSION_COST {
                return Err(Failure::TooCostly);
            }
            match (function.run)(Arguments(&values)) {
                Err(Failure::NoOverload) => {}
                outcome => {
                    let is_copy =
                        matches!(function.cost, Cost::Append | Cost::Join | Cost::Replace) || function.name == "format";
                    let made = outcome.as_ref().ok().filter(|_| is_copy).map_or(0, |made| reading(Size::of(made).max));
                    return self.charge(cost.max(made)).and(outcome);
                }
            }
        }
        Err(Failure::NoOverload)
    }

    fn fallback(&mut self, unwraps: bool, [optional, fallback]: &'a [Node; 2]) -> Outcome<'a> {
        match self.content(optional)? {
            Some(content) if unwraps => Ok(content),
            None => self.eval(fallback),
            content => Ok(Val::optional(content)),
        }
    }

    fn map_optional(&mut self, wraps: bool, [optional, body]: &'a [Node; 2]) -> Outcome<'a> {
        let Some(content) = self.content(optional)? else { return Ok(Val::Optional(None)) };
        self.slots.push(content);
        let mapped = self.eval(body);
        self.slots.pop();
        self.bounded(if wraps { Val::optional(Some(mapped?)) } else { mapped? })
    }

    fn comprehension(&mut self, comprehension: &'a Loop) -> Outcome<'a> {
        let range = self.eval(&comprehension.range)?;
        let turns: Box<dyn Iterator<Item = (Val, Val)>> = match &range {
            Val::List(list, _) if comprehension.binds_pair => Box::new((0..).map(Val::Int).zip(list.iter())),
            Val::List(list, _) => Box::new(list.iter().map(|item| (item, Val::Null))),
            Val::Map(map) => map.iter(),
            _ => return Err(Failure::NoOverload),
        };
        let holds = |session: &mut Self, pair| match session.turn(comprehension, pair)? {
            Some(Val::Bool(truth)) => Ok(truth),
            _ => Err(Failure::NoOverload),
        };
        let built = match comprehension.fold {
            Fold::All | Fold::Exists => return self.decide(comprehension.fold == Fold::Exists, turns, holds),
            Fold::ExistsOne => {
                Val::Bool(turns.map(|pair| holds(self, pair).map(usize::from)).sum::<Result<usize, _>>()? == 1)
            }
            Fold::List => turns.filter_map(|pair| self.turn(comprehension, pair).transpose()).collect::<Outcome>()?,
            Fold::Map | Fold::MapEntries => self.gather(comprehension, turns)?,
        };
        self.bounded(built)
    }

    fn gather(&mut self, comprehension: &'a Loop, turns: impl Iterator<Item = (Val<'a>, Val<'a>)>) -> Outcome<'a> {
        let mut entries = Entries::new();
        let mut insert = |(key, value): (Val<'a>, Val<'a>)| match entries
            .insert(key.to_key().ok_or(Failure::NoOverload)?, (key, value))
        {
            Some((key, _)) => {
                Err(Failure::other(format_args!("insert failed: key {} already exists", printf::show(&key)?)))
            }
            None => Ok(()),
        };
        for (key, value) in turns {
            match (self.turn(comprehension, (key.clone(), value))?, comprehension.fold) {
                (None, _) => {}
                (Some(value), Fold::Map) => insert((key, value))?,
                (Some(Val::Map(more)), _) => more.iter().try_for_each(&mut insert)?,
                _ => return Err(Failure::NoOverload),
            }
        }
        Ok(Val::Map(Map::Built(entries.into())))
    }

    /// The body's value, unless the filter rejects this turn.
    fn turn(
        &mut self,
        comprehension: &'a Loop,
        (first, second): (Val<'a>, Val<'a>),
    ) -> Result<Option<Val<'a>>, Failure> {
        let outer = self.slots.len();
        self.slots.push(first);
        self.slots.extend(comprehension.binds_pair.then_some(second));
        let outcome = match comprehension.filter.as_ref().map_or(Ok(true), |filter| self.test(filter)) {
            Ok(true) => {
                self.charge(comprehension.fold.overhead()).and_then(|()| self.eval(&comprehension.body)).map(Some)
            }
            rejected => self.charge(1).and(rejected).map(|_| None),
        };
        self.slots.truncate(outer);
        outcome
    }
}

fn member<'a>(holder: &Val<'a>, key: &Val<'a>, access: Access) -> Outcome<'a> {
    let found = match (holder, key) {
        (Val::Optional(Some(content)), _) => {
            return member(content, key, if access == Access::Test { access } else { Access::Optional });
        }
        (Val::Optional(None), _) if access != Access::Test => return Ok(Val::Optional(None)),
        (Val::Map(map), _) => map.get(key),
        (Val::List(list, _), Val::Int(_) | Val::Uint(_)) => item(list, key),
        (Val::List(..), _) => {
            return Err(Failure::other(format_args!("unsupported index type '{}' in list", key.type_name())));
        }
        _ => None,
    };
    match (access, found) {
        (Access::Test, found) => Ok(Val::Bool(found.is_some())),
        (Access::Optional, found) => Ok(Val::optional(found)),
        (Access::Required, Some(found)) => Ok(found),
        (Access::Required, None) => {
            let lack = if matches!(holder, Val::List(..)) { "index out of bounds" } else { "no such key" };
            Err(Failure::other(format_args!("{lack}: {}", printf::show(key)?)))
        }
    }
}

fn item<'a>(list: &List<'a>, index: &Val) -> Option<Val<'a>> {
    list.get(index.whole()?.try_into().ok()?)
}
