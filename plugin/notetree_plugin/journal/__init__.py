"""Write a vault's files, all or none, and record each change in a journal so it can be undone.

Start reading at `writer.py`.
"""
