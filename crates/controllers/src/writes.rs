//! The outcomes of writes that do not count as failures.

use coracle_api::{ApiError, Result, unless_gone};
use coracle_reconcile::together;

/// Runs independent writes side by side, and returns the first failure. An object that has gone meanwhile is none.
pub fn write_all<T: Send, W: Future<Output = Result<T>> + Send>(
    writes: impl IntoIterator<Item = W>,
) -> impl Future<Output = Result<()>> + Send {
    let outcomes = together(writes);
    async { outcomes.await.into_iter().try_for_each(unless_gone) }
}

/// Whether a create was refused because its namespace is being deleted, so that trying again is of no use.
pub fn is_namespace_closing(error: &ApiError) -> bool {
    error.has_cause("NamespaceTerminating")
}
