//! Key encapsulation, from AWS-LC or liboqs.

use oqs::kem::Algorithm;
use zeroize::Zeroizing;

use super::{KeyShareError, ml_kem::MlKem};
use crate::{Kernels, Secret, liboqs};

pub(crate) struct Kem {
    pub(super) public_key_len: usize,
    pub(super) ciphertext_len: usize,
    liboqs: Algorithm,
    aws_lc: Option<&'static MlKem>,
}

impl Kem {
    pub(super) const fn new(
        liboqs: Algorithm,
        public_key_len: usize,
        ciphertext_len: usize,
    ) -> Self {
        Self { public_key_len, ciphertext_len, liboqs, aws_lc: None }
    }

    pub(super) const fn with_aws_lc(self, aws_lc: &'static MlKem) -> Self {
        Self { aws_lc: Some(aws_lc), ..self }
    }

    pub(super) fn is_implemented_by(&self, kernels: Kernels) -> bool {
        kernels == Kernels::Liboqs || (kernels == Kernels::AwsLc && self.aws_lc.is_some())
    }

    fn get_aws_lc_implementation(&self, kernels: Kernels) -> Option<&MlKem> {
        self.aws_lc.filter(|_| kernels != Kernels::Liboqs)
    }

    /// Appends the public key to `share`, and returns the private key.
    pub(super) fn generate(&self, kernels: Kernels, share: &mut Vec<u8>) -> Zeroizing<Vec<u8>> {
        if let Some(ml_kem) = self.get_aws_lc_implementation(kernels) {
            return ml_kem.generate(append_zeros(share, self.public_key_len));
        }
        let (public_key, private_key) =
            liboqs::create_kem(self.liboqs).keypair().expect("key generation takes no input");
        share.extend(public_key.as_ref());
        private_key.into_vec().into()
    }

    /// Appends the ciphertext to `share` and the shared secret to `secret`.
    pub(super) fn encapsulate(
        &self,
        kernels: Kernels,
        public_key: &[u8],
        share: &mut Vec<u8>,
        secret: &mut Secret,
    ) -> Result<(), KeyShareError> {
        assert_eq!(public_key.len(), self.public_key_len);
        if let Some(ml_kem) = self.get_aws_lc_implementation(kernels) {
            // SAFETY: the key's length was just checked.
            return unsafe {
                ml_kem.encapsulate(public_key, append_zeros(share, self.ciphertext_len), secret)
            };
        }
        let kem = liboqs::create_kem(self.liboqs);
        let result = kem
            .public_key_from_bytes(public_key)
            .and_then(|public_key| kem.encapsulate(public_key).ok());
        let (ciphertext, shared_secret) = result.ok_or(KeyShareError::EncapsulationKey)?;
        share.extend(ciphertext.as_ref());
        append_secret(secret, shared_secret);
        Ok(())
    }

    /// Appends the shared secret. A forged ciphertext usually yields a wrong secret, not an error.
    pub(super) fn decapsulate(
        &self,
        kernels: Kernels,
        private_key: &[u8],
        ciphertext: &[u8],
        secret: &mut Secret,
    ) -> Result<(), KeyShareError> {
        assert_eq!(ciphertext.len(), self.ciphertext_len);
        if let Some(ml_kem) = self.get_aws_lc_implementation(kernels) {
            // SAFETY: the ciphertext's length was just checked.
            return unsafe { ml_kem.decapsulate(private_key, ciphertext, secret) };
        }
        let kem = liboqs::create_kem(self.liboqs);
        let inputs =
            kem.secret_key_from_bytes(private_key).zip(kem.ciphertext_from_bytes(ciphertext));
        let shared_secret = inputs
            .and_then(|(private_key, ciphertext)| kem.decapsulate(private_key, ciphertext).ok());
        append_secret(secret, shared_secret.ok_or(KeyShareError::Ciphertext)?);
        Ok(())
    }
}

fn append_zeros(share: &mut Vec<u8>, len: usize) -> &mut [u8] {
    let start = share.len();
    share.resize(start + len, 0);
    &mut share[start..]
}

fn append_secret(secret: &mut Secret, shared_secret: oqs::kem::SharedSecret) {
    let shared_secret = Zeroizing::new(shared_secret.into_vec());
    secret.grow(shared_secret.len()).copy_from_slice(&shared_secret);
}
