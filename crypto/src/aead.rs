//! The cipher suites and their AEADs.

use std::ptr::NonNull;

use aws_lc_sys as lc;

use crate::Hash;

pub const NONCE_LEN: usize = 12;
pub const TAG_LEN: usize = 16;

/// A TLS 1.3 cipher suite.
pub struct CipherSuite {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub code: u16,
    pub hash: Hash,
    pub key_len: usize,
    aead: unsafe extern "C" fn() -> *const lc::EVP_AEAD,
}

static CIPHER_SUITES: [CipherSuite; 3] = [
    CipherSuite {
        name: "AES-128-GCM",
        aliases: &["TLS_AES_128_GCM_SHA256"],
        code: 0x1301,
        hash: Hash::Sha256,
        key_len: 16,
        aead: lc::EVP_aead_aes_128_gcm,
    },
    CipherSuite {
        name: "AES-256-GCM",
        aliases: &["TLS_AES_256_GCM_SHA384"],
        code: 0x1302,
        hash: Hash::Sha384,
        key_len: 32,
        aead: lc::EVP_aead_aes_256_gcm,
    },
    CipherSuite {
        name: "ChaCha20-Poly1305",
        aliases: &["TLS_CHACHA20_POLY1305_SHA256"],
        code: 0x1303,
        hash: Hash::Sha256,
        key_len: 32,
        aead: lc::EVP_aead_chacha20_poly1305,
    },
];

impl CipherSuite {
    pub fn all() -> &'static [Self] {
        &CIPHER_SUITES
    }

    /// Finds a suite by name or alias, ignoring case.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        CIPHER_SUITES.iter().find(|suite| crate::matches_name(suite.name, suite.aliases, name))
    }

    /// Panics unless `key` has `key_len` bytes.
    pub fn create_key(&self, key: &[u8]) -> AeadKey {
        // SAFETY: `key` is readable for its length, which AWS-LC checks.
        let context =
            unsafe { lc::EVP_AEAD_CTX_new((self.aead)(), key.as_ptr(), key.len(), TAG_LEN) };
        AeadKey(NonNull::new(context).expect("the key has the suite's length"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the record's authentication tag is invalid")]
pub struct AeadError;

/// An expanded AEAD key. AWS-LC zeroes it when it is freed.
pub struct AeadKey(NonNull<lc::EVP_AEAD_CTX>);

// SAFETY: the context is owned, and these three AEADs only read it when they seal and open.
unsafe impl Send for AeadKey {}
// SAFETY: as above.
unsafe impl Sync for AeadKey {}

impl AeadKey {
    /// Appends to `output` the encryption of `data` followed by `trailer` (a record's content
    /// type), and then the tag. This saves copying the plaintext.
    pub fn seal_append(
        &self,
        nonce: &[u8; NONCE_LEN],
        aad: &[u8],
        data: &[u8],
        trailer: &[u8],
        output: &mut Vec<u8>,
    ) {
        let tail_len = trailer.len() + TAG_LEN;
        output.reserve(data.len() + tail_len);
        // SAFETY: each input is passed with its length, and the call fills all that was reserved.
        #[rustfmt::skip]
        unsafe {
            let output_ptr = output.as_mut_ptr().add(output.len());
            let status = lc::EVP_AEAD_CTX_seal_scatter(
                self.0.as_ptr(), output_ptr,
                output_ptr.add(data.len()), &mut 0, tail_len,
                nonce.as_ptr(), NONCE_LEN,
                data.as_ptr(), data.len(),
                trailer.as_ptr(), trailer.len(),
                aad.as_ptr(), aad.len(),
            );
            assert_eq!(status, 1, "sealing fails only past the AEAD's length limit");
            output.set_len(output.len() + data.len() + tail_len);
        };
    }

    /// Appends the plaintext to `output`, which is unchanged on error.
    pub fn open_append(
        &self,
        nonce: &[u8; NONCE_LEN],
        aad: &[u8],
        ciphertext: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<(), AeadError> {
        output.reserve(ciphertext.len());
        let mut plaintext_len = 0;
        // SAFETY: each input is passed with its length, and the output with its reserved capacity.
        #[rustfmt::skip]
        let status = unsafe {
            lc::EVP_AEAD_CTX_open(
                self.0.as_ptr(),
                output.as_mut_ptr().add(output.len()), &mut plaintext_len, ciphertext.len(),
                nonce.as_ptr(), NONCE_LEN,
                ciphertext.as_ptr(), ciphertext.len(),
                aad.as_ptr(), aad.len(),
            )
        };
        if status != 1 {
            return Err(AeadError);
        }
        // SAFETY: the call wrote that many bytes.
        unsafe { output.set_len(output.len() + plaintext_len) };
        Ok(())
    }
}

impl Drop for AeadKey {
    fn drop(&mut self) {
        // SAFETY: the context came from `EVP_AEAD_CTX_new` and is not used again.
        unsafe { lc::EVP_AEAD_CTX_free(self.0.as_ptr()) }
    }
}
