"""SQL expressions over the features of one record, which DuckDB evaluates with no access to files or the network."""
