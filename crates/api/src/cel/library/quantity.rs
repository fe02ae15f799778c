//! Resource quantities.

use coracle_model::{Quantity, QuantityFormat};

use super::{Arguments, Cost, Failure, Function, Val, function, truth};

const NANO: i128 = 1_000_000_000;
const ARITHMETIC: &str = "Quantity.Quantity > Quantity; Quantity.int > Quantity";

pub static FUNCTIONS: &[Function] = &[
    function("quantity", "string > Quantity", Cost::READ, |it| {
        Ok(Val::Quantity(it.text(0)?.parse::<Quantity>().map_err(Failure::other)?.into()))
    }),
    function("isQuantity", "string > bool", Cost::READ, |it| truth(it.text(0)?.parse::<Quantity>().is_ok())),
    function("sign", "Quantity > int", Cost::ONE, |it| Ok(Val::Int(amount(it, 0)?.nanos().signum() as i64))),
    function("isInteger", "Quantity. > bool", Cost::ONE, |it| truth(whole(amount(it, 0)?).is_some())),
    function("asInteger", "Quantity. > int", Cost::ONE, |it| {
        whole(amount(it, 0)?).map(Val::Int).ok_or_else(|| Failure::other("cannot convert value to integer"))
    }),
    function("asApproximateFloat", "Quantity. > double", Cost::ONE, |it| {
        Ok(Val::Double(amount(it, 0)?.nanos() as f64 / NANO as f64))
    }),
    function("isGreaterThan", "Quantity.Quantity > bool", Cost::ONE, |it| truth(amount(it, 0)? > amount(it, 1)?)),
    function("isLessThan", "Quantity.Quantity > bool", Cost::ONE, |it| truth(amount(it, 0)? < amount(it, 1)?)),
    function("compareTo", "Quantity.Quantity > int", Cost::ONE, |it| {
        Ok(Val::Int(amount(it, 0)?.cmp(&amount(it, 1)?) as i64))
    }),
    function("add", ARITHMETIC, Cost::ONE, |it| Ok(Val::Quantity((amount(it, 0)? + operand(it)?).into()))),
    function("sub", ARITHMETIC, Cost::ONE, |it| Ok(Val::Quantity((amount(it, 0)? - operand(it)?).into()))),
];

fn amount(it: Arguments, place: usize) -> Result<Quantity, Failure> {
    if let Val::Quantity(amount) = it.get(place)? { Ok(**amount) } else { Err(Failure::NoOverload) }
}

fn operand(it: Arguments) -> Result<Quantity, Failure> {
    amount(it, 1).or_else(|_| Ok(Quantity::new(it.int(1)?, QuantityFormat::Decimal)))
}

fn whole(amount: Quantity) -> Option<i64> {
    (amount.nanos() / NANO).try_into().ok().filter(|_| amount.nanos() % NANO == 0)
}
