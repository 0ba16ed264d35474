"""What PSMOT learns from a batch. The log shows these losses:

- `anchors`: the distance to each edge, and a score that equals the box's IoU.
- `class`: in each bin, the object's class where it shows, and background where it is hidden. Pasted cutouts give each
  bin an exact visibility. The paper's loss is on the mean of the bins, which don't learn visibility from that.
- `box`: in each bin alone, the deltas from the proposal to the box. The paper trains the mean of all bins, but the mask
  may keep any few, and bins that are right only on average then spoil the box.
- `identity` and `contrast`: the identity, by a cosine softmax on the mean of the visible bins. In a joint run an
  identity comes up too rarely to learn its weights, as the paper does, so they are running means of its embeddings.
  When the embedding learns alone they are learned, and the contrastive loss is added.
- `teacher`, `bins` and `angle`: to give a teacher's maps or its embedding.

Beside its learned uncertainty each task has a fixed priority, without which the embedding learns too slowly.

We take three things in the paper as misprints. Its σ₂ is 0.2, and ours Guided Anchoring's 0.5. Its equation 7 has no
minus sign. Its rate for Adam, 0.02, is 200 times FairMOT's: we use Muon and AdamW at a small fraction of that.
"""
