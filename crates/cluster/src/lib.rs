//! Wires the parts into one cluster, live or virtual.
