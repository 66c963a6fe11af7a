"""`autoscore sert` against its own black-box fits. Run: python -m benchmarks.sert [VISITS]."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.build import against_black_boxes
from benchmarks.timing import python, report

SERT = """
import autoscore
results = autoscore.sert(sys.argv[2], layout="simulated", out=out, progress=lambda step: print(step, file=sys.stderr))
print(results, file=sys.stderr)
assert len(results.built) == len(results.cards), "Some cards were skipped: simulate more visits."
seconds = results.rival_seconds
"""


def main(visits: int = 1_800_000) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "hospital")
        python("-m", "autoscore", "simulate", "--visits", visits, "--out", folder)
        seconds, black_boxes, memory = against_black_boxes(SERT, folder)
    report(f"sert on {visits:,} simulated visits", seconds, black_boxes, within=2)
    print(f"  peak memory {memory:.1f} GB (target 12){'' if memory < 12 else ' MISSED'}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
