"""What one stream remembers, how a frame changes it (`session.Session.step`), and its checkpoint."""
