"""Child processes. `supervisor` and `handle` run in the parent, and `child` in each child."""
