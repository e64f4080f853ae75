"""One learner per family, the loop that steps them, and the Ray Trainable around that loop."""
