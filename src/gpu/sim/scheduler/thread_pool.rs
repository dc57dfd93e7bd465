//! Shares a list of short tasks among the host's cores.

use std::num::NonZero;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use rayon_core::ThreadPoolBuilder;

/// The work that makes one more helper worth waking.
const SHARE: Duration = Duration::from_micros(100);
/// A core that goes to sleep takes longer to wake than most helpers take to end their last task.
const SPIN_FOR_HELPERS: Duration = Duration::from_micros(500);

/// Helper threads that start when they are first needed, and sleep between calls.
#[derive(Default)]
pub struct ThreadPool {
    /// How long a task has lately taken.
    pace: Duration,
    /// The process that has tried to start the helpers, and those if it could.
    helpers: Option<(Pid, Option<rayon_core::ThreadPool>)>,
}

impl ThreadPool {
    /// Does `work` once for each task, in any order. Each thread has one `tool` for all its tasks.
    pub fn share<Task: Send, Tool>(
        &mut self,
        tasks: &mut [Task],
        tool: impl Fn() -> Tool + Sync,
        work: impl Fn(&mut Task, &mut Tool) + Sync,
    ) {
        let others = tasks.len().saturating_sub(1);
        let wanted = others.min((self.pace * others as u32).div_duration_f32(SHARE) as usize);
        let queue = Mutex::new(tasks.iter_mut());
        let take = || queue.lock().ok()?.next();
        let take_part = || {
            let (start, mut tool) = (Instant::now(), tool());
            let done = std::iter::from_fn(take).map(|task| work(task, &mut tool)).count();
            start.elapsed().checked_div(done as u32)
        };
        let pace = match (wanted > 0).then(|| self.helpers()).flatten() {
            None => take_part(),
            Some(pool) => {
                let busy = AtomicUsize::new(wanted.min(pool.current_num_threads()));
                pool.in_place_scope(|scope| {
                    for _ in 0..busy.load(Relaxed) {
                        scope.spawn(|_| {
                            take_part();
                            busy.fetch_sub(1, Relaxed);
                        });
                    }
                    let (pace, done) = (take_part(), Instant::now());
                    while busy.load(Relaxed) > 0 && done.elapsed() < SPIN_FOR_HELPERS {
                        thread::yield_now();
                    }
                    pace
                })
            }
        };
        self.pace = pace.unwrap_or(self.pace);
    }

    fn helpers(&mut self) -> Option<&rayon_core::ThreadPool> {
        self.forget_inherited();
        let start = || {
            let count = thread::available_parallelism().map_or(1, NonZero::get) - 1;
            (count > 0).then(|| ThreadPoolBuilder::new().num_threads(count).build().ok()).flatten()
        };
        self.helpers.get_or_insert_with(|| (Pid::this(), start())).1.as_ref()
    }

    /// A server that has forked has none of their threads, and must not touch their locks.
    fn forget_inherited(&mut self) {
        std::mem::forget(self.helpers.take_if(|(owner, _)| *owner != Pid::this()));
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.forget_inherited();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_is_done_once_with_helpers_or_without() {
        let (mut pool, mut counts) = (ThreadPool::default(), [0; 100]);
        for pace in [Duration::ZERO, SHARE, SHARE] {
            pool.pace = pace;
            pool.share(&mut counts, || 1, |count, step| *count += *step);
        }
        assert_eq!(counts, [3; 100]);
    }
}
