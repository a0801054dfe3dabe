//! Does blocking work on several threads, and hands over the results in order.
//!
//! Rayon's pool has one thread for each core, so cores would be idle while threads wait for a disk or a bucket.

use std::sync::mpsc::sync_channel;

/// Calls `work` for each item on up to `threads` threads, and passes the results to `consume` in the items' order.
///
/// Each thread holds at most two results, which bounds the memory. The first error of `consume` stops the work.
pub(crate) fn for_each_in_order<'a, T: Sync, R: Send, E>(
    items: &'a [T],
    threads: usize,
    work: impl Fn(&'a T) -> R + Sync,
    mut consume: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let threads = threads.min(items.len());
    if threads <= 1 {
        return items.iter().try_for_each(|item| consume(work(item)));
    }
    let span = tracing::Span::current();
    std::thread::scope(|scope| {
        let start_thread = |first: usize| {
            let (sender, receiver) = sync_channel(1);
            let share = items.iter().skip(first).step_by(threads);
            scope.spawn({
                let work = &work;
                let span = &span;
                move || span.in_scope(|| share.map(work).try_for_each(|result| sender.send(result)).is_ok())
            });
            receiver
        };
        let receivers: Vec<_> = (0..threads).map(start_thread).collect();
        for receiver in receivers.iter().cycle().take(items.len()) {
            // The channel closes early only if its thread has panicked, which the scope then reports.
            let Ok(result) = receiver.recv() else { break };
            consume(result)?;
        }
        Ok(())
    })
}

/// Returns the result of `work` for each item, or the first error.
pub(crate) fn try_map<'a, T: Sync, R: Send, E: Send>(
    items: &'a [T],
    threads: usize,
    work: impl Fn(&'a T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let mut results = Vec::new();
    for_each_in_order(items, threads, work, |result| result.map(|value| results.push(value)))?;
    Ok(results)
}

/// Returns the number of threads that can compute at once.
pub(crate) fn core_count() -> usize {
    rayon::current_num_threads()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_and_the_first_error_ends_the_work() {
        let numbers: Vec<u32> = (0..100).collect();
        for threads in [1, 3, 200] {
            assert_eq!(try_map(&numbers, threads, |number| Ok::<_, ()>(*number)).unwrap(), numbers);
            let fail_late = |number: &u32| if *number >= 40 { Err(*number) } else { Ok(()) };
            assert_eq!(try_map(&numbers, threads, fail_late), Err(40));
        }
    }
}
