//! Network namespaces, pinned by a bind mount so that they outlive the process.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::{io, thread};

use rustix::mount::mount_bind;
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};
use tokio::net::{TcpSocket, TcpStream};

use crate::mounts::remove_tree;

/// The name of the mount point in a namespace's folder.
const PIN: &str = "namespace";
pub const CURRENT: &str = "/proc/thread-self/ns/net";

#[derive(Clone, Debug)]
pub struct Namespace(Arc<Path>);

impl Namespace {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A connection from inside it. The caller sets the time limit.
    pub async fn connect(&self, to: SocketAddr) -> io::Result<TcpStream> {
        let (namespace, open) = (self.clone(), if to.is_ipv4() { TcpSocket::new_v4 } else { TcpSocket::new_v6 });
        tokio::task::spawn_blocking(move || namespace.enter(open)).await??.connect(to).await
    }

    /// Waits for `work`, which runs on a thread inside it. A socket stays in the namespace where it was opened.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let pin = File::open(&self.0)?;
        on_own_thread(|| {
            move_into_link_name_space(pin.as_fd(), Some(LinkNameSpaceType::Network))?;
            work()
        })
    }

    /// Replaces whatever `folder` holds with a new namespace, inside which `prepare` runs.
    pub(super) fn create<T: Send>(
        folder: &Path,
        prepare: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<(Self, T)> {
        remove_tree(folder)?;
        fs::create_dir_all(folder)?;
        let pin = folder.join(PIN);
        File::create(&pin)?;
        let prepared = in_new_namespace(|| {
            let prepared = prepare()?;
            mount_bind(CURRENT, &pin)?;
            Ok(prepared)
        })?;
        Ok((Self(pin.into()), prepared))
    }

    /// Nothing if the mount has gone, as it has after a reboot.
    pub(super) fn adopt(folder: &Path) -> Option<Self> {
        const NAMESPACE_FILE_SYSTEM: rustix::fs::FsWord = 0x6e73_6673;
        let pin = folder.join(PIN);
        rustix::fs::statfs(&pin).is_ok_and(|it| it.f_type == NAMESPACE_FILE_SYSTEM).then(|| Self(pin.into()))
    }
}

/// Runs `work` in a namespace that lasts for as long as something refers to it.
pub fn in_new_namespace<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    on_own_thread(|| {
        #[expect(unsafe_code, reason = "rustix has no safe way to unshare")]
        // SAFETY: only unsharing the table of file descriptors can break Rust's assumptions.
        unsafe { unshare_unsafe(UnshareFlags::NEWNET) }?;
        work()
    })
}

/// Sets a value below `/proc/sys/net`, which belongs to the namespace of the calling thread.
pub fn set_sysctl(name: &str, value: &str) -> io::Result<()> {
    fs::write(Path::new("/proc/sys/net").join(name), value)
}

/// The thread ends with the work, so no other work ever finds itself in the wrong namespace.
fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
