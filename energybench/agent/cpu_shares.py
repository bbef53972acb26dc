"""Split an operation's CPU time between the labels on its tape."""

import time

from .replay import Replay


def cpu_shares_s(replay: Replay, count: int) -> dict[str, float]:
    """Do twice `count` operations, and return each label's CPU time for one.

    Reading the clock at each label costs as much as a small packet. So that pass gives only the
    proportions, and a plain pass gives their sum.
    """
    shares_s = replay.cpu_by_label_s(count)
    start_s = time.thread_time()
    replay.run(count)
    scale = (time.thread_time() - start_s) / count / (sum(shares_s.values()) or 1)
    return {label: share_s * scale for label, share_s in shares_s.items()}
