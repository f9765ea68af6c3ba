//! The tests' scripted peer, and the seed corpus that it generates.

#![allow(dead_code, reason = "the tests use the rest")]

#[path = "../../tests/engine/support/script.rs"]
pub mod script;
#[path = "../../tests/engine/support/scripted_peer.rs"]
pub mod scripted_peer;
#[path = "../../tests/engine/support/wire.rs"]
pub mod wire;

use std::path::PathBuf;
use std::{env, fs};

/// Adds `seeds` to the corpus, which is the first directory on the command line. There is none when
/// one input is replayed.
pub fn write_corpus(seeds: impl Iterator<Item = Vec<u8>>) {
    let Some(corpus_directory) = env::args_os().map(PathBuf::from).find(|path| path.is_dir())
    else {
        return;
    };
    for (index, seed) in seeds.enumerate() {
        fs::write(corpus_directory.join(format!("seed-{index}")), seed).unwrap();
    }
}
