//! Objects, selectors, quantities, schema facts, coracle's own kinds and the clock.
