// Where a RoI's bins sample the map. The twin of sampling.py, which explains the geometry.
#pragma once

constexpr int ROI_COLUMNS = 5;
constexpr int SAMPLES = 2;

// The two cells that a sample falls between on one axis, and their shares of the bin.
struct Tap {
    int low, high;
    float low_weight, high_weight;
};

__device__ inline Tap axis_tap(float start, float end, float scale, int grid, int bin, int sample, int size) {
    const float bin_size = (end - start) * scale / grid;
    float position = start * scale - 0.5f + (bin + (sample + 0.5f) / SAMPLES) * bin_size;
    // Written so that NaN counts as outside too.
    if (!(position >= -1.0f && position <= size)) return {0, 0, 0.0f, 0.0f};
    position = fminf(fmaxf(position, 0.0f), size - 1.0f);
    const int low = static_cast<int>(position);
    const float high_share = position - low;
    return {low, low + 1 < size ? low + 1 : low, (1.0f - high_share) / SAMPLES, high_share / SAMPLES};
}

// The mean over one bin of one channel. `maps` is B x height x width x depth.
__device__ inline float pool_bin(const float* __restrict__ maps, const float* __restrict__ roi, int height, int width,
                                 int depth, float scale, int grid, int bin, int channel) {
    const float* map = maps + static_cast<long long>(roi[0]) * height * width * depth + channel;
    const auto at = [&](int row, int column) { return map[(static_cast<long long>(row) * width + column) * depth]; };
    float total = 0.0f;
    for (int sample_y = 0; sample_y < SAMPLES; ++sample_y) {
        const Tap y = axis_tap(roi[2], roi[4], scale, grid, bin / grid, sample_y, height);
        for (int sample_x = 0; sample_x < SAMPLES; ++sample_x) {
            const Tap x = axis_tap(roi[1], roi[3], scale, grid, bin % grid, sample_x, width);
            total += y.low_weight * (x.low_weight * at(y.low, x.low) + x.high_weight * at(y.low, x.high)) +
                     y.high_weight * (x.low_weight * at(y.high, x.low) + x.high_weight * at(y.high, x.high));
        }
    }
    return total;
}
