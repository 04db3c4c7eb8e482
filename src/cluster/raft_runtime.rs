//! openraft's tokio runtime, but with a watch channel that wakes its readers in order. tokio's wakes them by
//! chance, which no seed of the simulator could repeat.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::time::Duration;

use openraft::AsyncRuntime;
use openraft::async_runtime::watch::{RecvError, SendError, Watch, WatchReceiver, WatchSender};
use openraft::impls::TokioRuntime as Tokio;
use tokio::sync::Notify;

use crate::runtime;

#[derive(Debug)]
pub struct Runtime(Tokio);

impl AsyncRuntime for Runtime {
    type JoinError = <Tokio as AsyncRuntime>::JoinError;
    type JoinHandle<T: 'static> = <Tokio as AsyncRuntime>::JoinHandle<T>;
    type Sleep = <Tokio as AsyncRuntime>::Sleep;
    type Instant = <Tokio as AsyncRuntime>::Instant;
    type TimeoutError = <Tokio as AsyncRuntime>::TimeoutError;
    type Timeout<R, T: Future<Output = R>> = <Tokio as AsyncRuntime>::Timeout<R, T>;
    type ThreadLocalRng = <Tokio as AsyncRuntime>::ThreadLocalRng;
    type Mpsc = <Tokio as AsyncRuntime>::Mpsc;
    type Oneshot = <Tokio as AsyncRuntime>::Oneshot;
    type Mutex<T: 'static> = <Tokio as AsyncRuntime>::Mutex<T>;
    type Watch = OrderedWatch;

    fn spawn<T: Future + 'static>(future: T) -> Self::JoinHandle<T::Output> {
        Tokio::spawn(future)
    }

    fn sleep(duration: Duration) -> Self::Sleep {
        Tokio::sleep(duration)
    }

    fn sleep_until(deadline: Self::Instant) -> Self::Sleep {
        Tokio::sleep_until(deadline)
    }

    fn timeout<R, F: Future<Output = R>>(duration: Duration, future: F) -> Self::Timeout<R, F> {
        Tokio::timeout(duration, future)
    }

    fn timeout_at<R, F: Future<Output = R>>(deadline: Self::Instant, future: F) -> Self::Timeout<R, F> {
        Tokio::timeout_at(deadline, future)
    }

    fn is_panic(error: &Self::JoinError) -> bool {
        Tokio::is_panic(error)
    }

    fn thread_rng() -> Self::ThreadLocalRng {
        Tokio::thread_rng()
    }

    fn new(threads: usize) -> Self {
        Self(Tokio::new(threads))
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, future: F) -> T {
        self.0.block_on(future)
    }
}

pub struct OrderedWatch;

struct Watched<T> {
    value: RefCell<T>,
    version: Cell<u64>,
    has_sender: Cell<bool>,
    changed: Notify,
}

/// Shared by all senders.
pub struct Source<T>(Rc<Watched<T>>);

pub struct Receiver<T> {
    watched: Rc<Watched<T>>,
    seen: u64,
}

impl Watch for OrderedWatch {
    type Sender<T> = Rc<Source<T>>;
    type Receiver<T> = Receiver<T>;
    type Ref<'a, T: 'a> = Ref<'a, T>;

    fn channel<T>(first: T) -> (Rc<Source<T>>, Receiver<T>) {
        let watched = Rc::new(Watched {
            value: first.into(),
            version: 0.into(),
            has_sender: true.into(),
            changed: Notify::new(),
        });
        (Rc::new(Source(watched.clone())), Receiver { watched, seen: 0 })
    }
}

impl<T> Drop for Source<T> {
    fn drop(&mut self) {
        self.0.has_sender.set(false);
        self.0.changed.notify_waiters();
    }
}

impl<T> WatchSender<OrderedWatch, T> for Rc<Source<T>> {
    fn send(&self, value: T) -> Result<(), SendError<T>> {
        if Rc::strong_count(&self.0) == 1 {
            return Err(SendError(value));
        }
        self.send_if_modified(|present| {
            *present = value;
            true
        });
        Ok(())
    }

    fn send_if_modified<F: FnOnce(&mut T) -> bool>(&self, modify: F) -> bool {
        let is_modified = modify(&mut self.0.value.borrow_mut());
        if is_modified {
            self.0.version.update(|version| version + 1);
            self.0.changed.notify_waiters();
        }
        is_modified
    }

    fn borrow_watched(&self) -> Ref<'_, T> {
        self.0.value.borrow()
    }

    fn subscribe(&self) -> Receiver<T> {
        Receiver { watched: self.0.clone(), seen: self.0.version.get() }
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self { watched: self.watched.clone(), seen: self.seen }
    }
}

impl<T> WatchReceiver<OrderedWatch, T> for Receiver<T> {
    async fn changed(&mut self) -> Result<(), RecvError> {
        let Self { watched, seen } = self;
        let look = || match std::mem::replace(seen, watched.version.get()) == *seen {
            false => Some(Ok(())),
            true => (!watched.has_sender.get()).then_some(Err(RecvError(()))),
        };
        runtime::wait_until(&watched.changed, look).await
    }

    fn borrow_watched(&self) -> Ref<'_, T> {
        self.watched.value.borrow()
    }

    fn borrow_and_update(&mut self) -> Ref<'_, T> {
        self.seen = self.watched.version.get();
        self.watched.value.borrow()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_passes_the_checks_of_openraft() {
        openraft::rt::testing::Suite::<super::Runtime>::test_all();
    }
}
