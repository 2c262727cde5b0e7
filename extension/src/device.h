// One GPU's stream, events and buffers, freed when it goes out of scope.
#pragma once

#include <sched.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <memory>

#include "internal.h"
#include "kernels.h"

namespace probe {

inline void check(cudaError_t status, const char* doing) {
    if (status == cudaSuccess) return;
    cudaGetLastError();
    throw Error(Failure::cuda, std::string(cudaGetErrorName(status)) + " while " + doing + ": " + cudaGetErrorString(status));
}

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

using Event = Owned<cudaEvent_t>;

inline Owned<void*> allocate_on_gpu(size_t bytes) {
    void* made;
    check(cudaMalloc(&made, bytes), "allocating GPU memory");
    return {made, cudaFree};
}

inline double seconds_between(const Event& start, const Event& end) {
    float milliseconds;
    check(cudaEventSynchronize(end.get()), "waiting for the GPU");
    check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "reading the time");
    return milliseconds / 1e3;
}

enum class Memory { device, pinned, pageable };

class Device {
public:
    Device(int index, size_t bytes, const cpu_set_t& allowed) : index(index), host_bytes(bytes ? bytes : kHostBytes) {
        char address[32];
        check(cudaDeviceGetPCIBusId(address, sizeof address, index), "asking for the GPU's address");
        for (char* letter = address; *letter; ++letter) pci += char(std::tolower(*letter));
        // Faulting in a host buffer takes a tenth of a quick run, so it is done while the context is made.
        if (!bytes) {
            prepared_ = std::async(std::launch::async, [this, allowed] {
                bind(allowed);
                return touched_pages();
            });
        }
        use();
        size_t free = 0, total = 0;
        check(cudaMemGetInfo(&free, &total), "starting CUDA");
        // nvbandwidth's size, far beyond the L2 cache; less where a job has filled the GPU.
        device_bytes = bytes ? bytes : std::clamp<size_t>(free / 4 >> 20, 64, 512) << 20;
        for (auto& stream : streams_) {
            cudaStream_t made;
            check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "making a stream");
            stream.reset(made);
        }
        wrong_ = allocate_on_gpu(sizeof(WrongWords));
    }

    void use() const { check(cudaSetDevice(index), "choosing the GPU"); }
    cudaStream_t stream(int which = 0) const { return streams_[which].get(); }

    int attribute(cudaDeviceAttr which) const {
        int value = 0;
        check(cudaDeviceGetAttribute(&value, which, index), "asking about the GPU");
        return value;
    }

    Event mark() const {
        cudaEvent_t made;
        check(cudaEventCreate(&made), "making an event");
        Event event(made, cudaEventDestroy);
        check(cudaEventRecord(made, stream()), "recording an event");
        return event;
    }

    // Once the stream's work is done.
    void read(void* to, const void* from, size_t bytes) const {
        check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream()), "reading a result");
        check(cudaStreamSynchronize(stream()), "reading a result");
    }

    void free_gpu_buffers() {
        for (auto& buffer : buffers_[int(Memory::device)]) buffer.reset();
    }

    // Two buffers of each kind, made when first asked for.
    void* buffer(Memory kind, int which) {
        auto& slot = buffers_[int(kind)][which];
        if (slot) return slot.get();
        void* made = nullptr;
        use();
        if (kind == Memory::device) {
            slot = allocate_on_gpu(device_bytes);
        } else if (kind == Memory::pinned) {
            if ((slot = pin_prepared())) return slot.get();
            check(cudaMallocHost(&made, host_bytes), "allocating pinned host memory");
            slot.reset(made, cudaFreeHost);
        } else {
            slot.reset(::operator new(host_bytes), [](void* memory) { ::operator delete(memory); });
        }
        return slot.get();
    }

    void fill(Memory kind, void* memory, size_t bytes, uint64_t seed) {
        if (kind == Memory::pageable) return fill_on_cpu(memory, bytes, seed);
        use();
        check(launch_fill(memory, bytes, seed, 0, stream()), "starting a kernel");
        check(cudaStreamSynchronize(stream()), "filling a buffer");
    }

    uint64_t count_wrong(Memory kind, const void* memory, size_t bytes, uint64_t seed) {
        if (kind == Memory::pageable) return count_wrong_on_cpu(memory, bytes, seed);
        return compare(memory, bytes, seed, 0).count;
    }

    // `seconds` gets the time that the kernel took.
    WrongWords compare(const void* memory, size_t bytes, uint64_t seed, uint64_t inverse, double* seconds = nullptr) {
        use();
        WrongWords wrong, *on_gpu = static_cast<WrongWords*>(wrong_.get());
        check(cudaMemsetAsync(on_gpu, 0, sizeof wrong, stream()), "checking the data");
        Event start = mark();
        check(launch_compare(memory, bytes, seed, inverse, on_gpu, stream()), "starting a kernel");
        Event end = mark();
        read(&wrong, on_gpu, sizeof wrong);
        if (seconds) *seconds = seconds_between(start, end);
        return wrong;
    }

    // Moves this thread to the GPU's own CPUs, so that its host buffers land on their NUMA node.
    // Where the system does not say which they are, or forbids it, the thread may use all of `allowed`.
    void bind(const cpu_set_t& allowed) const {
        cpu_set_t near;
        CPU_ZERO(&near);
        if (FILE* file = std::fopen(("/sys/bus/pci/devices/" + pci + "/local_cpulist").c_str(), "r")) {
            for (int first, last; std::fscanf(file, "%d", &first) == 1; std::fgetc(file)) {
                if (std::fscanf(file, "-%d", &last) != 1) last = first;
                for (int cpu = first; cpu <= last && cpu < CPU_SETSIZE; ++cpu) CPU_SET(cpu, &near);
            }
            std::fclose(file);
        }
        CPU_AND(&near, &near, &allowed);
        sched_setaffinity(0, sizeof near, CPU_COUNT(&near) ? &near : &allowed);
    }

    const int index;
    std::string pci;
    size_t host_bytes, device_bytes;

private:
    static constexpr size_t kHostBytes = 64 << 20, kHugePage = 2 << 20;

    static std::shared_ptr<void> touched_pages() {
        std::shared_ptr<void> pages(std::aligned_alloc(kHugePage, kHostBytes), std::free);
        if (pages) {
            madvise(pages.get(), kHostBytes, MADV_HUGEPAGE);
            std::memset(pages.get(), 0, kHostBytes);
        }
        return pages;
    }

    // Empty once it is taken, and where a kernel could not reach such memory, as in confidential mode.
    std::shared_ptr<void> pin_prepared() {
        std::shared_ptr<void> pages = prepared_.valid() ? prepared_.get() : nullptr;
        bool reachable = attribute(cudaDevAttrCanUseHostPointerForRegisteredMem);
        if (pages && reachable && cudaHostRegister(pages.get(), kHostBytes, cudaHostRegisterDefault) == cudaSuccess) {
            return {pages.get(), [pages](void* memory) { cudaHostUnregister(memory); }};
        }
        cudaGetLastError();
        return nullptr;
    }

    std::future<std::shared_ptr<void>> prepared_;
    Owned<cudaStream_t> streams_[2] = {{nullptr, cudaStreamDestroy}, {nullptr, cudaStreamDestroy}};
    std::shared_ptr<void> buffers_[3][2], wrong_;
};

using Devices = std::vector<std::unique_ptr<Device>>;

}  // namespace probe
