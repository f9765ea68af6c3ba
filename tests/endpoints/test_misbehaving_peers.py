"""TLS 1.2, stalled, slow and disconnecting peers, over real sockets."""

import re
import select
import socket
import ssl
import time
from contextlib import suppress

import pytest

from .programs import TIMEOUT_S, run_fetch, start_server
from .sockets import (
    accept_one_connection,
    capture_hybrid_hello,
    connect_tcp,
    connect_tls,
    create_client_context,
    create_server_context,
    read_bytes_until_eof,
    read_record,
    read_response_body,
    send_get_request,
)

DISCONNECT_ERROR_PATTERN = "closed the connection during the handshake|reset by peer|Broken pipe"
UNTERMINATED_CHUNKED_RESPONSE = (
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n"
)
LONG_HEADER = b"X-Filler: " + b"a" * 10_000


def send_throttled_bytes(connection, payload):
    """Sends one byte every 50 ms. Returns whether the peer closed before the last byte."""
    for byte in payload:
        try:
            connection.sendall(bytes([byte]))
        except OSError:
            return True
        time.sleep(0.05)
    return False


def test_tls_1_2_client_receives_protocol_version_alert(pem_files):
    tls_context = create_client_context(pem_files)
    tls_context.maximum_version = ssl.TLSVersion.TLSv1_2
    with start_server(pem_files) as server:
        with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
            connect_tls(server.port, tls_context)
        assert "only TLS 1.2 or older" in server.read_report()["error"]


def test_error_identifies_tls_1_2_server(pem_files):
    tls_context = create_server_context(pem_files)
    tls_context.maximum_version = ssl.TLSVersion.TLSv1_2
    with accept_one_connection(lambda peer: tls_context.wrap_socket(peer, server_side=True)) as (
        port,
        _,
    ):
        assert "does not support TLS 1.3" in run_fetch(port, "/", pem_files.ca)["message"]


def test_client_receives_alert_while_sending(pem_files):
    with start_server(pem_files) as server, connect_tcp(server.port) as peer:
        peer.sendall(b"POST / HTTP/1.1\r\n\r\n" + bytes(1 << 20))
        assert read_bytes_until_eof(peer) == bytes([21, 3, 3, 0, 2, 2, 10])


def test_stalled_handshakes_time_out(pem_files):
    client_hello = capture_hybrid_hello(pem_files)
    with start_server(pem_files, handshake_timeout=1) as server:
        start_time = time.monotonic()
        with (
            connect_tcp(server.port) as idle_peer,
            connect_tcp(server.port) as partial_hello_peer,
            connect_tcp(server.port) as full_hello_peer,
        ):
            partial_hello_peer.sendall(client_hello[:700])
            full_hello_peer.sendall(client_hello)
            assert [
                len(read_bytes_until_eof(peer)) > 16_000
                for peer in (idle_peer, partial_hello_peer, full_hello_peer)
            ] == [False, False, True]
        assert time.monotonic() - start_time >= 1
        for _ in range(3):
            assert server.read_report()["error"] == "the handshake did not finish within 1s"


def test_partial_input_does_not_extend_handshake_timeout(pem_files):
    with start_server(pem_files, handshake_timeout=0.5) as server, connect_tcp(server.port) as peer:
        assert send_throttled_bytes(peer, capture_hybrid_hello(pem_files))
        assert "within 500ms" in server.read_report()["error"]


def test_partial_request_head_does_not_extend_idle_timeout(pem_files):
    with start_server(pem_files, idle_timeout=0.5) as server:
        with connect_tls(server.port, create_client_context(pem_files)) as peer:
            assert send_throttled_bytes(peer, b"GET / HTTP/1.1\r\n" + LONG_HEADER)
        assert server.read_report()["error"] == "the peer made no progress for 500ms"


def test_body_progress_restarts_idle_timeout(pem_files):
    with (
        start_server(pem_files, idle_timeout=2) as server,
        connect_tls(server.port, create_client_context(pem_files)) as peer,
    ):
        peer.sendall(b"POST /bytes/3 HTTP/1.1\r\nContent-Length: 60\r\n\r\n")
        assert not send_throttled_bytes(peer, bytes(60))
        assert read_response_body(peer) == bytes(3)


def test_idle_connection_receives_close_notify_without_error(pem_files):
    with start_server(pem_files, idle_timeout=1) as server:
        with connect_tls(server.port, create_client_context(pem_files)) as peer:
            assert send_get_request(peer, "/bytes/5") == bytes(5)
            assert peer.recv() == b""
        assert server.read_report()["error"] is None


def test_client_that_stops_reading_times_out(pem_files):
    with (
        start_server(pem_files, idle_timeout=1) as server,
        connect_tls(server.port, create_client_context(pem_files)) as peer,
    ):
        peer.sendall(b"GET /bytes/18446744073709551615 HTTP/1.1\r\n\r\n")
        assert "no progress" in server.read_report()["error"]


def test_half_closed_client_receives_response(pem_files):
    with (
        start_server(pem_files) as server,
        connect_tls(server.port, create_client_context(pem_files)) as peer,
    ):
        peer.sendall(b"GET /bytes/5000000 HTTP/1.1\r\n\r\n")
        socket.socket.shutdown(peer, socket.SHUT_WR)
        assert len(read_response_body(peer)) == 5_000_000


def test_server_continues_after_disconnect_at_any_stage(pem_files):
    client_hello = capture_hybrid_hello(pem_files)
    with start_server(pem_files) as server:
        for prefix_length in 0, 3, 700, len(client_hello):
            with connect_tcp(server.port) as peer:
                peer.sendall(client_hello[:prefix_length])
            assert re.search(DISCONNECT_ERROR_PATTERN, server.read_report()["error"])
        with connect_tls(server.port, create_client_context(pem_files)) as peer:
            peer.sendall(b"GET /bytes/1000000000000 HTTP/1.1\r\n\r\n")
            select.select([peer], [], [], TIMEOUT_S)
        assert re.search(DISCONNECT_ERROR_PATTERN, server.read_report()["error"])
        assert run_fetch(server.port, "/bytes/9", pem_files.ca)["body_bytes"] == 9


def discard_input(peer):
    read_bytes_until_eof(peer)


def send_throttled_hello(peer):
    assert send_throttled_bytes(peer, bytes([22, 3, 3, 4, 0, 2, 0, 3, 252]) + bytes(1020))


def send_plain_http(peer):
    read_record(peer)
    peer.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")


@pytest.mark.parametrize(
    ("connection_handler", "timeout_s", "expected_error"),
    [
        (discard_input, 0.3, "the handshake did not finish within 300ms"),
        (send_throttled_hello, 0.3, "the handshake did not finish within 300ms"),
        (read_record, TIMEOUT_S, "closed the connection during the handshake"),
        (send_plain_http, TIMEOUT_S, "not a TLS record"),
    ],
)
def test_client_reports_failed_handshake(pem_files, connection_handler, timeout_s, expected_error):
    with accept_one_connection(connection_handler) as (port, handler_future):
        assert (
            expected_error
            in run_fetch(port, "/", pem_files.ca, handshake_timeout=timeout_s)["message"]
        )
    handler_future.result()


@pytest.mark.parametrize(
    ("response_bytes", "final_action", "expected_error"),
    [
        (b"", discard_input, "no progress for 1s"),
        (
            b"HTTP/1.1 200 OK\r\n",
            lambda peer: send_throttled_bytes(peer, LONG_HEADER),
            "no progress for 1s",
        ),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut",
            discard_input,
            "no progress for 1s",
        ),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut",
            ssl.SSLSocket.unwrap,
            "before the end",
        ),
        (b"HTTP/1.0 200 OK\r\n\r\nno close_notify", ssl.SSLSocket.close, "before the end"),
        (UNTERMINATED_CHUNKED_RESPONSE, ssl.SSLSocket.unwrap, "before the end"),
        (b"SSH-2.0\r\n", discard_input, "invalid HTTP response"),
    ],
    ids=[
        "none",
        "slow head",
        "stalled body",
        "short body",
        "truncation",
        "no final CRLF",
        "not HTTP",
    ],
)
def test_client_rejects_incomplete_or_invalid_response(
    pem_files, response_bytes, final_action, expected_error
):
    def handle_connection(connection):
        with create_server_context(pem_files).wrap_socket(connection, server_side=True) as peer:
            peer.recv()
            peer.sendall(response_bytes)
            with suppress(OSError):
                final_action(peer)

    timeout_s = 1 if "progress" in expected_error else TIMEOUT_S
    with accept_one_connection(handle_connection) as (port, handler_future):
        assert (
            expected_error in run_fetch(port, "/", pem_files.ca, idle_timeout=timeout_s)["message"]
        )
    handler_future.result()


def test_ttlb_of_chunked_response_includes_trailers(pem_files):
    def send_response(connection):
        with create_server_context(pem_files).wrap_socket(connection, server_side=True) as peer:
            peer.recv()
            peer.sendall(UNTERMINATED_CHUNKED_RESPONSE)
            time.sleep(0.3)
            peer.sendall(b"Server-Timing: total\r\n\r\n")
            read_bytes_until_eof(peer)

    with accept_one_connection(send_response) as (port, handler_future):
        fetch_event = run_fetch(port, "/", pem_files.ca)
    handler_future.result()
    assert fetch_event["body_bytes"] == 5
    assert fetch_event["ttlb_ms"] >= 300
