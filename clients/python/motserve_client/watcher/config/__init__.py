"""The site's file: its keys and their checks, and reading and editing it."""
