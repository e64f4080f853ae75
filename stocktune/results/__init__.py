"""The run store and what can be asked of it."""
