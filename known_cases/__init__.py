"""Generated edits and merges whose right results are known, and the judges of those results.

The tests run a few hundred of each kind, and the benchmarks many thousands.
"""
