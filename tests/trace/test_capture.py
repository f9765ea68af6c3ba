"""trace.pcap and keys.log, as Wireshark's tshark reads them."""

import subprocess
from collections import Counter


def run_tshark(trace_result, display_filter, field_name, *tshark_preferences):
    pcap_path = trace_result.path / "trace.pcap"
    command = ["tshark", "-r", pcap_path, "-Y", display_filter, "-Tfields", "-e", field_name]
    preference_flags = [f"-o{setting}" for setting in tshark_preferences]
    process = subprocess.run(
        [*command, *preference_flags], capture_output=True, text=True, check=True
    )
    return process.stdout.replace(",", " ").split()


def test_tshark_validates_every_checksum_and_decrypts_every_connection(trace_variants):
    trace_result = trace_variants("classical", "pq", size=20_001, drop="server:6")
    captured_packets = trace_result.packets.query("sender == 'client' or arrived_ms.notna()")
    checksum_settings = "tcp.check_checksum:TRUE", "ip.check_checksum:TRUE"
    valid_filter = "tcp.checksum.status == 1 && ip.checksum.status == 1"
    frame_lengths = run_tshark(trace_result, valid_filter, "frame.len", *checksum_settings)
    assert sorted(map(int, frame_lengths)) == sorted(captured_packets["wire_bytes"])

    decryption_settings = (
        f"tls.keylog_file:{trace_result.path / 'keys.log'}",
        "tcp.reassemble_out_of_order:TRUE",
    )
    # ClientHello, ServerHello, EncryptedExtensions, Certificate, CertificateVerify, Finished.
    message_type_counts = Counter(
        run_tshark(trace_result, "tls.handshake", "tls.handshake.type", *decryption_settings)
    )
    assert message_type_counts == {"1": 2, "2": 2, "8": 2, "11": 2, "15": 2, "20": 4}
    assert (
        run_tshark(trace_result, "http.response", "http.content_length", *decryption_settings)
        == ["20001"] * 2
    )
    assert not run_tshark(trace_result, "http", "frame.number")


def test_batch_is_captured_as_separate_frames(trace_variants):
    trace_result = trace_variants("pq", loss_unit="batch", size="50KiB")
    assert trace_result.packets["wire_bytes"].max() > 1514
    frame_lengths = run_tshark(
        trace_result, "tcp.checksum.status == 1", "frame.len", "tcp.check_checksum:TRUE"
    )
    assert frame_lengths == run_tshark(trace_result, "frame", "frame.len")
    assert max(map(int, frame_lengths)) == 1514
