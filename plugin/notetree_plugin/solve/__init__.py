"""Finish a merge: for git's driver, in git, in Muse, and of a sync tool's conflict copies."""
