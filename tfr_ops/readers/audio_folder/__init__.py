"""Sound clips in folders."""
