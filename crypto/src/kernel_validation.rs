//! Validation of a code path against the algorithms that will use it.

use crate::{Group, Kernels, KernelsError, SignatureAlgorithm};

impl Kernels {
    /// Rejects a path that this CPU cannot run, or that implements none of the algorithms.
    pub fn validate(
        self,
        groups: &[&Group],
        signatures: &[&SignatureAlgorithm],
    ) -> Result<(), KernelsError> {
        if !self.is_available() {
            return Err(KernelsError::Unavailable(self));
        }
        if self == Self::default()
            || groups.iter().any(|group| group.is_implemented_by(self))
            || signatures.iter().any(|signature| signature.is_implemented_by(self))
        {
            return Ok(());
        }
        let groups = groups.iter().map(|group| group.name);
        let mut names: Vec<_> =
            groups.chain(signatures.iter().map(|signature| signature.name)).collect();
        names.dedup();
        Err(KernelsError::Unused(self, names.join(", ")))
    }
}
