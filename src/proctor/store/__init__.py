"""What is kept on disk: run folders, baselines and recorded model calls."""
