//! Which capabilities a container has.

use rustix::thread::{CapabilitySet, capabilities};
use serde::{Deserialize, Serialize};

use super::Refusal;

/// What images have come to expect of every runtime.
const USUAL: CapabilitySet = CapabilitySet::AUDIT_WRITE
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::MKNOD)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::NET_RAW)
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SYS_CHROOT);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    add: Vec<String>,
    drop: Vec<String>,
}

impl Changes {
    /// `ALL` is applied before single names, and a drop after an addition.
    pub fn apply(&self, available: CapabilitySet) -> Result<CapabilitySet, Refusal> {
        let is_all = |name: &String| name.eq_ignore_ascii_case("ALL");
        let mut granted = match (self.add.iter().any(is_all), self.drop.iter().any(is_all)) {
            (_, true) => CapabilitySet::empty(),
            (true, false) => available,
            (false, false) => USUAL & available,
        };
        for name in self.add.iter().filter(|name| !is_all(name)) {
            granted |= parse(name).ok_or_else(|| Refusal::UnknownCapability(name.clone()))?;
        }
        granted -= self.drop.iter().filter_map(|name| parse(name)).collect();
        names(granted - available).pop().map_or(Ok(granted), |name| Err(Refusal::LackingCapability(name)))
    }
}

fn parse(name: &str) -> Option<CapabilitySet> {
    CapabilitySet::from_name(name.to_ascii_uppercase().trim_start_matches("CAP_"))
}

pub fn of_server() -> CapabilitySet {
    capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective)
}

/// Such as `CAP_CHOWN`.
pub fn names(set: CapabilitySet) -> Vec<String> {
    set.iter_names().map(|(name, _)| format!("CAP_{name}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const AVAILABLE: CapabilitySet = USUAL.union(CapabilitySet::NET_ADMIN);

    fn apply(add: &[&str], drop: &[&str]) -> Result<CapabilitySet, Refusal> {
        let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        Changes { add: owned(add), drop: owned(drop) }.apply(AVAILABLE)
    }

    #[test]
    fn single_names_count_after_all() {
        assert_eq!(apply(&[], &[]).unwrap().bits(), 0xa804_25fb);
        assert_eq!(apply(&["net_admin"], &["all"]), Ok(CapabilitySet::NET_ADMIN));
        assert_eq!(apply(&["ALL"], &["CAP_CHOWN"]), Ok(AVAILABLE - CapabilitySet::CHOWN));
    }

    #[test]
    fn what_cannot_be_granted_is_refused() {
        assert_eq!(apply(&["FLY"], &[]), Err(Refusal::UnknownCapability("FLY".into())));
        assert_eq!(apply(&["SYS_TIME"], &[]), Err(Refusal::LackingCapability("CAP_SYS_TIME".into())));
    }
}
