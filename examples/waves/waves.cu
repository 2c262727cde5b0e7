__host__ __device__ float louder(float sample) { return 2 * sample; }

__global__ void amplify_kernel(float* samples, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) samples[index] = louder(samples[index]);
}

// Works on the CPU where there is no GPU. Returns CUDA's error code.
extern "C" int amplify(float* samples, int count) {
    float* on_gpu;
    size_t bytes = count * sizeof(float);
    if (cudaMalloc(&on_gpu, bytes) != cudaSuccess) {
        for (int index = 0; index < count; index++) samples[index] = louder(samples[index]);
        return cudaSuccess;
    }
    cudaMemcpy(on_gpu, samples, bytes, cudaMemcpyHostToDevice);
    amplify_kernel<<<count / 256 + 1, 256>>>(on_gpu, count);
    cudaMemcpy(samples, on_gpu, bytes, cudaMemcpyDeviceToHost);
    cudaFree(on_gpu);
    return cudaGetLastError();
}
