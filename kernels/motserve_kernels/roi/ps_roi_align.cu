// Position-sensitive RoI align. The twin of ps_roi_align.py.
#include "sampling.cuh"

// One thread an output value, over the RoIs of every frame in the batch. A bin's channels are neighbours in memory
// and in the warp, so their reads share cache lines.
extern "C" __global__ void ps_roi_align(const float* __restrict__ maps, const float* __restrict__ rois,
                                        float* __restrict__ pooled, int roi_count, int height, int width, int grid,
                                        int channels, float scale) {
    const int depth = grid * grid * channels;
    const long long index = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
    if (index >= static_cast<long long>(roi_count) * depth) return;
    const int channel = static_cast<int>(index % depth);
    const float* roi = rois + index / depth * ROI_COLUMNS;
    pooled[index] = pool_bin(maps, roi, height, width, depth, scale, grid, channel / channels, channel);
}
