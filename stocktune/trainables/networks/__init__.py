"""The network families: Keras's layers and weight layout, computed once per row rather than per window."""

import os

# TensorFlow and Keras read these on import.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its banner ignores the log level
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")  # reuses buffers, which saves page faults
os.environ["KERAS_BACKEND"] = "tensorflow"
