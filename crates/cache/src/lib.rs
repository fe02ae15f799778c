//! Current objects, their indexes and typed views.
