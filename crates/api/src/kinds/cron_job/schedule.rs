//! The syntax of a schedule. Cron libraries each have their dialect, and this must accept exactly upstream's.

use coracle_model::names::Problems;
use coracle_model::time;

const DESCRIPTORS: [&str; 7] = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];
const UNITS: [Unit; 5] = [
    Unit { min: 0, max: 59, names: &[] },
    Unit { min: 0, max: 23, names: &[] },
    Unit { min: 1, max: 31, names: &[] },
    Unit {
        min: 1,
        max: 12,
        names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
    },
    Unit { min: 0, max: 6, names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] },
];

struct Unit {
    min: i64,
    max: i64,
    /// Of the values from `min` up.
    names: &'static [&'static str],
}

pub fn problems(schedule: &str) -> Problems {
    if schedule.contains("TZ") {
        return vec!["cannot use TZ or CRON_TZ in schedule, use timeZone field instead".to_owned()];
    }
    check(schedule).err().into_iter().collect()
}

fn check(schedule: &str) -> Result<(), String> {
    if let Some(interval) = schedule.strip_prefix("@every ") {
        return time::parse_duration(interval)
            .map(drop)
            .map_err(|error| format!("failed to parse duration {schedule}: {error}"));
    }
    if schedule.starts_with('@') {
        return if DESCRIPTORS.contains(&schedule) {
            Ok(())
        } else {
            Err(format!("unrecognized descriptor: {schedule}"))
        };
    }
    let fields: Vec<_> = schedule.split_whitespace().collect();
    if fields.len() != UNITS.len() {
        return Err(format!("expected exactly 5 fields, found {}: [{}]", fields.len(), fields.join(" ")));
    }
    fields.iter().zip(&UNITS).try_for_each(|(field, unit)| {
        field.split(',').filter(|term| !term.is_empty()).try_for_each(|term| unit.check(term))
    })
}

impl Unit {
    /// A term is `*`, `a` or `a-b`, with an optional `/step`.
    fn check(&self, term: &str) -> Result<(), String> {
        let (range, step) = term.split_once('/').map_or((term, None), |(range, step)| (range, Some(step)));
        let (first, last) = match range.split('-').collect::<Vec<_>>()[..] {
            ["*" | "?", ..] => (self.min, self.max),
            [only] if step.is_some() => (self.value(only)?, self.max),
            [only] => (self.value(only)?, self.value(only)?),
            [first, last] => (self.value(first)?, self.value(last)?),
            _ => return Err(format!("too many hyphens: {term}")),
        };
        let problem = match step.map(number).transpose() {
            _ if step.is_some_and(|step| step.contains('/')) => "too many slashes".to_owned(),
            Err(error) => return Err(error),
            _ if first < self.min => format!("beginning of range ({first}) below minimum ({})", self.min),
            _ if last > self.max => format!("end of range ({last}) above maximum ({})", self.max),
            _ if first > last => format!("beginning of range ({first}) beyond end of range ({last})"),
            Ok(Some(0)) => "step of range should be a positive number".to_owned(),
            Ok(_) => return Ok(()),
        };
        Err(format!("{problem}: {term}"))
    }

    fn value(&self, text: &str) -> Result<i64, String> {
        let named = self.names.iter().zip(self.min..).find(|(name, _)| name.eq_ignore_ascii_case(text));
        named.map_or_else(|| number(text), |(_, value)| Ok(value))
    }
}

fn number(text: &str) -> Result<i64, String> {
    match text.parse() {
        Ok(number @ 0..) => Ok(number),
        Ok(number) => Err(format!("negative number ({number}) not allowed: {text}")),
        Err(_) => Err(format!("failed to parse int from {text}: strconv.Atoi: parsing {text:?}: invalid syntax")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_five_standard_fields_or_a_descriptor_are_a_schedule() {
        for valid in ["*/5 0-6,22 ? JAN-mar sun", "5/10 * * * *", "@hourly", "@every 1h30m"] {
            assert_eq!(problems(valid), Problems::new(), "{valid}");
        }
        for invalid in
            ["* * * * * *", "* * * * 7", "* * L * *", "*/0 * * * *", "5-1 * * * *", "@reboot", "TZ=UTC @daily"]
        {
            assert_eq!(problems(invalid).len(), 1, "{invalid}");
        }
    }
}
