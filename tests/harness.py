"""Runs the product's commands for the tests."""

import atexit
import importlib
import json
import multiprocessing
import os
import re
import shlex
import shutil
import socket
import sys
import tempfile
import threading
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection, wait
from pathlib import Path

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "data"
BIN = Path(sys.executable).parent
os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # the processes of one test meet on this machine
ENV = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}

PLUGIN = ["--user-dir", "mass", "--task", "xmasked_seq2seq"]
TOY = [
    *("--encoder-layers=1", "--decoder-layers=1", "--encoder-embed-dim=32", "--encoder-ffn-embed-dim=64"),
    *("--encoder-attention-heads=2", "--decoder-attention-heads=2"),
]
TRAINING = [
    *("--arch=xtransformer", "--optimizer=adam", "--lr=2e-3", "--max-tokens=600", "--no-epoch-checkpoints"),
    *("--criterion=label_smoothed_cross_entropy", "--log-format=json", "--log-interval=1", *TOY),
]

# Each command gets a fresh process that has already imported fairseq, and nothing of ours.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    ["fairseq_cli.train", "fairseq_cli.generate", "matplotlib.figure", "matplotlib.backends.backend_agg", "tokenizers"]
)
_starting = threading.Lock()  # starting a process also collects the others' exit codes


@dataclass
class Result:
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.out[-2000:] + self.err[-4000:]
        return self

    def error(self):
        """The message of a command that failed as it should: briefly, and before it trained."""
        assert self.code != 0
        assert "Traceback" not in self.err, self.err[-4000:]
        assert "train_inner" not in self.out
        return self.err.strip().split("\n")[-1]

    def logs(self, tag):
        return [json.loads(match) for match in re.findall(rf"\| {tag} \| (\{{.*\}})", self.out + self.err)]

    def field(self, letter):
        """fairseq's `H-3<tab>...` lines in the order of their ids, split at tabs."""
        lines = re.findall(rf"^{letter}-(\d+)\t(.*)$", self.out, flags=re.MULTILINE)
        return [text.split("\t") for _, text in sorted(lines, key=lambda line: int(line[0]))]


def command(name, *arguments, stdin="", before=None):
    """`name` is "mass", or a fairseq command without its prefix. `before` runs first in its process."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, stream) for stream in ("in", "out", "err")]
        streams[0].write_bytes(stdin if isinstance(stdin, bytes) else stdin.encode())
        process = _context.Process(target=_run, args=(name, list(map(str, arguments)), streams, before))
        process.start()
        try:
            process.join()
        finally:
            process.kill()  # after the test's timeout, the command must not outlive it
        return Result(process.exitcode, *(stream.read_bytes().decode() for stream in streams[1:]))


def train(data, save_dir, *flags, before=None):
    return command("train", data, *PLUGIN, *TRAINING, "--save-dir", save_dir, *flags, before=before)


def weights(checkpoint):
    import fairseq  # noqa: F401  # names the types that a checkpoint holds
    import torch

    return torch.load(checkpoint)["model"]


@cache
def quick_env():
    """For shell scripts. Their `mass` and fairseq commands start as in `command`, which saves seconds for each."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    for name in ("mass", "preprocess", "train", "generate", "interactive"):
        path = folder / (name if name == "mass" else f"fairseq-{name}")
        relay = shlex.join([sys.executable, "-S", str(ROOT / "tests/relay.py"), str(folder / "socket"), name])
        path.write_text(f'#!/bin/sh\nexec {relay} "$@"\n')
        path.chmod(0o755)
    server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    server.bind(str(folder / "socket"))
    server.listen()

    def serve():
        while True:  # the commands of a pipeline run side by side
            threading.Thread(target=_answer, args=(server.accept()[0],), daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    return ENV | {"PATH": f"{folder}{os.pathsep}{ENV['PATH']}"}


def _answer(client):
    with client:
        request, descriptors, *_ = socket.recv_fds(client, 1 << 18, 3)
        streams = [Connection(descriptor) for descriptor in descriptors]  # which multiprocessing can pass on
        process = _context.Process(target=_run_relayed, args=(*json.loads(request), streams))
        with _starting:
            process.start()
        for stream in streams:
            stream.close()
        wait([process.sentinel])
        with _starting:
            client.send(str(process.exitcode).encode())


def _run_relayed(name, arguments, folder, environment, streams):
    os.chdir(folder)
    os.environ.update(environment)
    _run_on(name, arguments, [stream.fileno() for stream in streams])


def _run(name, arguments, streams, before):
    if before:
        before()
    _run_on(name, arguments, [os.open(path, os.O_RDWR | os.O_CREAT) for path in streams])


def _run_on(name, arguments, descriptors):
    for standard, descriptor in enumerate(descriptors):
        os.dup2(descriptor, standard)
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    sys.stdout, sys.stderr = (open(fd, "w", 1, encoding="utf-8", closefd=False) for fd in (1, 2))  # noqa: SIM115
    sys.argv = [name, *arguments]
    multiprocessing.set_start_method(None, force=True)  # the default, not the server that started this process
    try:
        if name == "mass":
            sys.exit(importlib.import_module("mass.cli").main())
        importlib.import_module(f"fairseq_cli.{name}").cli_main()
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(1)
