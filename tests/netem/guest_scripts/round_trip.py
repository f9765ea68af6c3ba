"""Prints the round-trip times, in ms, of 1,250-byte frames between the hosts of link.sh."""

import subprocess
import sys

SERVER_PROGRAM = """
import socket
with socket.socket(type=socket.SOCK_DGRAM) as server:
    server.bind(("10.0.0.1", 7))
    print(flush=True)
    while True:
        server.sendto(*server.recvfrom(2000))
"""
CLIENT_PROGRAM = """
import socket, time
with socket.socket(type=socket.SOCK_DGRAM) as client:
    for _ in range(5):
        start_time = time.monotonic()
        client.sendto(bytes(1250 - 42), ("10.0.0.1", 7))
        client.recv(2000)
        print((time.monotonic() - start_time) * 1000)
"""


def build_argv(host, program):
    return ["ip", "netns", "exec", host, sys.executable, "-Sc", program]


# link.sh kills the server when this script exits.
subprocess.Popen(build_argv("server", SERVER_PROGRAM), stdout=subprocess.PIPE).stdout.readline()
subprocess.run(build_argv("client", CLIENT_PROGRAM), check=True)
