"""Fine-Match (MOTS, section 3.2): its network, its episodes, and its training and export."""
