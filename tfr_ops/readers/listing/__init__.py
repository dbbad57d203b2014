"""Which of a source's files are data, and what their names and folders say about them."""
