"""What the speed table rests on. Nothing here is timed."""

import sys
from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    return import_module


def test_each_door_meets_the_fastest_peer_of_its_precision(benchmarks, tmp_path):
    results, table = benchmarks("measuring.results"), benchmarks("measuring.table")

    def side(name, seconds, is_int8=False):
        return results.Side(name, seconds, 100, amount=40, is_int8=is_int8)

    ours = [side("command", 2), side("python", 8), side("fast", 1, True)]
    peers = [side("slow", 10), side("quantized", 0.5, True), side("quick", 4)]
    contest = results.Contest("Job", "short", "inputs", ours, peers, operations=1e9)
    results.Report("job", "Chip, AVX2, 2 threads", "today", 1, {"fp32": 80e9}, [contest]).save(tmp_path / "job.json")

    page = table.page([results.Report.read(tmp_path / "job.json")])
    rows = [line.split(" | ") for line in page.split("\n") if line.startswith("| Job")]
    assert [(row[2], row[4], row[6], row[7]) for row in rows] == [
        ("command", "quick", "**2.00**", "25%"),
        ("python", "quick", "**0.50**", "6%"),
        ("command", "slow", "5.00", "25%"),
        ("fast", "quantized", "**0.50**", ""),
    ]


@pytest.mark.parametrize("best", [1, 4, 32, 128, 500])
def test_a_peer_finds_its_best_batch_size(benchmarks, best):
    assert benchmarks("sides.stopwatch").climb(lambda size: max(size / best, best / size), 32, most=500) == best


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks are for Linux")
def test_a_commands_peak_memory_is_its_own(benchmarks):
    run = benchmarks("common").run  # importing it has loaded torch, so this process is the larger
    assert 60 < run(["python", "-c", "b'x' * (60 << 20)"]).peak_megabytes < 120
