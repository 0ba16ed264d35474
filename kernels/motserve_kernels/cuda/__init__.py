"""Finding a GPU, compiling our kernels for it and launching them. Nothing here imports pycuda until a GPU is opened."""
