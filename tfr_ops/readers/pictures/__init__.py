"""What the readers of images and their label files share."""
