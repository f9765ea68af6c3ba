//! AWS-LC's ML-KEM, bypassing its EVP layer, which would copy each key to the heap several times.

use std::ffi::c_int;

use zeroize::Zeroizing;

use super::KeyShareError;
use crate::{Secret, internal_symbols::aws_lc_internal};

const SECRET_LEN: usize = 32;
const SUCCESS_STATUS: c_int = 0;

/// One parameter set. On entry, each length argument is the capacity of its buffer.
pub(super) struct MlKem {
    private_key_len: usize,
    generate: unsafe extern "C" fn(*mut u8, &mut usize, *mut u8, &mut usize) -> c_int,
    encapsulate: unsafe extern "C" fn(*mut u8, &mut usize, *mut u8, &mut usize, *const u8) -> c_int,
    decapsulate: unsafe extern "C" fn(*mut u8, &mut usize, *const u8, *const u8) -> c_int,
}

macro_rules! ml_kem {
    ($name:ident, $private_key_len:literal, $generate:ident, $encapsulate:ident, $decapsulate:ident) => {
        aws_lc_internal! {
            fn $generate(public_key: *mut u8, public_len: &mut usize, private_key: *mut u8, private_len: &mut usize) -> c_int;
            fn $encapsulate(
                ciphertext: *mut u8, ciphertext_len: &mut usize,
                secret: *mut u8, secret_len: &mut usize, public_key: *const u8,
            ) -> c_int;
            fn $decapsulate(secret: *mut u8, secret_len: &mut usize, ciphertext: *const u8, private_key: *const u8) -> c_int;
        }
        pub(super) static $name: MlKem = MlKem {
            private_key_len: $private_key_len,
            generate: $generate,
            encapsulate: $encapsulate,
            decapsulate: $decapsulate,
        };
    };
}
ml_kem!(AWS_LC_512, 1632, ml_kem_512_keypair, ml_kem_512_encapsulate, ml_kem_512_decapsulate);
ml_kem!(AWS_LC_768, 2400, ml_kem_768_keypair, ml_kem_768_encapsulate, ml_kem_768_decapsulate);
ml_kem!(AWS_LC_1024, 3168, ml_kem_1024_keypair, ml_kem_1024_encapsulate, ml_kem_1024_decapsulate);

impl MlKem {
    /// Fills `public_key`, and returns the private key.
    pub(super) fn generate(&self, public_key: &mut [u8]) -> Zeroizing<Vec<u8>> {
        let mut private_key = Zeroizing::new(vec![0; self.private_key_len]);
        let (mut public_len, mut private_len) = (public_key.len(), private_key.len());
        // SAFETY: each buffer is passed with its length.
        let status = unsafe {
            (self.generate)(
                public_key.as_mut_ptr(),
                &mut public_len,
                private_key.as_mut_ptr(),
                &mut private_len,
            )
        };
        assert_eq!(status, SUCCESS_STATUS, "key generation takes no input");
        private_key
    }

    /// Runs FIPS 203's modulus check on `public_key`, fills `ciphertext` and appends to `secret`.
    ///
    /// # Safety
    /// `public_key` has the length of this parameter set's keys.
    pub(super) unsafe fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut [u8],
        secret: &mut Secret,
    ) -> Result<(), KeyShareError> {
        let shared_secret = secret.grow(SECRET_LEN);
        // SAFETY: the outputs are passed with their lengths, and the caller checked the input's.
        let status = unsafe {
            (self.encapsulate)(
                ciphertext.as_mut_ptr(),
                &mut ciphertext.len(),
                shared_secret.as_mut_ptr(),
                &mut shared_secret.len(),
                public_key.as_ptr(),
            )
        };
        (status == SUCCESS_STATUS).then_some(()).ok_or(KeyShareError::EncapsulationKey)
    }

    /// Appends to `secret`.
    ///
    /// # Safety
    /// `ciphertext` has the length of this parameter set's ciphertexts.
    pub(super) unsafe fn decapsulate(
        &self,
        private_key: &[u8],
        ciphertext: &[u8],
        secret: &mut Secret,
    ) -> Result<(), KeyShareError> {
        assert_eq!(private_key.len(), self.private_key_len);
        let shared_secret = secret.grow(SECRET_LEN);
        // SAFETY: the output is passed with its length, and those of the inputs were checked.
        let status = unsafe {
            (self.decapsulate)(
                shared_secret.as_mut_ptr(),
                &mut shared_secret.len(),
                ciphertext.as_ptr(),
                private_key.as_ptr(),
            )
        };
        (status == SUCCESS_STATUS).then_some(()).ok_or(KeyShareError::Ciphertext)
    }
}
