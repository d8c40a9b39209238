"""Time `lowpet prepare` on one two-bed mouse of 160 M prompts: list mode to six corrected images.

Give a folder to keep the simulated scan between runs. Simulating it takes about a minute.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from decimation import measured

LOWPET = [sys.executable, "-m", "lowpet"]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        raw = Path(sys.argv[1] if len(sys.argv) > 1 else f"{scratch}/raw")
        if not raw.exists():
            subprocess.run([*LOWPET, "simulate", raw, "--counts", "160e6"], check=True)
        print(f"{'':24}{'seconds':>8}{'peak MB':>9}")
        for name in ("prepare", "prepare again (resume)"):
            prepare = [*LOWPET, "prepare", raw, f"{scratch}/cohort"]
            seconds, _, megabytes = measured(prepare, Path(scratch, "unused"))
            print(f"{name:24}{seconds:8.1f}{megabytes:9.0f}")


if __name__ == "__main__":
    main()
