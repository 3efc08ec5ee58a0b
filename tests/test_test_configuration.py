"""The suite's own guards, checked by running pytest with the project's configuration on small test files."""

import subprocess
import sys

import pytest
from harness import ROOT


def run_pytest(directory, source, *options):
    (directory / "test_sample.py").write_text(f"import pytest\n{source}\n")
    command = [sys.executable, "-m", "pytest", "-c", ROOT / "pyproject.toml", "-p", "no:cacheprovider", *options]
    return subprocess.run([*command, directory], capture_output=True, text=True)


@pytest.mark.parametrize(
    "source",
    [
        "def test_sample(): pytest.skip('the tokenizer was rejected')",
        "@pytest.mark.skip(reason='later')\ndef test_sample(): pass",
        "pytest.importorskip('no_such_package')",
    ],
)
def test_an_unexpected_skip_fails(tmp_path, source):
    result = run_pytest(tmp_path, source)
    assert result.returncode != 0
    assert "Unexpected skip" in result.stdout


def test_an_expected_skip_passes(tmp_path):
    result = run_pytest(tmp_path, "def test_sample(): pytest.skip('MASS_SHARED is not set')")
    assert (result.returncode, "1 skipped" in result.stdout) == (0, True)


def test_a_hung_test_fails_at_the_timeout(tmp_path, pytestconfig):
    assert float(pytestconfig.getini("timeout")) > 0
    result = run_pytest(tmp_path, "import signal\ndef test_sample(): signal.pause()", "-o", "timeout=0.2")
    assert (result.returncode, "Timeout" in result.stdout) == (1, True)
