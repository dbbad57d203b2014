"""What people do to a dataset: run or rebuild it, accept a build, verify it, backtest it, and look for skew."""
