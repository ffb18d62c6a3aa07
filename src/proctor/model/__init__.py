"""Records: cases, traces, results, reports and comparisons."""
