//! The label that a selector was probably meant to name.

use std::collections::BTreeSet;

use coracle_model::{Labels, Text};

use super::prose;

/// Labels that mean the same under an older and a newer key.
const RENAMED: [[&str; 2]; 6] = [
    ["failure-domain.beta.kubernetes.io/zone", Labels::ZONE],
    ["failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"],
    ["beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"],
    ["beta.kubernetes.io/os", "kubernetes.io/os"],
    ["node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"],
    ["app", "app.kubernetes.io/name"],
];

/// The labels that some objects have between them.
#[derive(Default)]
pub struct Vocabulary(BTreeSet<(Text, Text)>);

impl Vocabulary {
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Labels>) -> Self {
        Self(objects.into_iter().flat_map(Labels::iter).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    pub fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Text> {
        self.0.range((key.into(), Text::default())..).take_while(move |(it, _)| it == key).map(|(_, value)| value)
    }

    /// The labels that differ by a slip in their key or their value, the nearest first. Without a `value`, any will do.
    pub fn near(&self, key: &str, value: Option<&str>) -> Vec<(Text, Text)> {
        let slips = |wanted: &str, found: &str| if wanted == found { Some(0) } else { prose::slips(wanted, found) };
        let is_renamed =
            |found: &str| key != found && RENAMED.iter().any(|keys| keys.contains(&key) && keys.contains(&found));
        let distance = |(found_key, found_value): &(Text, Text)| {
            let in_key = if is_renamed(found_key) { 1 } else { slips(key, found_key)? };
            Some(in_key + value.map_or(Some(0), |value| slips(value, found_value))?).filter(|it| *it > 0)
        };
        let mut near = Vec::from_iter(self.0.iter().filter_map(|label| Some((distance(label)?, label.clone()))));
        near.sort();
        let least = near.first().map(|(distance, _)| *distance);
        near.into_iter().filter(|(distance, _)| Some(*distance) == least).map(|(_, label)| label).take(3).collect()
    }
}
