// The visibility-masked embedding, equation 14 of the PSMOT paper. The twin of embedding.py.
#include "sampling.cuh"

constexpr int MAX_CHANNELS = 1024;
constexpr float SHORTEST_NORM = 1e-12f;

// A block a RoI and a thread a channel, so that a warp reads one run of memory at each tap. Hidden bins are never read.
extern "C" __global__ void __launch_bounds__(MAX_CHANNELS)
    masked_embedding(const float* __restrict__ maps, const float* __restrict__ rois,
                     const unsigned long long* __restrict__ masks, float* __restrict__ embeddings, int height,
                     int width, int grid, float scale) {
    __shared__ float squares[MAX_CHANNELS];
    const int channel = threadIdx.x;
    const int channels = blockDim.x;
    const long long roi = blockIdx.x;
    const unsigned long long mask = masks[roi];

    float total = 0.0f;
    for (int bin = 0; bin < grid * grid; ++bin) {
        if (mask != 0 && !(mask >> bin & 1)) continue;
        total += pool_bin(maps, rois + roi * ROI_COLUMNS, height, width, channels, scale, grid, bin, channel);
    }
    squares[channel] = total * total;
    __syncthreads();

    float squared_norm = 0.0f;
    for (int other = 0; other < channels; ++other) squared_norm += squares[other];
    embeddings[roi * channels + channel] = total / fmaxf(sqrtf(squared_norm), SHORTEST_NORM);
}
