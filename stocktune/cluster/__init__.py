"""Starting or joining Ray, slots and job submission."""
