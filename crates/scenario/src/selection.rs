//! Which objects a step looks at, and which of them match.

use std::fmt;
use std::sync::{Arc, LazyLock};

use coracle_api::Predicate;
use coracle_model::json::Json;
use coracle_model::selector::{Requirement, Selector};
use coracle_model::views::PodState;
use coracle_model::{Key, Labels, Object, Resource, Text, fleet};
use regex::Regex;
use serde_json::Value;

use crate::flaw::{Flaw, Within};
use crate::format::Choice;
use crate::site::{Kind, Site};
use crate::{partial, words};

/// The objects that are looked at.
pub struct Scope {
    pub kind: Arc<Kind>,
    /// Empty for all.
    pub namespace: Text,
    pub names: Option<Names>,
    pub selector: Selector,
    pub nodes: Option<Names>,
}

/// With commas between them. A `*` at the end of one stands for anything.
pub struct Names(pub String);

/// What is asked of each of them.
pub struct Test {
    ready: Option<bool>,
    pub conditions: Vec<(String, &'static str)>,
    partial: Option<Value>,
    cel: Option<Cel>,
}

pub struct Cel {
    source: String,
    predicate: Predicate,
}

pub struct Selection {
    pub scope: Scope,
    pub test: Test,
    /// What is asked of all that match, together.
    pub overall: Option<Cel>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Match,
    Miss,
    /// Its expression has failed, as it does on a field that is not there.
    Undecided,
}

impl Names {
    pub fn each(&self) -> impl Iterator<Item = &str> {
        self.0.split(',').map(str::trim)
    }

    pub fn accept(&self, name: &str) -> bool {
        self.each().any(|pattern| Self::one_accepts(pattern, name))
    }

    pub fn one_accepts(pattern: &str, name: &str) -> bool {
        pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
    }
}

impl Scope {
    /// From `KIND` or `KIND/NAME`. Without a `namespace` it takes in all.
    pub fn referred_to(reference: &str, namespace: Option<&str>, site: &Site) -> Result<Self, Flaw> {
        let (kind, name) = reference.split_once('/').map_or((reference, None), |(kind, name)| (kind, Some(name)));
        let kind = site.kind(kind)?;
        let namespace = namespace.filter(|it| kind.names.namespaced && *it != "*").unwrap_or_default().into();
        Ok(Self { kind, namespace, names: name.map(|it| Names(it.into())), selector: Selector::default(), nodes: None })
    }

    pub fn has(&self, object: &Object) -> bool {
        self.has_label_holder(&object.key, &object.meta.labels)
            && self.nodes.as_ref().is_none_or(|nodes| {
                let node = &object.view::<PodState>().node_name;
                !node.is_empty() && nodes.accept(node)
            })
    }

    pub fn has_label_holder(&self, key: &Key, labels: &Labels) -> bool {
        key.resource == self.kind.resource()
            && self.has_name(&key.namespace, &key.name)
            && self.selector.matches(labels)
    }

    /// For an object that another refers to by its kind's name.
    pub fn has_referent(&self, kind: &str, namespace: &str, name: &str) -> bool {
        self.kind.names.name == kind && self.has_name(namespace, name)
    }

    fn has_name(&self, namespace: &str, name: &str) -> bool {
        (self.namespace.is_empty() || self.namespace == namespace)
            && self.names.as_ref().is_none_or(|it| it.accept(name))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.names.name)?;
        self.names.iter().try_for_each(|names| write!(f, " {}", names.0))?;
        Some(&self.selector).filter(|it| !it.is_empty()).iter().try_for_each(|it| write!(f, " with {it}"))?;
        self.nodes.iter().try_for_each(|it| write!(f, " on {}", if it.0 == "*" { "any node" } else { &it.0 }))?;
        if self.namespace.is_empty() { Ok(()) } else { write!(f, " in {}", self.namespace) }
    }
}

impl Selection {
    pub fn new(kind: Arc<Kind>, choice: Choice, site: &Site) -> Result<Self, Flaw> {
        let is = |resources: &[Resource]| resources.contains(&kind.resource());
        let misplaced = [
            ("namespace", choice.namespace.is_some() && !kind.names.namespaced),
            ("group", choice.group.is_some() && !is(&[Resource::NODES, Resource::INSTANCES])),
            ("zone", choice.zone.is_some() && !is(&[Resource::NODES])),
            ("node", choice.node.is_some() && !is(&[Resource::PODS])),
            ("ready", choice.ready.is_some() && !reports_readiness(&kind)),
            ("conditions", choice.conditions.is_some() && kind.layout().check_path(["status", "conditions"]).is_err()),
        ];
        if let Some((key, _)) = misplaced.into_iter().find(|(_, is_misplaced)| *is_misplaced) {
            return Err(Flaw::at(key, format!("`{key}` does not apply to the kind {}", kind.names.name)));
        }
        let written = choice.selector.as_deref().unwrap_or_default().parse::<Selector>();
        let written = written.map_err(|error| Flaw::at("selector", error))?;
        let implied = [(fleet::GROUP_LABEL, choice.group), (Labels::ZONE, choice.zone)];
        let implied = implied.into_iter().filter_map(|(label, value)| Some(Requirement::equals(label, value?)));
        let namespace = match choice.namespace.as_deref() {
            _ if !kind.names.namespaced => Text::default(),
            Some("*") => Text::default(),
            stated => stated.map_or_else(|| site.namespace.clone(), Text::from),
        };
        let mut partial = choice.partial.map(Value::Object);
        partial.iter_mut().try_for_each(|partial| kind.layout().check(partial)).within("match")?;
        let cel = choice.cel.map(|source| Cel::compile(source, &kind)).transpose().within("cel")?;
        let (overall, cel) = if cel.as_ref().is_some_and(Cel::is_overall) { (cel, None) } else { (None, cel) };
        let conditions = choice.conditions.into_iter().flatten().map(|(name, it)| (name, it.as_str())).collect();
        let selector = written.requirements().iter().cloned().chain(implied).collect();
        let scope = Scope { kind, namespace, names: choice.name.map(Names), selector, nodes: choice.node.map(Names) };
        Ok(Self { scope, test: Test { ready: choice.ready, conditions, partial, cel }, overall })
    }

    /// Whether it leaves out no object of its kind and namespace.
    pub fn is_everything(&self) -> bool {
        let Scope { names, selector, nodes, .. } = &self.scope;
        names.is_none() && selector.is_empty() && nodes.is_none() && self.test.is_empty()
    }
}

/// Workloads have conditions, but none of the type Ready.
fn reports_readiness(kind: &Kind) -> bool {
    [Resource::PODS, Resource::NODES, Resource::INSTANCE_GROUPS].contains(&kind.resource())
        || !matches!(kind.layout(), crate::layout::Layout::BuiltIn(_))
}

impl Test {
    pub fn is_empty(&self) -> bool {
        self.ready.is_none() && self.conditions.is_empty() && self.partial.is_none() && self.cel.is_none()
    }

    pub fn fit(&self, object: &Object) -> Fit {
        if self.is_empty() {
            return Fit::Match;
        }
        let value = object.to_value();
        if self.unmet(&value).next().is_some() || self.partial.as_ref().is_some_and(|it| !partial::matches(it, &value))
        {
            return Fit::Miss;
        }
        match self.cel.as_ref().map_or(Ok(true), |cel| cel.holds(&value)) {
            Ok(true) => Fit::Match,
            Ok(false) => Fit::Miss,
            Err(_) => Fit::Undecided,
        }
    }

    /// Why `object` does not match.
    pub fn objections(&self, object: &Object) -> Vec<String> {
        let value = object.to_value();
        let differences = self.partial.iter().flat_map(|partial| partial::differences(partial, &value));
        self.unmet(&value).chain(differences).chain(self.cel.iter().filter_map(|cel| cel.objection(&value))).collect()
    }

    fn unmet<'a>(&'a self, object: &'a Value) -> impl Iterator<Item = String> {
        let status = |name| coracle_model::conditions::find(&object["status"], name).map(|it| it["status"].text());
        let is_leaving = !object["metadata"]["deletionTimestamp"].is_null();
        let readiness = match (self.ready, status("Ready") == Some("True") && !is_leaving) {
            (Some(true), false) if is_leaving => Some("it is being deleted"),
            (Some(true), false) => Some("it is not ready"),
            (Some(false), true) => Some("it is ready"),
            _ => None,
        };
        let unmet = self.conditions.iter().filter(move |(name, wanted)| status(name) != Some(wanted));
        let unmet = unmet.map(move |(name, it)| format!("{name} is {}, not {it}", status(name).unwrap_or("absent")));
        readiness.map(str::to_owned).into_iter().chain(unmet)
    }
}

impl Cel {
    fn compile(source: String, kind: &Kind) -> Result<Self, Flaw> {
        static QUOTED_OR_PATH: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:^|[^.\w'"])object((?:\.\??\w+)+)(\()?"#).ok()
        });
        let predicate = Predicate::compile(&source, &["object", "objects"]).map_err(Flaw::new)?;
        if predicate.uses(0) == predicate.uses(1) {
            return Err(Flaw::new("it must use either `object` or `objects`"));
        }
        for found in QUOTED_OR_PATH.iter().flat_map(|pattern| pattern.captures_iter(&source)) {
            let mut path = Vec::from_iter(found.get(1).map_or("", |it| it.as_str()).split(['.', '?']));
            path.retain(|name| !name.is_empty());
            path.pop_if(|_| found.get(2).is_some());
            kind.layout().check_path(path)?;
        }
        Ok(Self { source, predicate })
    }

    fn is_overall(&self) -> bool {
        self.predicate.uses(1)
    }

    pub fn holds(&self, input: &Value) -> Result<bool, String> {
        let inputs = if self.is_overall() { [&Value::Null, input] } else { [input, &Value::Null] };
        self.predicate.holds(&inputs)
    }

    pub fn objection(&self, input: &Value) -> Option<String> {
        let source = words::short(Vec::from_iter(self.source.split_whitespace()).join(" "));
        match self.holds(input) {
            Ok(holds) => (!holds).then(|| format!("`{source}` is false")),
            Err(error) => Some(format!("`{source}` fails: {error}")),
        }
    }
}
