"""The careful script: the usual one with reused actors, shared data, and stocktune's rungs.

python -m benchmarks.peers.careful_search WORKLOAD.json RESULTS.json
"""

from benchmarks.peers.tune_search import Habits, main
from benchmarks.peers.tune_workers import Rungs, Study


def short_rungs(study: Study) -> Rungs:
    # Rounded down, so that each of ASHA's milestones, first times a power of 3, falls on its check.
    first = max(1, study["checks"][-1] // 3 ** study["rungs"])
    return Rungs(study["checks"], first, "rung_days" if study["task"] == "rank" else "rung_stocks", study["glances"])


if __name__ == "__main__":
    main(Habits(reuse_actors=True, share_data=True, rungs=short_rungs))
