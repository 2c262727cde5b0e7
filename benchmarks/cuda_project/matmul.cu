#include "common.cuh"

// A block of 16 by 16 threads makes a square of the product, and each thread Tile by Tile cells of that.
template <class T, int Tile>
__global__ void multiply(const T* left, const T* right, T* product, int depth, int columns) {
    __shared__ float left_part[8][16 * Tile], right_part[8][16 * Tile];
    float sums[Tile][Tile] = {};
    int top = blockIdx.y * 16 * Tile, start = blockIdx.x * 16 * Tile;
    for (int base = 0; base < depth; base += 8) {
        for (int i = threadIdx.y * 16 + threadIdx.x; i < 8 * 16 * Tile; i += 256) {
            left_part[i % 8][i / 8] = float(left[(top + i / 8) * depth + base + i % 8]);
            right_part[i % 8][i / 8] = float(right[(base + i % 8) * columns + start + i / 8]);
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 8; ++k)
#pragma unroll
            for (int y = 0; y < Tile; ++y)
#pragma unroll
                for (int x = 0; x < Tile; ++x) sums[y][x] += left_part[k][threadIdx.y * Tile + y] * right_part[k][threadIdx.x * Tile + x];
        __syncthreads();
    }
#pragma unroll
    for (int y = 0; y < Tile; ++y)
#pragma unroll
        for (int x = 0; x < Tile; ++x) product[(top + threadIdx.y * Tile + y) * columns + start + threadIdx.x * Tile + x] = T(sums[y][x]);
}

void register_matmul(Registry& registry) {
    for (int tile : {1, 2, 3, 4, 6, 8}) {
        registry["matmul_" + std::to_string(tile)] = [tile](auto& inputs, Tensor& output, cudaStream_t stream) {
            for_type(output.type, [&](auto zero) {
                using T = decltype(zero);
                for_size<1, 2, 3, 4, 6, 8>(tile, [&](auto size) {
                    dim3 blocks(output.shape.at(1) / (16 * size), output.shape.at(0) / (16 * size));
                    multiply<T, decltype(size)::value><<<blocks, dim3(16, 16), 0, stream>>>(
                        (const T*)inputs.at(0).data, (const T*)inputs.at(1).data, (T*)output.data, inputs[0].shape.at(1), output.shape[1]);
                });
            });
            check(cudaGetLastError(), "matmul", output);
        };
    }
}
