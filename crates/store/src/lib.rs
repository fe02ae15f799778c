//! Revisions, compare-and-swap, watches and compaction, in memory or on SQLite.
