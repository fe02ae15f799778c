//! Expectations of what `validate` and `why` say.

use coracle_diagnose::{Finding, Inquiry, Snapshot, validate};

use super::{Claim, Need, Phrases, Range, Reading, Sense, Sight, Terms, Word};
use crate::flaw::{Flaw, Within};
use crate::format::{OfCauses, OfValidation, Validity};
use crate::record::Record;
use crate::selection::Scope;
use crate::site::Site;
use crate::{vocabulary, words};

pub struct ValidationClaim {
    wanted: Validity,
    message: Phrases,
    is_healthy: bool,
    failures: Vec<String>,
}

impl ValidationClaim {
    pub fn compile(written: OfValidation, sense: Sense) -> Result<(Self, Terms), Flaw> {
        if sense == Sense::Absence {
            return Err(Flaw::at("validate", "use `assert`, with the other outcome"));
        } else if written.validate == Validity::Passes && written.message.is_some() {
            return Err(Flaw::at("message", "a validation that passes has no message"));
        }
        let message = Phrases::new(written.message);
        let claim = Self { wanted: written.validate, message, is_healthy: false, failures: Vec::new() };
        Ok((claim, Terms { need: Need::Validation, ..Terms::default() }))
    }
}

impl Claim for ValidationClaim {
    fn read(&mut self, reading: &Reading, _: &Record) {
        if let Reading::Snapshot(snapshot) = reading {
            let report = validate(snapshot);
            self.is_healthy = report.is_healthy();
            self.failures = report.failures.iter().map(ToString::to_string).collect();
        }
    }

    fn holds(&self) -> bool {
        match self.wanted {
            Validity::Passes => self.is_healthy,
            Validity::Fails => self.failures.iter().any(|failure| self.message.are_in(failure)),
        }
    }

    fn sight(&self, _: &Record) -> Sight {
        Sight::from(match self.failures.as_slice() {
            _ if self.is_healthy => "it passes".to_owned(),
            [] => "it cannot see the cluster's nodes and pods".to_owned(),
            failures => format!("it fails:\n{}", words::some_of(failures, "\n")),
        })
    }
}

pub struct CauseClaim {
    /// The resource and the name, unless it is about the whole cluster.
    subject: Option<(&'static str, String)>,
    namespace: String,
    reason: Option<String>,
    cause: Option<Scope>,
    message: Phrases,
    fix: Phrases,
    range: Range,
    allows_unknown: bool,
    findings: Result<Vec<Finding>, String>,
}

impl CauseClaim {
    pub fn compile(written: OfCauses, sense: Sense, site: &Site) -> Result<(Self, Terms), Flaw> {
        let OfCauses { why, namespace, reason, cause, message, fix, count, allow_unknown } = written;
        let subject = match why.split_once('/') {
            Some((kind, name)) => Some((site.kind(kind).within("why")?.resource().as_str(), name.to_owned())),
            None if why == "cluster" => None,
            None => return Err(Flaw::at("why", "expected KIND/NAME or cluster")),
        };
        let usual = if subject.is_some() { site.namespace.as_str() } else { "" };
        let namespace = namespace.filter(|it| it != "*").unwrap_or_else(|| usual.to_owned());
        let cause = cause.map(|it| Scope::referred_to(&it, None, site)).transpose().within("cause")?;
        let range = Range::of_count(count, sense)?.unwrap_or(Range::SOME);
        let allows_unknown = allow_unknown.unwrap_or_default();
        let word = |text: &String| Word {
            key: "reason",
            text: text.clone(),
            vocabulary: &vocabulary::CAUSES,
            may_be_absent: range.allows(0),
            is_vouched_for: allows_unknown,
        };
        let kinds = cause.iter().map(|scope| scope.kind.clone()).collect();
        let terms =
            Terms { need: Need::Everything, kinds, words: reason.iter().map(word).collect(), ..Terms::default() };
        let (message, fix) = (Phrases::new(message), Phrases::new(fix));
        Ok((
            Self { subject, namespace, reason, cause, message, fix, range, allows_unknown, findings: Ok(Vec::new()) },
            terms,
        ))
    }

    fn ask(&self, snapshot: &Snapshot) -> Result<Vec<Finding>, String> {
        let mut inquiry = Inquiry::new(snapshot.clone());
        let explanation = match &self.subject {
            None => inquiry.survey(&self.namespace),
            Some((kind, name)) => {
                let key = inquiry.find(kind, name, Some(&self.namespace)).map_err(|error| error.to_string())?;
                inquiry.about(&key)
            }
        };
        let blind = || "it cannot see the cluster's nodes and pods".to_owned();
        explanation.is_conclusive.then_some(explanation.findings).ok_or_else(blind)
    }

    fn matches(&self, finding: &Finding) -> bool {
        let (object, mut fixes) = (&finding.object, finding.fixes.iter().filter(|fix| fix.checked));
        self.reason.as_ref().is_none_or(|reason| reason == finding.reason)
            && self.cause.as_ref().is_none_or(|it| it.has_referent(&object.kind, &object.namespace, &object.name))
            && self.message.are_in(format_args!("{}\n{}", finding.message, finding.details.join("\n")))
            && (self.fix.0.is_empty()
                || fixes.any(|fix| self.fix.are_in(format_args!("{}\n{}", fix.summary, fix.commands.join("\n")))))
    }
}

impl Claim for CauseClaim {
    fn read(&mut self, reading: &Reading, _: &Record) {
        if let Reading::Snapshot(snapshot) = reading {
            self.findings = self.ask(snapshot);
        }
    }

    fn holds(&self) -> bool {
        self.findings.as_ref().is_ok_and(|all| self.range.allows(all.iter().filter(|it| self.matches(it)).count()))
    }

    fn blind_spot(&self, record: &Record) -> Option<String> {
        if self.allows_unknown || !self.range.allows(0) {
            return None;
        }
        record.never_had_namespace(&self.namespace).or_else(|| record.never_had(self.cause.as_ref()?))
    }

    fn sight(&self, _: &Record) -> Sight {
        let describe = |finding: &Finding| {
            let fixes = finding.fixes.iter().filter(|fix| fix.checked).map(|fix| format!("\n  fix: {}", fix.summary));
            let more = String::from_iter(finding.details.iter().map(|detail| format!("\n  {detail}")).chain(fixes));
            format!("{}, of {}: {}{more}", finding.reason, finding.object, finding.message)
        };
        Sight::from(match &self.findings {
            Err(error) => error.clone(),
            Ok(findings) if findings.is_empty() => "it finds nothing amiss".to_owned(),
            Ok(findings) => {
                let matches = findings.iter().filter(|finding| self.matches(finding)).count();
                let listed = words::some_of(findings.iter().map(describe), "\n");
                format!("{matches} of {} findings match:\n{listed}", findings.len())
            }
        })
    }
}
