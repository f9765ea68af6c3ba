//! liboqs initialisation.

use std::{ffi::CStr, sync::Once};

use oqs::{kem, sig};

/// Gives liboqs AWS-LC's random generator. Its own makes a system call for each request, which a
/// comparison of the two libraries would count against its arithmetic.
pub(crate) fn init() {
    unsafe extern "C" fn fill_random(buffer: *mut u8, len: usize) {
        // SAFETY: liboqs passes a buffer of that length. The call aborts if it cannot fill it.
        unsafe { aws_lc_sys::RAND_bytes(buffer, len) };
    }
    static INIT_ONCE: Once = Once::new();
    INIT_ONCE.call_once(|| {
        oqs::init();
        // SAFETY: nothing has used liboqs yet, and `fill_random` may be called from any thread.
        unsafe { oqs::ffi::rand::OQS_randombytes_custom_algorithm(Some(fill_random)) };
    });
}

pub(crate) fn get_version() -> &'static str {
    // SAFETY: the function returns a string literal.
    let version = unsafe { CStr::from_ptr(oqs::ffi::common::OQS_version()) };
    version.to_str().expect("a version is ASCII")
}

pub(crate) fn create_kem(algorithm: kem::Algorithm) -> kem::Kem {
    init();
    kem::Kem::new(algorithm).expect("the algorithm's feature is enabled")
}

pub(crate) fn create_signer(algorithm: sig::Algorithm) -> sig::Sig {
    init();
    sig::Sig::new(algorithm).expect("the algorithm's feature is enabled")
}
