"""The load generator behind `motserve bench`: open-loop cameras, and the search for how many a server holds."""
