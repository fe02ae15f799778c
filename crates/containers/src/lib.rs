//! Real containers on Linux: images, the shim, pod networking and mounts.

pub mod engine;
pub mod environment;
pub mod images;
pub mod mounts;
pub mod network;
pub mod pod_files;
pub mod runtime;
pub mod shim;
pub mod volumes;
