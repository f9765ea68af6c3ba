"""send_datagrams.py COUNT,FRAME_BYTES,INTERVAL_MS...: runs at the client's end of `pqlab shell`.

Sends each train of numbered datagrams to the server, and prints one JSON line for it.
"""

import json
import os
import socket
import sys
import time

HEADER_BYTES = 14 + 20 + 8
IDLE_TIMEOUT_S = 1

sender = socket.socket(type=socket.SOCK_DGRAM)
os.setns(os.open(os.environ["PQLAB_SERVER_NETNS"], os.O_RDONLY))
receiver = socket.socket(type=socket.SOCK_DGRAM)
receiver.bind((os.environ["PQLAB_SERVER"], 0))
receiver.settimeout(IDLE_TIMEOUT_S)
sender.connect(receiver.getsockname())

for train in sys.argv[1:]:
    datagram_count, frame_bytes, interval_ms = map(int, train.split(","))
    start_time = time.monotonic()
    for index in range(datagram_count):
        sender.send(index.to_bytes(frame_bytes - HEADER_BYTES))
        if interval_ms:
            time.sleep(interval_ms / 1000)
    result = {"send_duration_ms": (time.monotonic() - start_time) * 1000}
    result |= {"indices": [], "arrivals_ms": []}
    try:
        while payload := receiver.recv(frame_bytes):
            result["indices"].append(int.from_bytes(payload))
            result["arrivals_ms"].append((time.monotonic() - start_time) * 1000)
    except TimeoutError:
        print(json.dumps(result))
