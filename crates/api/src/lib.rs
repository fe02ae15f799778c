//! The one write path: authorise, default, patch, admit, validate.
