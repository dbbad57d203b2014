"""What `init` and each format's inference share: a sample of the source, and the spec in the making."""
