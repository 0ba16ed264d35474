"""Which detection belongs to which track: candidate pairs, their match scores, and the two associations."""
