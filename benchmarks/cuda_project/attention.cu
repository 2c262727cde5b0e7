#include "common.cuh"

// One warp attends for one query, with a running softmax.
template <class T, int Head, bool IsCausal>
__global__ void attend(const T* queries, const T* keys, const T* values, T* output, int length) {
    constexpr int count = Head / 32;
    float query[count], result[count] = {}, highest = -INFINITY, total = 0;
#pragma unroll
    for (int i = 0; i < count; ++i) query[i] = float(queries[blockIdx.x * Head + i * 32 + threadIdx.x]) * rsqrtf(Head);
#pragma unroll 4
    for (int at = 0; at < (IsCausal ? blockIdx.x + 1 : length); ++at) {
        float score = 0;
#pragma unroll
        for (int i = 0; i < count; ++i) score += query[i] * float(keys[at * Head + i * 32 + threadIdx.x]);
        score = warp_sum(score);
        float fading = expf(highest - fmaxf(highest, score));
        highest = fmaxf(highest, score);
        float weight = expf(score - highest);
        total = total * fading + weight;
#pragma unroll
        for (int i = 0; i < count; ++i) result[i] = result[i] * fading + weight * float(values[at * Head + i * 32 + threadIdx.x]);
    }
#pragma unroll
    for (int i = 0; i < count; ++i) output[blockIdx.x * Head + i * 32 + threadIdx.x] = T(result[i] / total);
}

template <bool IsCausal>
static void attention(const std::vector<Tensor>& inputs, Tensor& output, cudaStream_t stream) {
    for_type(output.type, [&](auto zero) {
        using T = decltype(zero);
        for_size<32, 64, 96, 128, 256>(output.shape.back(), [&](auto head) {
            attend<T, decltype(head)::value, IsCausal><<<output.shape.at(0), 32, 0, stream>>>(
                (const T*)inputs.at(0).data, (const T*)inputs.at(1).data, (const T*)inputs.at(2).data, (T*)output.data, inputs[1].shape.at(0));
        });
    });
    check(cudaGetLastError(), "attention", output);
}

void register_attention(Registry& registry) {
    registry["attention"] = attention<false>;
    registry["causal_attention"] = attention<true>;
}
