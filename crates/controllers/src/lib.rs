//! The built-in controllers, one to a module.
