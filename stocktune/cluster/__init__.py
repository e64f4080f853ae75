"""Starting or joining Ray, sizing slots, checking nodes and submitting jobs."""
