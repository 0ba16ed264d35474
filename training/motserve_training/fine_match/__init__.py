"""Fine-Match (MOTS, section 3.2): its network, its episodes, and its training and export.

The paper trains on TRACK-REID, which we don't have, by a squared error against 0 and 1. Ours weighs matches and
mismatches equally, so that 0.5 means no evidence, and adds a contrastive loss, so that the trunk learns from every pair
of a batch. To fit one core, it runs a sixth of the paper's episodes or fewer, at 15 to 30 times its rate.
"""
