//! Snapshots of clusters, and the checks made on them.
