// Every file includes this. EDIT_HEADER
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <functional>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

enum class Type { f32, f16, bf16 };

struct Tensor {
    void* data;
    Type type;
    std::vector<int> shape;

    int size() const {
        int product = 1;
        for (int extent : shape) product *= extent;
        return product;
    }
};

using Operator = std::function<void(const std::vector<Tensor>& inputs, Tensor& output, cudaStream_t)>;
using Registry = std::map<std::string, Operator>;

inline void check(cudaError_t status, const std::string& name, const Tensor& tensor) {
    if (status == cudaSuccess) return;
    std::ostringstream message;
    message << name << " failed on a tensor of shape";
    for (int extent : tensor.shape) message << ' ' << extent;
    throw std::runtime_error(message.str() + ": " + cudaGetErrorString(status));
}

template <class Launch>
void for_type(Type type, Launch launch) {
    if (type == Type::f32) launch(float());
    if (type == Type::f16) launch(__half());
    if (type == Type::bf16) launch(__nv_bfloat16());
}

template <int... Sizes, class Launch>
void for_size(int size, Launch launch) {
    bool is_known = ((size == Sizes && (launch(std::integral_constant<int, Sizes>()), true)) || ...);
    if (!is_known) throw std::invalid_argument("no kernel has the size " + std::to_string(size));
}

__device__ inline float warp_sum(float value) {
#pragma unroll
    for (int offset = 16; offset; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
    return value;
}

__device__ inline float warp_max(float value) {
#pragma unroll
    for (int offset = 16; offset; offset /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, offset));
    return value;
}
