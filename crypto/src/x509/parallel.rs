//! Parallel key generation and signing: an RSA key or a SPHINCS+ signature can take a second.

use std::{panic::resume_unwind, thread};

/// Applies `function` to each item on a separate thread, and returns the results in order.
pub(super) fn map_in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    function: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> =
            items.into_iter().map(|item| scope.spawn(|| function(item))).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}
