//! One module for each command.

pub mod backup;
pub mod clock;
pub mod completions;
pub mod down;
pub mod envtest;
pub mod examples;
pub mod image;
pub mod kubeconfig;
pub mod list;
pub mod node;
mod own_routes;
pub mod report;
pub mod reset;
pub mod restore;
pub mod serve;
pub mod source;
pub mod test;
pub mod up;
pub mod validate;
pub mod why;
