//! Traffic secrets in the SSLKEYLOGFILE format, with which tshark decrypts a capture.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use zeroize::Zeroizing;

/// The destination of the connections' secrets. Clones share it.
#[derive(Clone)]
pub struct KeyLog(Arc<Mutex<dyn Write + Send>>);

impl KeyLog {
    pub fn new(destination: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(destination)))
    }

    /// Appends to `path`. A new file can be read only by its owner.
    #[cfg(feature = "profile")]
    pub fn open(path: &std::path::Path) -> io::Result<Self> {
        use std::os::unix::fs::OpenOptionsExt;

        let mut options = std::fs::OpenOptions::new();
        let file = options.append(true).create(true).mode(0o600).open(path);
        file.map(Self::new).map_err(|error| {
            let message = format!("cannot open the key log {}: {error}", path.display());
            io::Error::new(error.kind(), message)
        })
    }

    /// Opens the file that `SSLKEYLOGFILE` names, if that is set.
    #[cfg(feature = "profile")]
    pub fn from_env() -> io::Result<Option<Self>> {
        let path = std::env::var_os("SSLKEYLOGFILE").filter(|path| !path.is_empty());
        path.map(|path| Self::open(path.as_ref())).transpose()
    }

    /// Uses one write per line, so that processes can share a file.
    pub(crate) fn write(&self, label: &str, client_random: &[u8], secret: &[u8]) -> io::Result<()> {
        let (random, secret) = (hex::encode(client_random), Zeroizing::new(hex::encode(secret)));
        let line = Zeroizing::new([label, " ", &random, " ", &secret, "\n"].concat());
        let mut destination = self.0.lock().unwrap_or_else(|poison| poison.into_inner());
        destination.write_all(line.as_bytes())
    }
}
