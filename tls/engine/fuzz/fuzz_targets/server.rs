//! The server's state machine, against a peer that holds the keys and follows the input.

#![no_main]

use pqlab_tls_fuzz::scripted_peer::Role;
use pqlab_tls_fuzz::{script, write_corpus};

libfuzzer_sys::fuzz_target!(
    init: write_corpus(script::generate_seeds(Role::Server)),
    |input: &[u8]| {
        script::run_script(Role::Server, input);
    }
);
