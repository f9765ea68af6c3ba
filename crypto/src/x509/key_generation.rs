//! Key generation for a chain.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use super::parallel::map_in_parallel;
use crate::{Kernels, SignatureAlgorithm, SigningKey};

/// Generates one key for each of `algorithms`, which start with the leaf's.
pub(crate) fn generate_chain_keys(
    algorithms: impl IntoIterator<Item = &'static SignatureAlgorithm>,
) -> Vec<SigningKey> {
    map_in_parallel(algorithms.into_iter().enumerate(), |(depth, algorithm)| {
        get_or_generate_key(depth, algorithm)
    })
}

/// RSA key generation takes up to seconds, so the process caches one RSA key for each size and
/// each `depth` above the leaf. All other keys are fresh.
fn get_or_generate_key(depth: usize, algorithm: &'static SignatureAlgorithm) -> SigningKey {
    type KeyCache = BTreeMap<(&'static str, usize), Arc<OnceLock<SigningKey>>>;
    static RSA_KEYS: Mutex<KeyCache> = Mutex::new(BTreeMap::new());

    let generate_key = || algorithm.generate(Kernels::default());
    if !algorithm.is_rsa() {
        return generate_key();
    }
    let mut cache = RSA_KEYS.lock().unwrap_or_else(PoisonError::into_inner);
    let entry = Arc::clone(cache.entry((algorithm.name, depth)).or_default());
    drop(cache);
    entry.get_or_init(generate_key).clone()
}
