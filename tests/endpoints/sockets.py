"""Test peers built on Python's `socket` and `ssl` modules."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPResponse

from .programs import TIMEOUT_S, run_fetch


def connect_tcp(port):
    return socket.create_connection(("127.0.0.1", port), timeout=TIMEOUT_S)


def create_client_context(pem_files):
    return ssl.create_default_context(cafile=pem_files.ca)


def create_server_context(pem_files):
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls_context.load_cert_chain(pem_files.chain, pem_files.key)
    return tls_context


def connect_tls(port, tls_context):
    """Returns a TLS socket on which an end of file without close_notify raises an error."""
    return tls_context.wrap_socket(
        connect_tcp(port), server_hostname="localhost", suppress_ragged_eofs=False
    )


def read_response_body(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        assert response.status == 200
        return response.read()


def send_get_request(connection, path):
    connection.sendall(f"GET {path} HTTP/1.1\r\n\r\n".encode())
    return read_response_body(connection)


def read_bytes_until_eof(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def read_record(connection):
    with connection.makefile("rb") as stream:
        record_header = stream.read(5)
        return record_header + stream.read(int.from_bytes(record_header[3:]))


@contextmanager
def accept_one_connection(handler):
    """Yields a port, and a future of `handler`'s result for the first connection to it."""

    def accept_connection():
        connection, _ = listener.accept()
        with connection:
            connection.settimeout(TIMEOUT_S)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return handler(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as executor:
        listener.settimeout(TIMEOUT_S)
        yield listener.getsockname()[1], executor.submit(accept_connection)


def capture_hybrid_hello(pem_files):
    """Returns the ClientHello record of pqlab's client."""
    with accept_one_connection(read_record) as (port, hello_future):
        run_fetch(port, "/", pem_files.ca, groups="X25519MLKEM768")
    return hello_future.result()


@contextmanager
def start_relay(server_port, chunk_size=1 << 16):
    """Forwards a connection, `chunk_size` bytes at a time. The future holds each side's bytes."""

    def forward_bytes(source, sink):
        sent_bytes = bytearray()
        # The client does not wait for the server's close_notify.
        with suppress(OSError):
            while chunk := source.recv(chunk_size):
                sent_bytes += chunk
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)
        return bytes(sent_bytes)

    def relay_connection(client):
        with connect_tcp(server_port) as server, ThreadPoolExecutor() as executor:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upstream_future, downstream_future = (
                executor.submit(forward_bytes, client, server),
                executor.submit(forward_bytes, server, client),
            )
            return upstream_future.result(), downstream_future.result()

    with accept_one_connection(relay_connection) as port_and_future:
        yield port_and_future


def parse_record_lengths(stream):
    record_lengths = []
    while stream:
        record_lengths.append(int.from_bytes(stream[3:5]))
        stream = stream[5 + record_lengths[-1] :]
    return record_lengths
