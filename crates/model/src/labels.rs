//! A compact, sorted set of labels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

use crate::Text;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "BTreeMap<Text, Text>")]
pub struct Labels(Box<[(Text, Text)]>);

impl Labels {
    pub const HOSTNAME: &str = "kubernetes.io/hostname";
    pub const ZONE: &str = "topology.kubernetes.io/zone";
    /// On a pod of a StatefulSet or a DaemonSet.
    pub const REVISION: &str = "controller-revision-hash";
    /// On an EndpointSlice.
    pub const SERVICE_NAME: &str = "kubernetes.io/service-name";

    pub fn get(&self, key: &str) -> Option<&Text> {
        self.0.iter().find(|(candidate, _)| candidate == key).map(|(_, value)| value)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Text)> {
        self.0.iter().map(|(key, value)| (key, value))
    }
}

impl From<BTreeMap<Text, Text>> for Labels {
    fn from(labels: BTreeMap<Text, Text>) -> Self {
        Self(labels.into_iter().collect())
    }
}

/// Of two values for one key, the later wins.
impl<K: Into<Text>, V: Into<Text>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect::<BTreeMap<_, _>>().into()
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
