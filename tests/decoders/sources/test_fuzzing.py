import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and caps the address space")
def test_damaged_sources_are_read_or_refused_in_one_line(request):
    command = [sys.executable, "-m", "tests.decoders.sources.fuzzing", "20"]
    result = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.startswith("18 samples")
    assert "'read'" in result.stdout
    assert "'refused'" in result.stdout
