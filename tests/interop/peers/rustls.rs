//! rustls as a client or a server on loopback. It takes the flags that `main.go` does, and more.

use std::error::Error;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;

use clap::Parser;
use rustls::compress::{
    self, CertCompressor, CertDecompressor, CompressionFailed, CompressionLevel,
    DecompressionFailed,
};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{
    CertificateCompressionAlgorithm, ClientConfig, ClientConnection, KeyLogFile, RootCertStore,
    ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion, version,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Parser)]
struct Options {
    /// Acts as a client, and prints each response's body. A server prints its port
    #[arg(long)]
    connect: Option<u16>,
    /// The file that a server sends as the response body
    #[arg(long)]
    body: Option<PathBuf>,
    #[arg(long, default_value = "/")]
    path: String,
    #[arg(long)]
    connections: usize,
    /// Code points. A client sends a share of the first
    #[arg(long, value_delimiter = ',')]
    groups: Vec<u16>,
    /// The trusted roots. A server then requires a client certificate
    #[arg(long)]
    ca: Option<PathBuf>,
    #[arg(long)]
    chain: Option<PathBuf>,
    #[arg(long)]
    key: Option<PathBuf>,
    #[arg(long)]
    ocsp: Option<PathBuf>,
    #[arg(long, value_delimiter = ',')]
    alpn: Vec<String>,
    #[arg(long)]
    tls12: bool,
    #[arg(long)]
    record_size: Option<usize>,
    #[arg(long)]
    key_update: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let find = |code: &u16| {
        let mut known_groups = aws_lc_rs::ALL_KX_GROUPS.iter().copied();
        known_groups.find(|group| u16::from(group.name()) == *code)
    };
    let groups: Option<_> = options.groups.iter().map(find).collect();
    let provider = CryptoProvider {
        kx_groups: groups.ok_or("rustls lacks a group")?,
        ..aws_lc_rs::default_provider()
    };
    match options.connect {
        Some(port) => fetch(&options, provider.into(), port),
        None => serve(&options, provider.into()),
    }
}

fn fetch(options: &Options, provider: Arc<CryptoProvider>, port: u16) -> Result<()> {
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&[options.version()])?
        .with_root_certificates(options.load_roots()?.ok_or("a client needs --ca")?);
    let mut config = match options.load_identity()? {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = options.alpn();
    config.max_fragment_size = options.record_size;
    config.key_log = Arc::new(KeyLogFile::new());
    (config.cert_compressors, config.cert_decompressors) =
        (list_compressors(), list_decompressors());
    let config = Arc::new(config);
    for _ in 0..options.connections {
        let client = ClientConnection::new(config.clone(), "localhost".try_into()?)?;
        let mut stream = StreamOwned::new(client, TcpStream::connect(("127.0.0.1", port))?);
        stream.flush()?;
        if options.key_update {
            stream.conn.refresh_traffic_keys()?;
        }
        write!(stream, "GET {} HTTP/1.0\r\n\r\n", options.path)?;
        let mut response = BufReader::new(&mut stream);
        skip_head(&mut response)?;
        io::copy(&mut response, &mut io::stdout())?;
    }
    Ok(())
}

fn serve(options: &Options, provider: Arc<CryptoProvider>) -> Result<()> {
    let verifier = match options.load_roots()? {
        Some(roots) => {
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let (chain, key) = options.load_identity()?.ok_or("a server needs --chain")?;
    let ocsp = options.ocsp.as_ref().map_or(Ok(Vec::new()), fs::read)?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[options.version()])?
        .with_client_cert_verifier(verifier)
        .with_single_cert_with_ocsp(chain, key, ocsp)?;
    config.alpn_protocols = options.alpn();
    config.max_fragment_size = options.record_size;
    config.key_log = Arc::new(KeyLogFile::new());
    (config.cert_compressors, config.cert_decompressors) =
        (list_compressors(), list_decompressors());
    let config = Arc::new(config);
    let body = fs::read(options.body.as_ref().ok_or("a server needs --body")?)?;

    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?.port());
    for socket in listener.incoming().take(options.connections) {
        let mut stream = StreamOwned::new(ServerConnection::new(config.clone())?, socket?);
        skip_head(&mut BufReader::new(&mut stream))?;
        if stream.conn.server_name() != Some("localhost") {
            return Err("the client sent a server name other than localhost".into());
        }
        if options.key_update {
            stream.conn.refresh_traffic_keys()?;
        }
        stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &body[..]].concat())?;
        stream.conn.send_close_notify();
        stream.flush()?;
        // This fails unless the client ends with close_notify.
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}

fn skip_head(message: &mut impl BufRead) -> Result<()> {
    for line in message.lines() {
        if line?.is_empty() {
            return Ok(());
        }
    }
    Err("the HTTP head is truncated".into())
}

impl Options {
    fn version(&self) -> &'static SupportedProtocolVersion {
        match self.tls12 {
            true => &version::TLS12,
            false => &version::TLS13,
        }
    }

    fn alpn(&self) -> Vec<Vec<u8>> {
        self.alpn.iter().cloned().map(String::into_bytes).collect()
    }

    fn load_roots(&self) -> Result<Option<RootCertStore>> {
        let Some(path) = &self.ca else {
            return Ok(None);
        };
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(path)?)?;
        Ok(Some(roots))
    }

    fn load_identity(
        &self,
    ) -> Result<Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>> {
        let (Some(chain), Some(key)) = (&self.chain, &self.key) else {
            return Ok(None);
        };
        let chain = CertificateDer::pem_file_iter(chain)?.collect::<std::result::Result<_, _>>()?;
        Ok(Some((chain, PrivateKeyDer::from_pem_file(key)?)))
    }
}

fn list_compressors() -> Vec<&'static dyn CertCompressor> {
    [compress::default_cert_compressors(), &[&Zstd]].concat()
}

fn list_decompressors() -> Vec<&'static dyn CertDecompressor> {
    [compress::default_cert_decompressors(), &[&Zstd]].concat()
}

/// rustls ships zlib and brotli, and takes others through these traits.
#[derive(Debug)]
struct Zstd;

impl CertCompressor for Zstd {
    fn compress(
        &self,
        input: Vec<u8>,
        _: CompressionLevel,
    ) -> std::result::Result<Vec<u8>, CompressionFailed> {
        zstd::encode_all(&input[..], 3).map_err(|_| CompressionFailed)
    }

    fn algorithm(&self) -> CertificateCompressionAlgorithm {
        CertificateCompressionAlgorithm::Zstd
    }
}

impl CertDecompressor for Zstd {
    fn decompress(
        &self,
        input: &[u8],
        output: &mut [u8],
    ) -> std::result::Result<(), DecompressionFailed> {
        match zstd::bulk::decompress_to_buffer(input, output) {
            Ok(length) if length == output.len() => Ok(()),
            _ => Err(DecompressionFailed),
        }
    }

    fn algorithm(&self) -> CertificateCompressionAlgorithm {
        CertificateCompressionAlgorithm::Zstd
    }
}
