//! Bounded lock-free rings between cores. A crossbeam queue wakes nobody, so each end has a waker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam::queue::ArrayQueue;
use tokio::sync::Notify;

struct Shared<T> {
    queue: ArrayQueue<T>,
    filled: Notify,
    drained: Notify,
    closed: AtomicBool,
}

pub struct Producer<T>(Arc<Shared<T>>);
pub struct Consumer<T>(Arc<Shared<T>>);

pub fn ring<T>(capacity: usize) -> (Producer<T>, Consumer<T>) {
    let queue = ArrayQueue::new(capacity);
    let shared = Arc::new(Shared { queue, filled: Notify::new(), drained: Notify::new(), closed: false.into() });
    (Producer(shared.clone()), Consumer(shared))
}

impl<T> Producer<T> {
    /// Waits for room. Returns false, dropping the item, if the consumer is gone.
    pub async fn push(&self, mut item: T) -> bool {
        while !self.0.closed.load(Ordering::Acquire) {
            match self.0.queue.push(item) {
                Ok(()) => {
                    self.0.filled.notify_one();
                    return true;
                }
                Err(refused) => item = refused,
            }
            self.0.drained.notified().await;
        }
        false
    }
}

impl<T> Consumer<T> {
    /// The next item, or `None` once the producer is gone and the ring is empty.
    pub async fn pop(&mut self) -> Option<T> {
        loop {
            let closed = self.0.closed.load(Ordering::Acquire);
            let item = self.try_pop();
            if item.is_some() || closed {
                return item;
            }
            self.0.filled.notified().await;
        }
    }

    pub fn try_pop(&mut self) -> Option<T> {
        self.0.queue.pop().inspect(|_| self.0.drained.notify_one())
    }
}

impl<T> Drop for Producer<T> {
    fn drop(&mut self) {
        self.0.closed.store(true, Ordering::Release);
        self.0.filled.notify_one();
    }
}

impl<T> Drop for Consumer<T> {
    fn drop(&mut self) {
        self.0.closed.store(true, Ordering::Release);
        self.0.drained.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::{Backend, block_on};

    #[test]
    fn items_cross_a_full_ring_in_order() {
        let (producer, mut consumer) = ring(2);
        let sender = std::thread::spawn(move || {
            let send = async {
                for item in 0..10_000 {
                    assert!(producer.push(item).await);
                }
            };
            block_on(Backend::Epoll, send).unwrap();
        });
        let receive = async {
            for item in 0..10_000 {
                assert_eq!(consumer.pop().await, Some(item));
            }
            assert_eq!(consumer.pop().await, None);
        };
        block_on(Backend::detect(), receive).unwrap();
        sender.join().unwrap();
    }
}
