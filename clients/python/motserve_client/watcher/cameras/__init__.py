"""A thread for each camera or recording, which has its frames tracked and counts them."""
