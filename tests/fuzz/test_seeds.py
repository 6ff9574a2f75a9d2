"""A seed that the library refuses would leave a fuzzer stuck at the door. CTest replays the findings."""

import subprocess

from tests.conftest import built
from tests.fuzz.campaign import TARGETS, words_for
from tests.fuzz.seeds import write_seeds


def test_the_library_takes_every_seed_to_the_end(lodger_bin, lodger_build, tmp_path):
    write_seeds(lodger_bin, tmp_path)
    program = built(lodger_build / "bin" / "test_fuzz")
    done = subprocess.run([program, tmp_path], capture_output=True, text=True, errors="replace", timeout=300)
    lines = done.stdout.splitlines()
    assert done.returncode == 0, (lines[-1:], done.stderr)
    assert [line for line in lines if not line.endswith(": used")] == []
    assert {line.split("/")[0] for line in lines} == set(TARGETS)


def test_each_target_has_a_dictionary():
    assert [target for target in TARGETS if len(words_for(target)) < 20] == []
