"""What the Interfile headers of images and of list mode share."""
