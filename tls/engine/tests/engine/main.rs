//! The engine through its public API. One binary, since linking the crypto libraries is slow.

mod authentication;
mod certificate_types;
mod invalid_messages;
mod invalid_records;
mod profile;
mod properties;
mod protocol;
mod raw_keys_with_rustls;
mod support;
mod variant_keys;
mod with_rustls;
