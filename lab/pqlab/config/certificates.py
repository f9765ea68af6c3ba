"""The user's PEM files. Results store a copy of each certificate, and only the path of a key."""

import base64
import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..errors import InputError, error_context
from .catalog import get_catalog
from .paths import expand_path, read_file

# Matches every line that resembles an encapsulation boundary (RFC 7468, section 2), so that a
# malformed one is reported and is not mistaken for explanatory text.
_BOUNDARY_PATTERN = re.compile(rb"-{4,9} ?(?:BEGIN|END) ([A-Z0-9][A-Z0-9 .#]{0,60})-{0,5}")
_CERTIFICATE_LABELS = ("CERTIFICATE", "X509 CERTIFICATE", "X.509 CERTIFICATE")
_TRUSTED_LABEL = "TRUSTED CERTIFICATE"
# A server's file often holds its key and parameters too. They are not part of the chain.
_IGNORED_LABEL_SUFFIXES = ("PRIVATE KEY", "PARAMETERS")
_PKCS7_LABELS = ("PKCS7", "CMS", "PKCS #7 SIGNED DATA")
_DER_SEQUENCE_TAG = 0x30
# A TBSCertificate starts with its version or its serial number. No private key format has either
# at that depth, so a mislabelled key is never copied.
_FIRST_TBS_FIELD_TAGS = (0xA0, 0x02)
_PEM_LINE_LENGTH = 64
# By the start of the outer SEQUENCE's content: the format, and the command that converts it.
_BINARY_FORMATS = {
    rb"\x30[\x81-\x84]": ("a DER certificate", "x509 -inform DER"),
    rb"\x06": ("PKCS #7", "pkcs7 -inform DER -print_certs"),
    rb"\x02\x01\x03": ("PKCS #12", "pkcs12 -noenc"),
}


@dataclass(frozen=True)
class CertificateFile:
    """Two instances are equal if they hold the same certificates, whatever their paths."""

    path: Path = field(compare=False)
    pem: bytes = field(repr=False)
    """The certificates alone, in canonical PEM."""

    @classmethod
    def from_file(cls, path: Path) -> Self:
        content = read_file(path, get_catalog()["limits"]["pem_bytes"])
        with error_context(str(path)):
            pem = b"".join(map(_encode_pem, _parse_certificates(content)))
            if not pem:
                raise InputError(_describe_non_pem_content(content))
        return cls(path, pem)

    @property
    def stored_name(self) -> str:
        """The path of its copy, relative to a results directory."""
        return f"certificates/{hashlib.sha256(self.pem).hexdigest()[:16]}.pem"


@dataclass(frozen=True)
class PrivateKeyFile:
    """Only the runner opens it. All instances are equal, since the chain determines the key."""

    path: Path = field(compare=False)


def resolve_pem_path(raw_path: object, base_directory: Path) -> Path:
    path_text = str(raw_path)
    if not isinstance(raw_path, str | Path) or not path_text.isprintable() or "-----" in path_text:
        # The message omits the value, which may be a private key that was pasted by mistake.
        raise InputError("expected the path of a PEM file")
    return (base_directory / expand_path(raw_path)).absolute()


def _describe_non_pem_content(content: bytes) -> str:
    with suppress(ValueError):
        content_offset, _ = _parse_sequence_header(content, 0)
        for pattern, (format_name, arguments) in _BINARY_FORMATS.items():
            if re.match(pattern, content[content_offset:]):
                return (
                    f"the file is {format_name}; expected PEM, so convert it with"
                    f" `openssl {arguments} -in FILE -out FILE.pem`"
                )
    return (
        "no PEM certificate; expected ASCII or UTF-8 text with a block that starts with"
        " -----BEGIN CERTIFICATE-----"
    )


def _split_blocks(content: bytes) -> Iterator[tuple[int, str, bytes]]:
    """The line number, label and body of each PEM block."""
    boundary_matches = _BOUNDARY_PATTERN.finditer(content)
    line_number, offset = 1, 0
    for begin_match in boundary_matches:
        line_number += content.count(b"\n", offset, begin_match.start())
        offset, label = begin_match.start(), begin_match[1].decode()
        begin_line, end_line = f"-----BEGIN {label}-----", f"-----END {label}-----"
        if not begin_match[0].endswith(begin_line.encode()):
            raise InputError(
                f"line {line_number}: expected {begin_line}, found {begin_match[0].decode()}"
            )
        end_match = next(boundary_matches, None)
        if end_match is None or end_match[0] != end_line.encode():
            raise InputError(f"line {line_number}: the {label} block does not end with {end_line}")
        yield line_number, label, content[begin_match.end() : end_match.start()]


def _parse_certificates(content: bytes) -> Iterator[bytes]:
    """The DER of each certificate. Any other block but a key or its parameters is an error."""
    for line_number, label, body in _split_blocks(content):
        with error_context(f"line {line_number}"):
            if label in (*_CERTIFICATE_LABELS, _TRUSTED_LABEL):
                yield _decode_certificate(label, body)
            elif label in _PKCS7_LABELS:
                raise InputError(
                    f"the {label} block is a PKCS #7 bundle; convert it with"
                    " `openssl pkcs7 -print_certs -in FILE -out FILE.pem`"
                )
            elif not label.endswith(_IGNORED_LABEL_SUFFIXES):
                raise InputError(f"expected a CERTIFICATE block, found {label}; remove that block")


def _decode_certificate(label: str, body: bytes) -> bytes:
    try:
        der = base64.b64decode(
            "".join(body.decode().split()).rstrip("="), padded=False, validate=True
        )
    except ValueError:
        raise InputError(f"the {label} block is not valid base64") from None
    try:
        tbs_offset, length = _parse_sequence_header(der, 0)
        first_field_offset, _ = _parse_sequence_header(der, tbs_offset)
        is_certificate = der[first_field_offset] in _FIRST_TBS_FIELD_TAGS and length <= len(der)
    except IndexError, ValueError:
        is_certificate = False
    # OpenSSL appends trust settings to a TRUSTED CERTIFICATE. They are not sent in a handshake.
    if not is_certificate or (length < len(der) and label != _TRUSTED_LABEL):
        raise InputError(f"the {label} block is not one complete DER certificate")
    return der[:length]


def _parse_sequence_header(der: bytes, offset: int) -> tuple[int, int]:
    """The start and end offsets of the contents of the SEQUENCE at `offset` (X.690, 8.1.3)."""
    tag, length = der[offset : offset + 2]
    if tag != _DER_SEQUENCE_TAG:
        raise ValueError(f"expected a SEQUENCE, found tag {tag:#x}")
    content_offset = offset + 2
    if length < 0x80:
        return content_offset, content_offset + length
    length_end = content_offset + (length & 0x7F)
    return length_end, length_end + int.from_bytes(der[content_offset:length_end])


def _encode_pem(der: bytes) -> bytes:
    body = base64.b64encode(der, wrapcol=_PEM_LINE_LENGTH)
    return b"-----BEGIN CERTIFICATE-----\n%b\n-----END CERTIFICATE-----\n" % body
