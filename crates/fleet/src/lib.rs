//! Instance groups, their providers and the autoscaler.
