// Writes nearly all free memory, reads it back, and does the same with every bit inverted.
#include <chrono>
#include <cmath>

#include "checks.h"

namespace probe {
namespace {

constexpr size_t kMiB = 1 << 20;

std::string hex(uint64_t value) {
    char text[24];
    std::snprintf(text, sizeof text, "0x%llx", static_cast<unsigned long long>(value));
    return text;
}

// The driver needs some memory for page tables. An integrated GPU's memory is the host's, which must not run out.
size_t bytes_to_take(const Device& device, size_t free) {
    if (device.attribute(cudaDevAttrIntegrated)) return free / 4;
    return free - std::min(free, std::max(free / 200, 64 * kMiB));
}

// Less than `bytes` if what is free cannot all be had.
Owned<void*> allocate(size_t& bytes) {
    void* memory = nullptr;
    cudaError_t status = cudaErrorMemoryAllocation;
    for (bytes -= bytes % kMiB; bytes; bytes = (bytes / kMiB * 31 / 32) * kMiB) {
        if ((status = cudaMalloc(&memory, bytes)) != cudaErrorMemoryAllocation) break;
        cudaGetLastError();
    }
    check(status, "allocating GPU memory");
    return {memory, cudaFree};
}

std::string describe(const WrongWords& wrong, const void* memory, size_t bytes, uint64_t seed, uint64_t inverse) {
    auto address = [&](uint64_t index) { return hex(uintptr_t(memory) + 8 * index); };
    std::string text = "data came back wrong in " + std::to_string(wrong.count) + " words. Address " + address(wrong.index);
    if (uint64_t other = index_of(wrong.found ^ inverse, seed); other < bytes / 8) {
        return text + " holds what was written to " + address(other) + ", so the two are aliased";
    }
    uint64_t written = pattern(wrong.index, seed) ^ inverse;
    text += " has wrong bits " + hex(written ^ wrong.found) + " (wrote " + hex(written) + ", read " + hex(wrong.found) + ")";
    return wrong.count > 1 ? text + "; all wrong bits together are " + hex(wrong.bits) : text;
}

}  // namespace

Checked check_memory(Device& device, size_t most_bytes) {
    device.free_gpu_buffers();
    size_t free = 0, total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for the free memory");
    size_t bytes = std::min(bytes_to_take(device, free), most_bytes);
    Owned<void*> memory = allocate(bytes);
    // What an earlier run left there must not pass for this one's writes.
    uint64_t seed = std::chrono::steady_clock::now().time_since_epoch().count();

    // An event counts from when the host records it, so each kernel has its own two, and none follows a wait.
    // The host may still stall just between an event and its kernel, so the quicker of the two turns counts.
    double writing = INFINITY, reading = INFINITY;
    for (uint64_t inverse : {uint64_t(0), ~uint64_t(0)}) {
        Event start = device.mark();
        check(launch_fill(memory.get(), bytes, seed, inverse, device.stream()), "starting a kernel");
        Event end = device.mark();
        double seconds = 0;
        WrongWords wrong = device.compare(memory.get(), bytes, seed, inverse, &seconds);
        if (wrong.count) throw Error(Failure::corruption, describe(wrong, memory.get(), bytes, seed, inverse));
        writing = std::min(writing, seconds_between(start, end));
        reading = std::min(reading, seconds);
    }
    std::string covered = std::to_string(bytes / kMiB) + " of " + std::to_string(free / kMiB) + " MiB of free memory";
    return {2 * bytes / (writing + reading) / 1e9, covered};
}

}  // namespace probe
