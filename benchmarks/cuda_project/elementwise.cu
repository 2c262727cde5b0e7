#include "common.cuh"

struct Add { __device__ static float of(float a, float b) { return a + b * (/*EDIT_KERNEL*/ 100 / 100.f); } };
struct Multiply { __device__ static float of(float a, float b) { return a * b; } };
struct Power { __device__ static float of(float a, float b) { return powf(a, b); } };
struct Swiglu { __device__ static float of(float a, float b) { return b * a / (1 + expf(-a)); } };
struct Geglu { __device__ static float of(float a, float b) { return b * a * (1 + erff(a * 0.70710678f)) / 2; } };

// The second operand is repeated to the size of the first.
template <class Function, class Left, class Right, class Result>
__global__ void combine(const Left* left, const Right* right, Result* result, int size, int period) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size) result[i] = Result(Function::of(float(left[i]), float(right[i % period])));
}

template <class Function>
static void elementwise(const std::vector<Tensor>& inputs, Tensor& output, cudaStream_t stream) {
    for_type(inputs.at(0).type, [&](auto left) {
        for_type(inputs.at(1).type, [&](auto right) {
            for_type(output.type, [&](auto result) {
                combine<Function><<<(output.size() + 255) / 256, 256, 0, stream>>>(
                    (const decltype(left)*)inputs[0].data, (const decltype(right)*)inputs[1].data, (decltype(result)*)output.data, output.size(), inputs[1].size());
            });
        });
    });
    check(cudaGetLastError(), "elementwise", output);
}

void register_elementwise(Registry& registry) {
    registry["add"] = elementwise<Add>;
    registry["multiply"] = elementwise<Multiply>;
    registry["power"] = elementwise<Power>;
    registry["swiglu"] = elementwise<Swiglu>;
    registry["geglu"] = elementwise<Geglu>;
}
