"""Delta tables, by deltalake. It is given only local copies, so that every request goes through our store."""
