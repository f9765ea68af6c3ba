"""The rows of the matrix."""

from dataclasses import dataclass

from pqlab.config.catalog import get_catalog


@dataclass(frozen=True)
class Case:
    """The parameters to negotiate. Each side is configured with those that it supports."""

    name: str
    group: str = "X25519MLKEM768"
    signature: str = "ecdsa_p256"
    cipher: str = "AES-128-GCM"
    client_signature: str | None = None
    first_share: str | None = None
    """The group of the first ClientHello's share, if it must cause a HelloRetryRequest."""
    ca_signature: str | None = None
    intermediates: int | None = None
    chain_size: int | None = None
    scts: int | None = None
    ocsp: bool = False
    resume: bool = False
    compression: str | None = None
    record_size: int | None = None
    hello_size: int | None = None
    kernels: str | None = None
    offered_alpn: str = "http/1.1"
    sends_key_update: bool = False
    writes_key_log: bool = False
    disables_middlebox_compatibility: bool = False
    is_tls12_only: bool = False
    has_wrong_root: bool = False

    @property
    def client_groups(self):
        return [self.first_share, self.group] if self.first_share else [self.group]

    @property
    def connection_count(self):
        return 2 if self.resume else 1

    @property
    def expects_rejection(self):
        return self.is_tls12_only or self.has_wrong_root


def list_standard_algorithms(catalog_section):
    return [
        catalog_entry["name"]
        for catalog_entry in get_catalog()[catalog_section]
        if not catalog_entry.get("experimental")
    ]


HELLO_RETRY_OPTIONS = {"first_share": "X25519MLKEM768", "group": "SecP256r1MLKEM768"}

CASES = [
    *(Case(f"Group {name}", group=name) for name in list_standard_algorithms("groups")),
    *(
        Case(f"Server signs with {name}", signature=name)
        for name in list_standard_algorithms("signatures")
    ),
    *(
        Case(f"Client signs with {name}", client_signature=name)
        for name in list_standard_algorithms("signatures")
    ),
    *(Case(f"Cipher {name}", cipher=name) for name in list_standard_algorithms("ciphers")),
    Case("ecdsa_p256 leaf, rsa2048 CAs", ca_signature="rsa2048"),
    Case("ecdsa_p256 leaf, mldsa65 CAs", ca_signature="mldsa65"),
    Case("No intermediate", intermediates=0),
    Case("Chain padded to 60 kB", intermediates=3, chain_size=60_000),
    Case("Certificate timestamps", scts=3),
    Case("Stapled OCSP response", ocsp=True),
    Case("HelloRetryRequest", **HELLO_RETRY_OPTIONS),
    Case("Resumption", resume=True),
    Case("Resumption after a retry", resume=True, cipher="AES-256-GCM", **HELLO_RETRY_OPTIONS),
    Case("Resumption of mutual TLS", resume=True, client_signature="ed25519"),
    *(
        Case(f"Both chains compressed, {name}", compression=name, client_signature="ed25519")
        for name in ("zlib", "brotli", "zstd")
    ),
    Case("Small records", record_size=512),
    Case("ClientHello padded to 5 kB", hello_size=5000),
    Case("ALPN skips an unknown protocol", offered_alpn="unknown,http/1.1"),
    Case("KeyUpdate", sends_key_update=True),
    Case("No middlebox compatibility", disables_middlebox_compatibility=True),
    Case("SSLKEYLOGFILE secrets agree", writes_key_log=True),
    Case("TLS 1.2 is rejected", is_tls12_only=True, group="secp256r1"),
    Case("A wrong root is rejected", has_wrong_root=True),
]
