//! Real containers on Linux: images, the shim, pod networking, mounts and CSI.

mod csi;
pub mod disks;
pub mod engine;
pub mod environment;
mod grpc;
pub mod images;
pub mod mounts;
pub mod network;
pub mod pod_files;
mod retry;
pub mod runtime;
pub mod shim;
pub mod volumes;

/// Runs `work` on a thread that may block.
#[expect(clippy::disallowed_methods, reason = "real containers only run in real time")]
async fn blocking<T: Send + 'static, E: From<std::io::Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
