//! The refusal of an apply that would change what others own.

use super::entry::{Entry, Operation};
use super::set;
use crate::{ApiError, Reason};

/// Each of `conflicts` holds the contested fields of one manager.
pub(super) fn refusal(mut conflicts: Vec<Entry>) -> ApiError {
    conflicts.sort_by_key(|entry| {
        (entry.manager.clone(), entry.operation, entry.api_version.clone(), entry.subresource.clone())
    });
    let conflicts = Vec::from_iter(conflicts.iter().map(|entry| (describe(entry), set::paths(&entry.fields))));
    let causes =
        Vec::from_iter(conflicts.iter().flat_map(|(owner, paths)| paths.iter().map(move |path| (owner, path))));
    let message = match causes.as_slice() {
        [(owner, path)] => format!("Apply failed with 1 conflict: conflict with {owner}: {path}"),
        _ => {
            let listed =
                conflicts.iter().map(|(owner, paths)| format!("conflicts with {owner}:\n- {}", paths.join("\n- ")));
            format!("Apply failed with {} conflicts: {}", causes.len(), Vec::from_iter(listed).join("\n"))
        }
    };
    causes.into_iter().fold(ApiError::new(Reason::Conflict, message), |refusal, (owner, path)| {
        refusal.with_cause("FieldManagerConflict", &format!("conflict with {owner}"), path)
    })
}

fn describe(entry: &Entry) -> String {
    let mut owner = format!("{:?}", entry.manager);
    if !entry.subresource.is_empty() {
        owner += &format!(" with subresource {:?}", entry.subresource);
    }
    if entry.operation == Operation::Update {
        owner += &format!(" using {}", entry.api_version);
    }
    owner
}
