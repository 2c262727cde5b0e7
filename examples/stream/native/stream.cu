// stream -n ROUNDS: the bandwidth of a = b + 3c in each GPU's memory or, with no GPU, in the host's.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr float kScale = 3;

__global__ void triad(float* a, const float* b, const float* c) {
    size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    a[index] = b[index] + kScale * c[index];
}

void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
    std::exit(1);
}

template <typename Round>
void time_rounds(const char* where, int rounds, size_t count, Round round) {
    double best = 1e9;
    while (rounds--) {
        auto start = std::chrono::steady_clock::now();
        round();
        best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::printf("Triad %.1f GB/s on the %s\n", 3.0 * sizeof(float) * count / best / 1e9, where);
}

void count_errors(const std::vector<float>& a) {
    std::printf("errors: %zu\n", a.size() - std::count(a.begin(), a.end(), 1 + kScale));
}

void on_host(int rounds) {
    std::vector<float> a(1 << 22), b(a.size(), 1), c(a.size(), 1);
    time_rounds("host", rounds, a.size(), [&] {
        for (size_t index = 0; index < a.size(); ++index) a[index] = b[index] + kScale * c[index];
    });
    count_errors(a);
}

void on_gpu(int rounds) {
    std::vector<float> host(1 << 26, 1);
    size_t bytes = host.size() * sizeof(float);
    float* arrays[3];
    for (float*& array : arrays) {
        check(cudaMalloc(&array, bytes));
        check(cudaMemcpy(array, host.data(), bytes, cudaMemcpyDefault));
    }
    time_rounds("GPU", rounds, host.size(), [&] {
        triad<<<host.size() / 256, 256>>>(arrays[0], arrays[1], arrays[2]);
        check(cudaGetLastError());
        check(cudaDeviceSynchronize());
    });
    check(cudaMemcpy(host.data(), arrays[0], bytes, cudaMemcpyDefault));
    count_errors(host);
    for (float* array : arrays) check(cudaFree(array));
}

int main(int count, char** arguments) {
    int rounds = count == 3 ? std::max(std::atoi(arguments[2]), 1) : 10, gpus = 0;
    if (cudaGetDeviceCount(&gpus) != cudaSuccess) gpus = 0;
    if (!gpus) on_host(rounds);
    for (int gpu = 0; gpu < gpus; ++gpu) {
        check(cudaSetDevice(gpu));
        on_gpu(rounds);
    }
}
