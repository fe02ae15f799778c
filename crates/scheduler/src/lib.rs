//! A pure placement core, and the loop around it.
