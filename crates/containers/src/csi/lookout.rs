//! Tells of changes in the folders where drivers register. All nodes share one, as a user may have few.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use coracle_model::World;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::Notify;

pub struct Lookout {
    queue: OwnedFd,
    pub changed: Notify,
}

impl Lookout {
    pub fn start(world: &World) -> io::Result<Arc<Self>> {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).map_err(|error| {
            io::Error::other(format!(
                "cannot watch for CSI drivers: {error}; is fs.inotify.max_user_instances used up?"
            ))
        })?;
        let events = Receiver::from_owned_fd_unchecked(queue.try_clone()?)?;
        let lookout = Arc::new(Self { queue, changed: Notify::new() });
        world.spawn(lookout.clone().relay(events));
        Ok(lookout)
    }

    /// Until the folder goes. It may be repeated.
    pub fn watch(&self, folder: &Path) -> io::Result<()> {
        let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::DONT_FOLLOW;
        Ok(inotify::add_watch(&self.queue, folder, changes).map(drop)?)
    }

    async fn relay(self: Arc<Self>, mut events: Receiver) {
        while events.read(&mut [0; 4096]).await.is_ok() {
            self.changed.notify_waiters();
        }
    }
}
