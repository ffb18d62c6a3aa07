"""Where cases run: in this process, in supervised child processes, or on Dask."""
