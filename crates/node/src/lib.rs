//! The node agent and the simulated runtime.
