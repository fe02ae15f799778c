//! Named formats, such as `format.dns1123Label()`, which say what is wrong with a string.

use coracle_model::names::{self, Problems};

use super::url::Url;
use super::{Cost, Failure, Function, Val, function};
use crate::custom::formats::Format;

type Check = fn(&str) -> Problems;

/// Lists each format once, for its own function and for `format.named`.
macro_rules! formats {
    ($($name:literal => $check:expr,)*) => {
        const CHECKS: &[(&str, Check)] = &[$(($name, $check)),*];

        pub static FUNCTIONS: &[Function] = &[
            $(function(concat!("format.", $name), " > Format", Cost::ONE, |_| Ok(Val::Format($name))),)*
            NAMED,
            VALIDATE,
        ];
    };
}

formats! {
    "dns1123Label" => names::dns_label,
    "dns1123Subdomain" => names::dns_subdomain,
    "dns1035Label" => names::dns_1035_label,
    "dns1123LabelPrefix" => |text| names::dns_label(&completed(text)),
    "dns1123SubdomainPrefix" => |text| names::dns_subdomain(&completed(text)),
    "dns1035LabelPrefix" => |text| names::dns_1035_label(&completed(text)),
    "qualifiedName" => names::qualified_name,
    "labelValue" => names::label_value,
    "uri" => |text| Url::parse(text).err().into_iter().collect(),
    "uuid" => |text| as_in_schemas("uuid", text, "does not match the UUID format"),
    "byte" => |text| as_in_schemas("byte", text, "invalid base64"),
    "date" => |text| as_in_schemas("date", text, "invalid date"),
    "datetime" => |text| as_in_schemas("datetime", text, "invalid datetime"),
}

const NAMED: Function = function("format.named", "string > ?Format", Cost::ONE, |it| {
    let wanted = it.text(0)?;
    Ok(Val::optional(CHECKS.iter().find(|(name, _)| *name == wanted).map(|(name, _)| Val::Format(name))))
});

const VALIDATE: Function = function("validate", "Format.string > ?[string]", Cost::Validate, |it| {
    let format = it.get(0)?;
    let (_, check) = CHECKS.iter().find(|(name, _)| *format == Val::Format(name)).ok_or(Failure::NoOverload)?;
    let problems = check(it.text(1)?);
    Ok(Val::optional((!problems.is_empty()).then(|| problems.iter().map(Val::text).collect())))
});

/// A prefix may end in a dash, since more follows it.
fn completed(prefix: &str) -> String {
    prefix
        .strip_suffix('-')
        .filter(|start| !start.is_empty())
        .map_or_else(|| prefix.to_owned(), |start| format!("{start}a"))
}

fn as_in_schemas(format: &str, text: &str, problem: &str) -> Problems {
    Problems::from_iter(Format::named(format).filter(|format| !format.admits(text)).map(|_| problem.to_owned()))
}
