"""PSMOT's operators on regions of interest. Each module holds a CPU twin and the launcher of the .cu beside it.

Shapes: B frames, maps of H×W cells with their channels last, R RoIs, K×K bins, C channels (or classes, the background
first) a bin, E channels an embedding. A RoI is a float32 row of (frame, left, top, right, bottom), in input pixels.
Bin (i, j), in row i, has the number i·K + j, which is also its bit in a visibility mask.
"""
