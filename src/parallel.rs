//! Spreads pure computations over the host's cores. No result depends on how many there are.
//!
//! Every thread ends before the call that started it returns, so the server can fork afterwards.
//! Where none can be started, the caller does all the work.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{LazyLock, Mutex};
use std::thread::{self, Scope, ScopedJoinHandle};

/// One thread cannot keep more busy.
const MAX_HELPERS: usize = 7;
/// How many jobs may be under way, or done and not yet taken.
const WINDOW: usize = 32;
/// A helper's stack, which is as large as the main thread's.
const STACK_SIZE: usize = 8 << 20;

static HELPERS: LazyLock<usize> = LazyLock::new(|| {
    (thread::available_parallelism().map_or(1, NonZero::get) - 1).min(MAX_HELPERS)
});

type Order<Job, Done> = (Job, SyncSender<Done>);

/// Does jobs while their author makes more, and gives the results in the order of the jobs. A job
/// should take about a millisecond.
pub struct Pipeline<'p, Job, Done> {
    work: &'p (dyn Fn(Job) -> Done + Sync),
    orders: Sender<Order<Job, Done>>,
    waiting: &'p Mutex<Receiver<Order<Job, Done>>>,
    results: VecDeque<Receiver<Done>>,
    add_helper: &'p mut dyn FnMut(),
}

impl<Job, Done> Pipeline<'_, Job, Done> {
    /// Returns the oldest result if too many jobs are under way. A lone job starts no thread.
    #[must_use]
    pub fn submit(&mut self, job: Job) -> Option<Done> {
        if !self.results.is_empty() {
            (self.add_helper)();
        }
        let (done, result) = mpsc::sync_channel(1);
        self.orders.send((job, done)).expect("the queue outlives the pipeline");
        self.results.push_back(result);
        if self.results.len() > WINDOW { self.take() } else { None }
    }

    /// The oldest result, unless all have been taken. It does other jobs while that is not ready.
    pub fn take(&mut self) -> Option<Done> {
        let oldest = self.results.pop_front()?;
        loop {
            if let Ok(done) = oldest.try_recv() {
                return Some(done);
            }
            // A helper that has the lock is about to take whatever waits.
            let order = self.waiting.try_lock().ok().and_then(|waiting| waiting.try_recv().ok());
            match order {
                Some((job, done)) => _ = done.send((self.work)(job)),
                None => return Some(oldest.recv().expect("a helper does not panic")),
            }
        }
    }
}

/// Lends `author` a pipeline whose jobs `work` does.
pub fn pipeline<Job: Send, Done: Send, T>(
    work: impl Fn(Job) -> Done + Sync,
    author: impl FnOnce(&mut Pipeline<'_, Job, Done>) -> T,
) -> T {
    let (orders, waiting) = mpsc::channel::<Order<Job, Done>>();
    let (work, waiting) = (&work, &Mutex::new(waiting));
    let next = || waiting.lock().ok()?.recv().ok();
    let help = || std::iter::from_fn(next).for_each(|(job, done)| _ = done.send(work(job)));
    thread::scope(|scope| {
        let mut helpers = Vec::new();
        let add_helper = &mut || {
            if helpers.len() < *HELPERS {
                helpers.extend(spawn(scope, help));
            }
        };
        let results = VecDeque::new();
        let result = author(&mut Pipeline { work, orders, waiting, results, add_helper });
        helpers.into_iter().for_each(join);
        result
    })
}

/// What `work` makes of each item, in order. A job has `count` of them.
pub fn map<T: Sync, U: Send>(items: &[T], count: usize, work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let work = |items: &[T]| Vec::from_iter(items.iter().map(&work));
    pipeline(work, |pipeline| {
        let mut all = Vec::from_iter(items.chunks(count).flat_map(|job| pipeline.submit(job)));
        all.extend(std::iter::from_fn(|| pipeline.take()));
        all.into_iter().flatten().collect()
    })
}

/// Does two things, at once if they are `large` enough to be worth a thread.
pub fn both<A, B: Send>(
    large: bool,
    here: impl FnOnce() -> A,
    aside: impl Fn() -> B + Sync,
) -> (A, B) {
    thread::scope(|scope| {
        let helper = (large && *HELPERS > 0).then(|| spawn(scope, &aside)).flatten();
        (here(), helper.map_or_else(&aside, join))
    })
}

fn spawn<'s, T: Send + 's>(
    scope: &'s Scope<'s, '_>,
    work: impl FnOnce() -> T + Send + 's,
) -> Option<ScopedJoinHandle<'s, T>> {
    thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work).ok()
}

/// A scope by itself waits only for a thread's work, and not for the thread to be gone.
fn join<T>(helper: ScopedJoinHandle<'_, T>) -> T {
    helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_the_order_of_their_jobs() {
        let items = Vec::from_iter(0..1000u64);
        let sum = |last: &u64| (0..=last % 7 * 100).map(std::hint::black_box).sum::<u64>() + last;
        for count in [1, 3, 1000] {
            assert_eq!(map(&items, count, sum), Vec::from_iter(items.iter().map(sum)));
        }
        assert_eq!(map(&items[..0], 1, sum), [0; 0]);
        assert_eq!([false, true].map(|large| both(large, || 1, || 2)), [(1, 2); 2]);
    }

    #[test]
    fn a_result_is_handed_over_at_the_same_point_however_early_it_is_ready() {
        let taken = pipeline(
            |job| job,
            |pipeline| Vec::from_iter((0..WINDOW + 2).map(|job| pipeline.submit(job))),
        );
        assert_eq!(taken, [&[None; WINDOW][..], &[Some(0), Some(1)]].concat());
    }

    #[test]
    fn a_panic_in_a_job_reaches_the_author() {
        let items = Vec::from_iter(0..200);
        assert!(std::panic::catch_unwind(|| map(&items, 1, |item| assert_ne!(*item, 70))).is_err());
    }
}
