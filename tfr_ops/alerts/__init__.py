"""Telling people of findings: one message at a time, or those of a backfill as a digest."""
