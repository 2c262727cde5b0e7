#include "common.cuh"

template <class T, int Radius>
__global__ void convolve(const T* image, const T* filter, T* output, int height, int width) {
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    float sum = 0;
#pragma unroll
    for (int down = -Radius; down <= Radius; ++down)
#pragma unroll
        for (int right = -Radius; right <= Radius; ++right) {
            int cell = min(max(y + down, 0), height - 1) * width + min(max(x + right, 0), width - 1);
            sum += float(image[cell]) * float(filter[(down + Radius) * (2 * Radius + 1) + right + Radius]);
        }
    if (x < width && y < height) output[y * width + x] = T(sum);
}

void register_stencil(Registry& registry) {
    registry["convolve"] = [](auto& inputs, Tensor& output, cudaStream_t stream) {
        int height = output.shape.at(0), width = output.shape.at(1);
        for_type(output.type, [&](auto zero) {
            using T = decltype(zero);
            for_size<1, 2, 3, 4, 5>(inputs.at(1).shape.at(0) / 2, [&](auto radius) {
                convolve<T, decltype(radius)::value><<<dim3((width + 15) / 16, (height + 15) / 16), dim3(16, 16), 0, stream>>>(
                    (const T*)inputs[0].data, (const T*)inputs[1].data, (T*)output.data, height, width);
            });
        });
        check(cudaGetLastError(), "convolve", output);
    };
}
