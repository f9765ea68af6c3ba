//! X25519 and Ed25519 on AVX-512 IFMA, with the same results and validity checks as AWS-LC.
//!
//! The arithmetic has three levels: the field (`field`), the groups (`ladder`, `edwards`) and whole
//! operations (`x25519`, `sign`, `verify`). It is written once over the trait in `lanes`, and runs
//! on AVX-512, on a portable model, and symbolically in `proof`. `docs/ifma.md` has the design.

mod base_point;
mod decode;
mod edwards;
mod element;
mod field;
mod half_size_scalars;
mod hash;
mod inverse;
mod ladder;
mod lanes;
#[cfg(test)]
mod proof;
mod scalar;
mod sign;
#[cfg(test)]
mod tests;
mod uint;
mod verify;
mod x25519;

use std::sync::LazyLock;

use base_point::Tables;
use lanes::Lanes;
pub use sign::SigningKey;

/// Whether this CPU can run [`Backend::avx512`].
pub fn is_available() -> bool {
    Backend::avx512().is_some()
}

/// A message with its Ed25519 signature and the public key.
#[derive(Clone, Copy)]
pub struct SignedMessage<'a> {
    pub public_key: &'a [u8; 32],
    pub message: &'a [u8],
    pub signature: &'a [u8; 64],
}

impl<'a> SignedMessage<'a> {
    /// Returns R and S.
    fn split_signature(&self) -> (&'a [u8; 32], &'a [u8; 32]) {
        let halves = self.signature.as_chunks().0;
        (&halves[0], &halves[1])
    }
}

type Encoding = [u8; 32];

/// The operations, compiled for one instance of the lanes.
struct KernelTable {
    tables: Tables,
    public_key: fn(&Tables, &Encoding) -> Encoding,
    derive: fn(&Encoding, &Encoding) -> Encoding,
    respond: fn(&Tables, &Encoding, &Encoding) -> [Encoding; 2],
    encode_base_multiple: fn(&Tables, &uint::U256) -> Encoding,
    verify: fn(&Tables, &[SignedMessage], &mut [bool]),
}

impl KernelTable {
    fn new<L: Lanes>() -> Self {
        Self {
            tables: Tables::new::<L>(),
            public_key: x25519::compute_public_key::<L>,
            derive: x25519::derive::<L>,
            respond: x25519::respond::<L>,
            encode_base_multiple: sign::encode_base_multiple::<L>,
            verify: verify::verify::<L>,
        }
    }
}

/// The kernels for one instruction set. The first use of each builds its tables.
#[derive(Clone, Copy)]
pub struct Backend(&'static KernelTable);

impl Backend {
    /// The fast, constant-time kernels, if this CPU has AVX-512 IFMA.
    pub fn avx512() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if lanes::avx512::is_supported() {
            static KERNELS: LazyLock<KernelTable> =
                LazyLock::new(KernelTable::new::<lanes::avx512::Avx512>);
            return Some(Self(&KERNELS));
        }
        None
    }

    /// The same arithmetic on any CPU, for tests only: it is slow and **not constant time**.
    #[inline]
    pub fn model() -> Self {
        static KERNELS: LazyLock<KernelTable> =
            LazyLock::new(KernelTable::new::<lanes::model::Model>);
        Self(&KERNELS)
    }

    /// The public key of 32 random bytes, which need not be clamped.
    pub fn x25519_public_key(self, secret: &[u8; 32]) -> [u8; 32] {
        (self.0.public_key)(&self.0.tables, secret)
    }

    /// The shared secret, or `None` if it is all zeros (RFC 7748, section 6.1).
    pub fn x25519_derive(self, secret: &[u8; 32], peer_key: &[u8; 32]) -> Option<[u8; 32]> {
        filter_nonzero((self.0.derive)(secret, peer_key))
    }

    /// The public key and the shared secret together, which saves an inversion.
    pub fn x25519_respond(
        self,
        secret: &[u8; 32],
        peer_key: &[u8; 32],
    ) -> Option<([u8; 32], [u8; 32])> {
        let [public_key, shared_secret] = (self.0.respond)(&self.0.tables, secret, peer_key);
        Some((public_key, filter_nonzero(shared_secret)?))
    }

    pub fn ed25519_expand(self, seed: &[u8; 32]) -> SigningKey {
        SigningKey::expand(self, seed)
    }

    /// Uses the cofactorless equation, and rejects non-canonical points and scalars.
    pub fn ed25519_verify(self, signed_message: SignedMessage) -> bool {
        let mut is_valid = [false];
        (self.0.verify)(&self.0.tables, &[signed_message], &mut is_valid);
        is_valid[0]
    }

    /// Returns the result of [`Self::ed25519_verify`] for each, in batches of up to four.
    pub fn ed25519_verify_each(self, signed_messages: &[SignedMessage]) -> Vec<bool> {
        let mut results = vec![false; signed_messages.len()];
        let batches = signed_messages.chunks(verify::MAX_BATCH_SIZE);
        for (batch, results) in batches.zip(results.chunks_mut(verify::MAX_BATCH_SIZE)) {
            (self.0.verify)(&self.0.tables, batch, results);
        }
        results
    }
}

/// Reveals only whether the secret is zero.
fn filter_nonzero(secret: Encoding) -> Option<Encoding> {
    let combined_bits = secret.iter().fold(0, |bits, byte| bits | byte);
    (std::hint::black_box(combined_bits) != 0).then_some(secret)
}
