"""Delta and Iceberg tables. Their libraries say which files are live, and what the rows of each mean."""
