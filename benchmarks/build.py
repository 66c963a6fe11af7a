"""Default `build` and `demo` against their own black-box fits. Run: python -m benchmarks.build [REPEATS].

The demo makes its SERT cards side by side, so its black-box seconds are summed over processes.
"""

import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from benchmarks.timing import real_data, report

BUILD = "import autoscore; seconds = autoscore.build(sys.argv[2], outcome='admitted', out=out).rival_seconds"
DEMO = "from autoscore.study.demo import demo; seconds = sum(each.rival_seconds for each in demo(out))"
_AROUND = """
import resource, sys
out = sys.argv[1]
{job}
print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)
"""


def against_black_boxes(job: str, *arguments: object) -> tuple[float, float, float]:
    """Run a job in a new Python; return its seconds in all, those spent on black boxes, and its peak GB."""
    with TemporaryDirectory() as out:
        command = [sys.executable, "-c", _AROUND.format(job=job), out, *map(str, arguments)]
        start = time.perf_counter()
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        seconds = time.perf_counter() - start
    black_boxes, memory = map(float, printed.split())
    return seconds, black_boxes, memory


def main(repeats: int = 3) -> None:
    jobs = {"build on nhamcs_2010": (BUILD, real_data() / "nhamcs_2010.csv.gz"), "demo": (DEMO,)}
    for name, job in jobs.items():
        seconds, black_boxes, _ = zip(*(against_black_boxes(*job) for _ in range(repeats)), strict=True)
        report(name, min(seconds), min(black_boxes), within=5)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
