"""Stands in for a command on PATH: hands its arguments and streams to `harness.quick_env`, and exits as that says."""

import json
import os
import socket
import sys

with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
    server.connect(sys.argv[1])
    request = [sys.argv[2], sys.argv[3:], os.path.realpath("."), dict(os.environ)]
    socket.send_fds(server, [json.dumps(request).encode()], [0, 1, 2])
    sys.exit(int(server.recv(16)))
