//! The threads on which an embedded cluster runs.
//!
//! They are not the test's, so a test may block on kubectl or pause tokio's clock, and a drop need not be async.

use std::io;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};

use super::Error;

/// Tests run side by side, each with a cluster, so a thread for every core would be too many.
const WORKERS: usize = 2;

pub struct Host {
    runtime: Handle,
    /// The thread that owns the runtime, because async code may not drop one. It ends when the sender goes.
    keeper: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Host {
    pub fn new() -> io::Result<Self> {
        let runtime =
            Builder::new_multi_thread().worker_threads(WORKERS).thread_name("coracle").enable_all().build()?;
        let (handle, (release, released)) = (runtime.handle().clone(), mpsc::channel());
        let keeper = thread::Builder::new().name("coracle".into()).spawn(move || {
            let _ = released.recv();
            drop(runtime);
        })?;
        Ok(Self { runtime: handle, keeper: Some((release, keeper)) })
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = anyhow::Result<T>> + Send + 'static,
    ) -> Result<T, Error> {
        self.runtime.spawn(work).await.map_err(Error::of)?.map_err(Error)
    }

    /// For work that computes for long, or is not `Send`. It gets a thread of its own.
    pub async fn run_apart<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce() -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let runtime = self.runtime.clone();
        self.runtime.spawn_blocking(move || runtime.block_on(work())).await.map_err(Error::of)?.map_err(Error)
    }

    /// Blocks until `work` has ended.
    pub fn finish(&self, work: impl Future<Output = ()> + Send + 'static) {
        let (working, ended) = mpsc::channel::<()>();
        self.runtime.spawn(async move {
            work.await;
            drop(working);
        });
        let _ = ended.recv();
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let Some((release, keeper)) = self.keeper.take() {
            drop(release);
            let _ = keeper.join();
        }
    }
}
