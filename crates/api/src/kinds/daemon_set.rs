//! DaemonSet: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules, Subresource};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ds".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Status],
        has_generation: true,
        ..Kind::namespaced("apps/v1", "DaemonSet", Resource::DAEMON_SETS, DaemonSet)
    }
}

struct DaemonSet;

impl Rules for DaemonSet {}
