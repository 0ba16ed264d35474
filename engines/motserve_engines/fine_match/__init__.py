"""Fine-Match (MOTS, section 3.2) as the service sees it: crops to appearance maps, pairs of maps to similarities."""
