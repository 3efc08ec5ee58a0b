import subprocess
import sys

import pytest
import torch
from harness import ENV

from mass import hardware


@pytest.mark.parametrize(("native", "expected"), [(False, torch.float32), (True, torch.bfloat16)])
def test_avx512_alone_is_not_enough_for_bf16(monkeypatch, native, expected):
    monkeypatch.setattr(hardware, "_onednn_has_avx512", lambda: True)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert hardware.fastest_training_dtype(torch.device("cpu")) == expected


def test_an_avx2_processor_gets_fp32_on_the_default_library():
    code = (
        "import torch; from mass.hardware import *;"
        "print(fastest_training_dtype(torch.device('cpu')), onednn_is_faster(torch.float32))"
    )
    limited = {**ENV, "ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=limited, text=True) == "torch.float32 False\n"
