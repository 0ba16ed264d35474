"""A GPU for machines that have none: our .cu files run on the CPU, behind doubles of pycuda and the runtimes."""
