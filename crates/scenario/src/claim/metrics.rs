//! An expectation of a metric, which is read from the text that `/metrics` serves.

use std::collections::{BTreeMap, BTreeSet};

use super::{Claim, Need, Range, Reading, Sense, Sight, Terms, Word};
use crate::flaw::Flaw;
use crate::format::OfMetric;
use crate::record::Record;
use crate::{vocabulary, words};

/// In Prometheus' text format.
#[derive(Clone, Default)]
pub struct Samples(pub String);

struct Series<'a> {
    name: &'a str,
    /// As they are printed, between the braces.
    labels: &'a str,
    value: f64,
}

impl Samples {
    fn series(&self) -> impl Iterator<Item = Series<'_>> {
        self.0.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
            let (name, rest) = line.split_at(line.find(['{', ' '])?);
            let (labels, rest) = rest.strip_prefix('{').and_then(|it| it.rsplit_once('}')).unwrap_or(("", rest));
            Some(Series { name, labels, value: rest.split_whitespace().next()?.parse().ok()? })
        })
    }
}

pub struct MetricClaim {
    name: String,
    /// As they are printed.
    labels: Vec<String>,
    value: Option<Range>,
    rise: Option<Range>,
    since: Option<String>,
    allows_unknown: bool,
    samples: Samples,
    /// Nothing if no series has matched.
    now: Option<f64>,
    before: Option<f64>,
}

impl MetricClaim {
    pub fn compile(written: OfMetric, sense: Sense) -> Result<(Self, Terms), Flaw> {
        let OfMetric { metric: name, labels, value, rise, since, allow_unknown } = written;
        let value = value.map(|it| Range::new("value", it)).transpose()?;
        let rise = rise.map(|it| Range::new("rise", it)).transpose()?;
        if sense == Sense::Absence {
            return Err(Flaw::at("metric", "use `assert`, with the value that it should have"));
        } else if value.or(rise).is_none() {
            return Err(Flaw::new("`value` or `rise` is missing"));
        } else if since.is_some() && rise.is_none() {
            return Err(Flaw::at("since", "only a `rise` counts from a step"));
        }
        let allows_unknown = allow_unknown.unwrap_or_default();
        let word = Word {
            key: "metric",
            text: name.clone(),
            vocabulary: &vocabulary::METRICS,
            // Whether it has a series is seen when it is read.
            may_be_absent: false,
            is_vouched_for: allows_unknown,
        };
        let terms = Terms { need: Need::Metrics, since: since.clone(), words: vec![word], ..Terms::default() };
        let labels = labels.iter().flat_map(BTreeMap::iter).map(|(key, value)| format!("{key}={value:?}")).collect();
        let samples = Samples::default();
        Ok((Self { name, labels, value, rise, since, allows_unknown, samples, now: None, before: None }, terms))
    }

    fn sum(&self, samples: &Samples) -> Option<f64> {
        let has = |series: &Series, label: &String| format!(",{},", series.labels).contains(&format!(",{label},"));
        let wanted =
            samples.series().filter(|it| it.name == self.name && self.labels.iter().all(|label| has(it, label)));
        wanted.map(|series| series.value).reduce(|sum, value| sum + value)
    }

    fn risen(&self) -> f64 {
        self.now.unwrap_or_default() - self.before.unwrap_or_default()
    }

    fn lack(&self) -> String {
        let own = Vec::from_iter(self.samples.series().filter(|it| it.name == self.name).map(|it| it.labels));
        if own.is_empty() {
            let names = BTreeSet::from_iter(self.samples.series().map(|series| series.name));
            return format!("there is no series of {}{}", self.name, words::suggestion(&self.name, names));
        }
        format!("no series has these labels: there are\n{}", words::some_of(BTreeSet::from_iter(own), "\n"))
    }
}

impl Claim for MetricClaim {
    fn begin(&mut self, record: &Record) {
        self.before = record.mark(self.since.as_deref()).and_then(|mark| self.sum(&mark.samples));
    }

    fn read(&mut self, reading: &Reading, _: &Record) {
        if let Reading::Metrics(samples) = reading {
            (self.now, self.samples) = (self.sum(samples), samples.clone());
        }
    }

    fn holds(&self) -> bool {
        self.value.is_none_or(|range| range.contains(self.now.unwrap_or_default()))
            && self.rise.is_none_or(|range| range.contains(self.risen()))
    }

    /// A counter has no series until it has counted something.
    fn blind_spot(&self, _: &Record) -> Option<String> {
        let is_known = self.labels.is_empty() && vocabulary::METRICS.words().any(|known| known == self.name);
        (self.now.or(self.before).is_none() && !is_known && !self.allows_unknown).then(|| self.lack())
    }

    fn sight(&self, _: &Record) -> Sight {
        Sight::from(match self.now {
            Some(now) if self.rise.is_some() => format!("it is {now}, and has risen by {}", self.risen()),
            Some(now) => format!("it is {now}"),
            None => self.lack(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_series_that_have_the_labels_are_added_up() {
        let text = "# HELP a x\na{op=\"up\",at=\"x} y\"} 2\na{op=\"up\"} 0.5 1700\na{noop=\"up\"} 7\nab 9\na 1\n";
        let sum = |labels| {
            let written = from_value(json!({"metric": "a", "labels": labels, "value": 0})).unwrap();
            MetricClaim::compile(written, Sense::Presence).unwrap().0.sum(&Samples(text.to_owned()))
        };
        assert_eq!([json!({}), json!({"op": "up"}), json!({"op": "u"})].map(sum), [Some(10.5), Some(2.5), None]);
    }
}
