"""Starting a side: as a command, as a command that answers through pipes, or as a function in a new process."""

import json
import os
import pickle
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from common import BIN, Run, run
from sides.stopwatch import Timed, best_pass

# Copied now, because building a task of the plugin puts its own tuning into this process's environment.
AS_STARTED = dict(os.environ)
# What `mass.hardware.tune_memory` asks of glibc.
TUNED = AS_STARTED | {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
STOCK_SIDES = {"stock fairseq": AS_STARTED, "stock fairseq, tuned allocator": TUNED}

Environment = Mapping[str, str]


def command(words: Sequence[object], env: Environment = AS_STARTED) -> Run:
    """Its lines include standard error."""
    return run(words, env=env, stderr=subprocess.STDOUT)


def apart[Result](call: partial[Result], env: Environment = AS_STARTED) -> Result:
    """In a new process, which imports only the function's module."""
    with tempfile.NamedTemporaryFile() as file:
        exchange = Path(file.name)
        exchange.write_bytes(pickle.dumps(call))
        command(["python", Path(__file__).parent.parent / "call.py", exchange], env)
        return pickle.loads(exchange.read_bytes())


def through_pipes(words: Sequence[object], field: str, lines: Sequence[str], passes: int) -> Timed:
    """From writing the lines to a running `mass` command until it has answered the last with this JSON field."""
    launch, pipe = [str(BIN / "mass"), *map(str, words), "--json"], subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as errors,
        subprocess.Popen(launch, stdin=pipe, stdout=pipe, stderr=errors, env=AS_STARTED, encoding="utf-8") as process,
    ):
        source, output = process.stdin, process.stdout
        assert source is not None
        assert output is not None

        def answer(inputs: Sequence[str]) -> list[str]:
            text = "".join(f"{line}\n" for line in inputs)
            # In a thread, or both ends could wait on a full pipe.
            threading.Thread(target=print, args=[text], kwargs={"end": "", "file": source, "flush": True}).start()
            found = [json.loads(line)[field] for line in islice(output, len(inputs))]
            if len(found) < len(inputs):
                errors.seek(0)
                raise RuntimeError(f"mass {words[0]} failed:\n{errors.read()}")
            return found

        timed = best_pass(answer, lines, passes, process.pid)
        source.close()  # before its output, which would break the command's pipe
        process.wait()
    return timed
