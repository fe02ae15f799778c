//! Knows when the world has settled, by counting the tasks that are woken or running.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

#[derive(Default)]
pub(super) struct Activity {
    busy: AtomicUsize,
    quiet: Notify,
    tasks: Mutex<Slab<(Arc<TaskWaker>, Option<AbortHandle>)>>,
    stopped: AtomicBool,
    stopping: Notify,
}

/// Tasks that end together.
#[derive(Default)]
pub(super) struct Part {
    tasks: AtomicUsize,
    ended: AtomicBool,
}

impl Part {
    pub fn has_ended(&self) -> bool {
        self.ended.load(SeqCst)
    }
}

/// The world is not settled while this lives.
pub struct Hold(Arc<Activity>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.leave();
    }
}

impl Activity {
    pub fn hold(self: &Arc<Self>) -> Hold {
        self.busy.fetch_add(1, SeqCst);
        Hold(self.clone())
    }

    fn leave(&self) {
        if self.busy.fetch_sub(1, SeqCst) == 1 {
            self.quiet.notify_waiters();
        }
    }

    pub async fn idle(&self) {
        self.until(|| self.busy.load(SeqCst) == 0).await;
    }

    async fn until(&self, done: impl Fn() -> bool) {
        loop {
            let quiet = self.quiet.notified();
            if done() {
                return;
            }
            quiet.await;
        }
    }

    #[expect(clippy::disallowed_methods, reason = "the one place where tasks are spawned")]
    pub fn spawn(
        self: &Arc<Self>,
        part: Option<Arc<Part>>,
        future: impl Future<Output = ()> + Send + 'static,
    ) -> AbortHandle {
        self.busy.fetch_add(1, SeqCst);
        if let Some(part) = &part {
            part.tasks.fetch_add(1, SeqCst);
        }
        let waker = TaskWaker { activity: self.clone(), part, woken: true.into(), runtime: AtomicWaker::new() };
        let waker = Arc::new(waker);
        let slot = self.tasks.lock().insert((waker.clone(), None));
        let task = Task { slot, waker: waker.clone() };
        let handle = tokio::spawn(async move {
            // Declared first so that it is dropped last: a task counts until all that it held is gone.
            let task = task;
            // tokio's budget would park a task without waking it at once, which looks settled.
            let mut future = pin!(tokio::task::unconstrained(future));
            let tracking = Waker::from(task.waker.clone());
            std::future::poll_fn(|context| task.poll(future.as_mut(), &tracking, context)).await;
        })
        .abort_handle();
        // The task may have ended already, and another taken its slot.
        if let Some(entry) = self.tasks.lock().get_mut(slot).filter(|(owner, _)| Arc::ptr_eq(owner, &waker)) {
            entry.1 = Some(handle.clone());
        }
        if waker.is_ending() {
            handle.abort();
        }
        handle
    }

    pub fn is_stopping(&self) -> bool {
        self.stopped.load(SeqCst)
    }

    pub async fn stop(&self) {
        self.stopped.store(true, SeqCst);
        self.stopping.notify_waiters();
        self.abort_ending_tasks();
        self.until(|| self.tasks.lock().is_empty()).await;
    }

    pub async fn stopped(&self) {
        loop {
            let stopping = self.stopping.notified();
            if self.is_stopping() {
                return;
            }
            stopping.await;
        }
    }

    pub async fn end(&self, part: &Part) {
        part.ended.store(true, SeqCst);
        self.abort_ending_tasks();
        self.until(|| part.tasks.load(SeqCst) == 0).await;
    }

    fn abort_ending_tasks(&self) {
        let tasks = self.tasks.lock();
        let ending = tasks.iter().filter(|(_, (waker, _))| waker.is_ending());
        let handles: Vec<_> = ending.filter_map(|(_, (_, handle))| handle.clone()).collect();
        drop(tasks);
        handles.iter().for_each(AbortHandle::abort);
    }
}

struct TaskWaker {
    activity: Arc<Activity>,
    part: Option<Arc<Part>>,
    /// While true, the task owns one count in `busy`. It stays true, with no count, once the task has ended.
    woken: AtomicBool,
    runtime: AtomicWaker,
}

impl TaskWaker {
    fn is_ending(&self) -> bool {
        self.activity.is_stopping() || self.part.as_deref().is_some_and(Part::has_ended)
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // Count first: the task may run on another thread as soon as it is marked.
        self.activity.busy.fetch_add(1, SeqCst);
        if self.woken.swap(true, SeqCst) {
            self.activity.leave();
        } else {
            self.runtime.wake();
        }
    }
}

struct Task {
    slot: usize,
    waker: Arc<TaskWaker>,
}

impl Task {
    fn poll(&self, future: Pin<&mut impl Future<Output = ()>>, tracking: &Waker, context: &Context) -> Poll<()> {
        let TaskWaker { activity, woken, runtime, .. } = &*self.waker;
        runtime.register(context.waker());
        let _running = activity.hold();
        if woken.swap(false, SeqCst) {
            activity.leave();
        }
        future.poll(&mut Context::from_waker(tracking))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let activity = &self.waker.activity;
        if self.waker.woken.swap(true, SeqCst) {
            activity.leave();
        }
        activity.tasks.lock().try_remove(self.slot);
        if let Some(part) = &self.waker.part {
            part.tasks.fetch_sub(1, SeqCst);
        }
        if self.waker.is_ending() {
            activity.quiet.notify_waiters();
        }
    }
}
