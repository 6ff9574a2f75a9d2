"""Gathers what bench/gpu_check.py needs on a machine with no compiler: python -m tools.gpu_kit BUILD FOLDER"""

import shutil
import subprocess
import sys
from pathlib import Path

from bench.workspace import ROOT, whole_or_absent

MODULES = ["__init__", "devices", "gpu_check", "plain_gguf", "report", "results", "shapes", "workspace"]
MAIN = "import sys\n\nfrom bench.gpu_check import main\n\nsys.exit(main())\n"


def gather(build: Path, folder: Path) -> None:
    with whole_or_absent(folder) as kit:
        # Installing makes the command look for its library beside it.
        install = ["cmake", "--install", str(build), "--prefix", str(kit), "--strip"]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["strip", "-o", kit / "bin" / "test_gpu", build / "bin" / "test_gpu"], check=True)
        (kit / "bench").mkdir()
        for module in MODULES:
            shutil.copy(ROOT / "bench" / f"{module}.py", kit / "bench")
        (kit / "__main__.py").write_text(MAIN)
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    gather(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
    print(f"Copy {sys.argv[2]} to the machine with the GPU, and run it there: python3 {Path(sys.argv[2]).name}")
