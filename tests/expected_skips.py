"""A pytest plugin that fails every skip whose reason is not a known limit of the machine."""

import pytest

EXPECTED_REASONS = {
    "HF_HUB_OFFLINE is set",
    "MASS_SHARED is not set",
    "it would install a second environment",
    "no int8 products on this processor",
    "onnxruntime has no build for it",
    "the benchmarks are for Linux",
}


def fail_unexpected_skip(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        path, line_number, message = report.longrepr
        if message.removeprefix("Skipped: ") not in EXPECTED_REASONS:
            report.outcome, report.longrepr = "failed", f"Unexpected skip at {path}:{line_number}. {message}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_unexpected_skip((yield))
