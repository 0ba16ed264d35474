// Visibility-masked aggregation, equations 8 to 13 of the PSMOT paper. The twin of visibility.py.
#include "sampling.cuh"

constexpr int MAX_BINS = 64;  // Also the block size of `aggregate`.
constexpr int DELTAS = 4;
constexpr float BAND_SLACK = 1e-6f;

enum Rule { NONE = 0, THRESHOLD = 1, BAND = 2 };

struct Prediction {
    int class_id;
    int visible_bins;
    float mean_probability;
    float masked_probability;
    unsigned long long mask;
    float deltas[DELTAS];
};

// The log of the softmax's denominator, so that a class's probability is exp(logit - this).
__device__ inline float log_sum_exp(const float* __restrict__ logits, int classes) {
    float peak = logits[0];
    for (int c = 1; c < classes; ++c) peak = fmaxf(peak, logits[c]);
    float total = 0.0f;
    for (int c = 0; c < classes; ++c) total += expf(logits[c] - peak);
    return peak + logf(total);
}

__device__ inline bool centre_inside(float start, float end, float scale, int grid, int index, int size) {
    const float centre = (start + (index + 0.5f) * (end - start) / grid) * scale;
    return centre >= 0.0f && centre <= size;
}

// A block of MAX_BINS threads a RoI. Sums run in bin order with no atomics, so a result never depends on the batch.
extern "C" __global__ void aggregate(const float* __restrict__ pooled_logits, const float* __restrict__ pooled_deltas,
                                     const float* __restrict__ rois, Prediction* __restrict__ predictions, int height,
                                     int width, int grid, int classes, int rule, float threshold, float scale) {
    __shared__ float normalisers[MAX_BINS];
    __shared__ float best_means[MAX_BINS];
    __shared__ int best_classes[MAX_BINS];
    __shared__ float probabilities[MAX_BINS];
    const int thread = threadIdx.x;
    const int bins = grid * grid;
    const long long roi_index = blockIdx.x;
    const float* logits = pooled_logits + roi_index * bins * classes;
    const float* roi = rois + roi_index * ROI_COLUMNS;

    // A thread a bin: the softmax.
    if (thread < bins) normalisers[thread] = log_sum_exp(logits + thread * classes, classes);
    __syncthreads();

    // A thread a class: equation 8.
    const int first_class = rule == BAND ? 0 : 1;
    float mean = -1.0f;
    int class_id = first_class;
    for (int c = first_class + thread; c < classes; c += MAX_BINS) {
        float total = 0.0f;
        for (int bin = 0; bin < bins; ++bin) total += expf(logits[bin * classes + c] - normalisers[bin]);
        if (total / bins > mean) {
            mean = total / bins;
            class_id = c;
        }
    }
    best_means[thread] = mean;
    best_classes[thread] = class_id;
    __syncthreads();

    // Equations 9 and 10. Of equal means the lowest class wins, so that every thread agrees.
    for (int other = 0; other < MAX_BINS && first_class + other < classes; ++other) {
        if (best_means[other] > mean || (best_means[other] == mean && best_classes[other] < class_id)) {
            mean = best_means[other];
            class_id = best_classes[other];
        }
    }
    if (thread < bins) probabilities[thread] = expf(logits[thread * classes + class_id] - normalisers[thread]);
    __syncthreads();

    // A thread an average: the four deltas and the probability.
    if (thread > DELTAS) return;
    float lowest = rule == THRESHOLD ? threshold : 0.0f;
    float highest = 2.0f;
    if (rule == BAND) {
        float squares = 0.0f;
        for (int bin = 0; bin < bins; ++bin) squares += (probabilities[bin] - mean) * (probabilities[bin] - mean);
        const float spread = sqrtf(squares / bins) + BAND_SLACK;
        lowest = mean - spread;
        highest = mean + spread;
    }
    unsigned long long mask = 0;
    int visible_bins = 0;
    for (int bin = 0; bin < bins; ++bin) {  // Equation 11.
        if (probabilities[bin] >= lowest && probabilities[bin] <= highest &&
            centre_inside(roi[2], roi[4], scale, grid, bin / grid, height) &&
            centre_inside(roi[1], roi[3], scale, grid, bin % grid, width)) {
            mask |= 1ull << bin;
            ++visible_bins;
        }
    }
    float total = 0.0f;
    for (int bin = 0; bin < bins; ++bin) {  // Equations 12 and 13.
        if (mask != 0 && !(mask >> bin & 1)) continue;
        total += thread < DELTAS ? pooled_deltas[(roi_index * bins + bin) * DELTAS + thread] : probabilities[bin];
    }
    const float average = total / (mask != 0 ? visible_bins : bins);

    Prediction& prediction = predictions[roi_index];
    if (thread < DELTAS) {
        prediction.deltas[thread] = average;
    } else {
        prediction.class_id = class_id;
        prediction.visible_bins = visible_bins;
        prediction.mean_probability = mean;
        prediction.masked_probability = average;
        prediction.mask = mask;
    }
}

// A thread a RoI: equation 8 for a class that the caller chose.
extern "C" __global__ void class_probability(const float* __restrict__ pooled_logits, const int* __restrict__ class_ids,
                                             float* __restrict__ scores, int roi_count, int bins, int classes) {
    const long long roi = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
    if (roi >= roi_count) return;
    float total = 0.0f;
    for (int bin = 0; bin < bins; ++bin) {
        const float* logits = pooled_logits + (roi * bins + bin) * classes;
        total += expf(logits[class_ids[roi]] - log_sum_exp(logits, classes));
    }
    scores[roi] = total / bins;
}
