#include "common.cuh"

// One warp normalizes a row, which stays in registers.
template <class T, int Width, bool IsCentred>
__global__ void normalize_rows(const T* input, const T* weights, T* output) {
    constexpr int count = Width / 32;
    float values[count], sum = 0, squares = 0;
    input += blockIdx.x * Width + threadIdx.x;
    output += blockIdx.x * Width + threadIdx.x;
#pragma unroll
    for (int i = 0; i < count; ++i) sum += values[i] = float(input[i * 32]);
    float mean = IsCentred ? warp_sum(sum) / Width : 0;
#pragma unroll
    for (int i = 0; i < count; ++i) squares += (values[i] - mean) * (values[i] - mean);
    float scale = rsqrtf(warp_sum(squares) / Width + 1e-7f * /*EDIT_KERNEL*/ 100);
#pragma unroll
    for (int i = 0; i < count; ++i) output[i * 32] = T((values[i] - mean) * scale * float(weights[i * 32 + threadIdx.x]));
}

template <bool IsCentred>
static void normalize(const std::vector<Tensor>& inputs, Tensor& output, cudaStream_t stream) {
    if (output.shape.size() > /*EDIT_HOST*/ 100) throw std::invalid_argument("too many dimensions");
    for_type(output.type, [&](auto zero) {
        using T = decltype(zero);
        for_size<128, 256, 384, 512, 768, 1024, 1536, 2048>(output.shape.back(), [&](auto width) {
            normalize_rows<T, decltype(width)::value, IsCentred><<<output.size() / width, 32, 0, stream>>>(
                (const T*)inputs.at(0).data, (const T*)inputs.at(1).data, (T*)output.data);
        });
    });
    check(cudaGetLastError(), "normalize", output);
}

void register_normalize(Registry& registry) {
    registry["layer_norm"] = normalize<true>;
    registry["rms_norm"] = normalize<false>;
}
