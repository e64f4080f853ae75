"""Optuna and ASHA on Ray Tune."""
