#include "common.cuh"

// Each thread packs one word, and each warp has one scale, which follows its words.
template <class T, int Bits>
__global__ void pack(const T* input, unsigned* output) {
    constexpr int count = 32 / Bits, half_range = 1 << (Bits - 1);
    float values[count], largest = 0;
#pragma unroll
    for (int i = 0; i < count; ++i) largest = fmaxf(largest, fabsf(values[i] = float(input[(blockIdx.x * 32 + threadIdx.x) * count + i])));
    float scale = warp_max(largest) / (half_range - 1);
    unsigned word = 0;
#pragma unroll
    for (int i = 0; i < count; ++i) word |= unsigned(lrintf(scale ? values[i] / scale : 0) + half_range) << (i * Bits);
    output[blockIdx.x * 33 + threadIdx.x] = word;
    if (!threadIdx.x) output[blockIdx.x * 33 + 32] = __float_as_uint(scale);
}

void register_quantize(Registry& registry) {
    for (int bits : {2, 3, 4, 5, 6, 8}) {
        registry["quantize_" + std::to_string(bits)] = [bits](auto& inputs, Tensor& output, cudaStream_t stream) {
            for_type(inputs.at(0).type, [&](auto zero) {
                using T = decltype(zero);
                for_size<2, 3, 4, 5, 6, 8>(bits, [&](auto size) {
                    pack<T, decltype(size)::value><<<output.size() / 33, 32, 0, stream>>>((const T*)inputs[0].data, (unsigned*)output.data);
                });
            });
            check(cudaGetLastError(), "quantize", output);
        };
    }
}
