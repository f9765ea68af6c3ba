//! AWS-LC's public functions, as the reference.

use aws_lc_sys as sys;
use pqlab_ifma::SignedMessage;

pub fn compute_public_key(secret: &[u8; 32]) -> [u8; 32] {
    let mut public_key = [0; 32];
    // SAFETY: both are 32 bytes.
    unsafe { sys::X25519_public_from_private(public_key.as_mut_ptr(), secret.as_ptr()) };
    public_key
}

pub fn derive(secret: &[u8; 32], peer_key: &[u8; 32]) -> Option<[u8; 32]> {
    let mut shared_secret = [0; 32];
    // SAFETY: all three are 32 bytes.
    let status =
        unsafe { sys::X25519(shared_secret.as_mut_ptr(), secret.as_ptr(), peer_key.as_ptr()) };
    (status == 1).then_some(shared_secret)
}

/// The public key, and the private key in AWS-LC's form.
pub fn expand_seed(seed: &[u8; 32]) -> ([u8; 32], [u8; 64]) {
    let (mut public_key, mut private_key) = ([0; 32], [0; 64]);
    // SAFETY: the sizes are those of the header.
    unsafe {
        sys::ED25519_keypair_from_seed(
            public_key.as_mut_ptr(),
            private_key.as_mut_ptr(),
            seed.as_ptr(),
        )
    };
    (public_key, private_key)
}

pub fn sign(private_key: &[u8; 64], message: &[u8]) -> [u8; 64] {
    let mut signature = [0; 64];
    // SAFETY: the sizes are those of the header, and the length is the message's.
    let status = unsafe {
        sys::ED25519_sign(
            signature.as_mut_ptr(),
            message.as_ptr(),
            message.len(),
            private_key.as_ptr(),
        )
    };
    assert_eq!(status, 1);
    signature
}

pub fn verify(SignedMessage { public_key, message, signature }: SignedMessage) -> bool {
    // SAFETY: as for signing.
    unsafe {
        sys::ED25519_verify(
            message.as_ptr(),
            message.len(),
            signature.as_ptr(),
            public_key.as_ptr(),
        ) == 1
    }
}
