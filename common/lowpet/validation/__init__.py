"""What a method does to lesions that are added to a user's own scans, with no reference."""
