"""What a tracker remembers: its records, the table that holds them, and the life cycle of a track."""
