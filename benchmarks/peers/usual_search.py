"""The usual script: a new process for each trial, and ASHA on the whole validation period after each epoch.

python -m benchmarks.peers.usual_search WORKLOAD.json RESULTS.json
"""

from benchmarks.peers.tune_search import Habits, main
from benchmarks.peers.tune_workers import Rungs, Study


def by_epoch(study: Study) -> Rungs:
    epoch, top = study["epoch"], study["checks"][-1]
    return Rungs([*range(epoch, top, epoch), top], min(epoch, top), "validation")


if __name__ == "__main__":
    main(Habits(reuse_actors=False, share_data=False, rungs=by_epoch))
