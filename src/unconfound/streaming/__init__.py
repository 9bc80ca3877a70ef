"""Passes over data that is read a part at a time, in this process or on Dask's workers."""
