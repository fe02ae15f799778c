//! One module for each command.

pub mod backup;
pub mod down;
pub mod image;
pub mod kubeconfig;
pub mod list;
pub mod node;
pub mod report;
pub mod restore;
pub mod serve;
pub mod source;
pub mod test;
pub mod up;
pub mod validate;
pub mod why;
