"""In a fresh process, because fairseq changes how the tests' own process starts workers."""

import subprocess
import sys


def test_workers_inherit_a_function_that_cannot_be_pickled():
    code = "from mass.workers import Workers\nwith Workers(lambda x: 2 * x, 2) as pool: print(*pool.map(range(5)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "0 2 4 6 8\n"
