"""Settings, user errors, seeds and the files that hold them."""
