//! Certificate compression algorithms (RFC 8879).

use std::io::Read;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Zlib = 1,
    Brotli = 2,
    Zstd = 3,
}

impl Compression {
    pub const ALL: [Self; 3] = [Self::Zlib, Self::Brotli, Self::Zstd];

    pub fn name(self) -> &'static str {
        match self {
            Self::Zlib => "zlib",
            Self::Brotli => "brotli",
            Self::Zstd => "zstd",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|algorithm| algorithm.name() == name)
    }

    pub(crate) fn code(self) -> u16 {
        self as u16
    }

    pub(crate) fn codes(algorithms: &[Self]) -> Vec<u16> {
        algorithms.iter().copied().map(Self::code).collect()
    }

    /// Uses the highest standard level, since a chain is compressed only once.
    pub(crate) fn compress(self, input: &[u8]) -> Vec<u8> {
        const COMPRESSION_FAILURE_MESSAGE: &str = "compressing into memory cannot fail";
        match self {
            Self::Zlib => {
                let mut out = vec![0; zlib_rs::compress_bound(input.len())];
                let encoder_config = zlib_rs::DeflateConfig::best_compression();
                let (compressed_bytes, status) =
                    zlib_rs::compress_slice(&mut out, input, encoder_config);
                assert_eq!(status, zlib_rs::ReturnCode::Ok, "{COMPRESSION_FAILURE_MESSAGE}");
                compressed_bytes.to_vec()
            }
            Self::Brotli => {
                let mut out = Vec::new();
                let encoder_config = brotli::enc::BrotliEncoderParams::default();
                brotli::BrotliCompress(&mut &*input, &mut out, &encoder_config)
                    .expect(COMPRESSION_FAILURE_MESSAGE);
                out
            }
            Self::Zstd => zstd::bulk::compress(input, 19).expect(COMPRESSION_FAILURE_MESSAGE),
        }
    }

    /// `None` unless `input` decompresses to exactly `len` bytes. Output beyond `len` is not
    /// produced.
    pub(crate) fn decompress(self, input: &[u8], len: usize) -> Option<Vec<u8>> {
        let mut out = vec![0; len];
        let written_len = match self {
            Self::Zlib => match zlib_rs::decompress_slice(&mut out, input, Default::default()) {
                (output, zlib_rs::ReturnCode::Ok) => output.len(),
                _ => return None,
            },
            Self::Brotli => {
                // These bits select the large-window extension, which is not in RFC 7932 and would
                // let the peer force an allocation of 1 GiB.
                if input.first()? & 0x7f == 0x11 {
                    return None;
                }
                let mut stream = brotli::Decompressor::new(input, input.len());
                stream.read_exact(&mut out).ok()?;
                len + stream.read(&mut [0]).ok()?
            }
            Self::Zstd => zstd::bulk::decompress_to_buffer(input, &mut out).ok()?,
        };
        (written_len == len).then_some(out)
    }
}
