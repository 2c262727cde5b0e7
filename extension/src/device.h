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
    }

    void use() const { check(cudaSetDevice(index), "choosing the GPU"); }
    cudaStream_t stream(int which = 0) const { return streams_[which].get(); }

    // Two buffers of each kind, made when first asked for.
    void* buffer(Memory kind, int which) {
        auto& slot = buffers_[int(kind)][which];
        if (slot) return slot.get();
        void* made = nullptr;
        use();
        if (kind == Memory::device) {
            check(cudaMalloc(&made, device_bytes), "allocating GPU memory");
            slot.reset(made, cudaFree);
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
        check(launch_fill(memory, bytes, seed, stream()), "starting a kernel");
        check(cudaStreamSynchronize(stream()), "filling a buffer");
    }

    uint64_t count_wrong(Memory kind, const void* memory, size_t bytes, uint64_t seed) {
        if (kind == Memory::pageable) return count_wrong_on_cpu(memory, bytes, seed);
        use();
        unsigned long long wrong = 0;
        if (!counter_) {
            void* made;
            check(cudaMalloc(&made, sizeof wrong), "allocating GPU memory");
            counter_.reset(made, cudaFree);
        }
        auto* counter = static_cast<unsigned long long*>(counter_.get());
        check(cudaMemsetAsync(counter, 0, sizeof wrong, stream()), "checking the data");
        check(launch_count_wrong(memory, bytes, seed, counter, stream()), "starting a kernel");
        check(cudaMemcpyAsync(&wrong, counter, sizeof wrong, cudaMemcpyDeviceToHost, stream()), "checking the data");
        check(cudaStreamSynchronize(stream()), "checking the data");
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
        int reachable = 0;
        cudaDeviceGetAttribute(&reachable, cudaDevAttrCanUseHostPointerForRegisteredMem, index);
        if (pages && reachable && cudaHostRegister(pages.get(), kHostBytes, cudaHostRegisterDefault) == cudaSuccess) {
            return {pages.get(), [pages](void* memory) { cudaHostUnregister(memory); }};
        }
        cudaGetLastError();
        return nullptr;
    }

    std::future<std::shared_ptr<void>> prepared_;
    Owned<cudaStream_t> streams_[2] = {{nullptr, cudaStreamDestroy}, {nullptr, cudaStreamDestroy}};
    std::shared_ptr<void> buffers_[3][2], counter_;
};

}  // namespace probe
