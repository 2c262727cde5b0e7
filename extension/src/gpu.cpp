// The tests of a GPU's links. Where nvbandwidth has the same test, it has the same name and is counted the same way.
#include <future>

#include "checks.h"

namespace probe {
namespace {

constexpr int kSamples = 3;

struct Test {
    const char* name;
    Memory from, to;
    bool by_kernel, both_ways, peer, quick;
};

constexpr Memory D = Memory::device, H = Memory::pinned, P = Memory::pageable;
constexpr Test kTests[] = {
    // name, from, to, by_kernel, both_ways, peer, quick
    {"host_to_device_memcpy_ce", H, D, false, false, false, true},
    {"device_to_host_memcpy_ce", D, H, false, false, false, true},
    {"host_to_device_memcpy_sm", H, D, true, false, false, false},
    {"device_to_host_memcpy_sm", D, H, true, false, false, false},
    {"host_to_device_bidirectional_memcpy_ce", H, D, false, true, false, false},
    {"device_to_host_bidirectional_memcpy_ce", D, H, false, true, false, false},
    {"host_to_device_pageable_memcpy_ce", P, D, false, false, false, false},
    {"device_to_host_pageable_memcpy_ce", D, P, false, false, false, false},
    {"device_local_copy", D, D, false, false, false, false},
    {"device_local_copy_sm", D, D, true, false, false, true},
    {"device_to_device_memcpy_write_ce", D, D, false, false, true, true},
    {"device_to_device_memcpy_write_sm", D, D, true, false, true, false},
};

void enqueue(const Test& test, void* to, const void* from, size_t bytes, int copies, cudaStream_t stream) {
    while (copies--) {
        check(test.by_kernel ? launch_copy(to, from, bytes, stream) : cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream),
              "starting a copy");
    }
}

// `source` does the copying. It is `target` too, except in a peer test.
double measure(const Test& test, Device& source, Device& target, uint64_t seed) {
    bool with_host = test.from != D || test.to != D;
    size_t bytes = with_host ? source.host_bytes : std::min(source.device_bytes, target.device_bytes);
    if (test.peer) bytes = std::min(bytes, 2 * source.host_bytes);  // there are many pairs
    int copies = with_host ? 2 : 8;  // in each sample, which then lasts a few milliseconds
    void* from = source.buffer(test.from, 0);
    void* to = target.buffer(test.to, with_host ? 0 : 1);
    source.fill(test.from, from, bytes, seed);
    target.fill(test.to, to, bytes, 0);

    uint64_t back_seed = ~seed;
    if (test.both_ways) {  // more copies than are timed, so that they cover all of those
        void *back_from = source.buffer(test.to, 1), *back_to = source.buffer(test.from, 1);
        source.fill(test.to, back_from, bytes, back_seed);
        source.fill(test.from, back_to, bytes, 0);
        enqueue(test, back_to, back_from, bytes, 2 * kSamples * copies, source.stream(1));
    }
    source.use();
    // The samples queue up behind the warm-up, so the GPU never waits for the CPU between two events.
    enqueue(test, to, from, bytes, 1, source.stream());
    std::vector<Event> marks;
    marks.push_back(source.mark());
    for (int sample = 0; sample < kSamples; ++sample) {
        enqueue(test, to, from, bytes, copies, source.stream());
        marks.push_back(source.mark());
    }
    for (int which : {0, 1}) check(cudaStreamSynchronize(source.stream(which)), "copying");

    uint64_t wrong = target.count_wrong(test.to, to, bytes, seed);
    if (test.both_ways) wrong += source.count_wrong(test.from, source.buffer(test.from, 1), bytes, back_seed);
    if (wrong) throw Error(Failure::corruption, "data came back wrong in " + std::to_string(wrong) + " words");
    std::vector<double> samples;
    for (int sample = 0; sample < kSamples; ++sample) {
        samples.push_back(double(bytes) * copies / seconds_between(marks[sample], marks[sample + 1]) / 1e9);
    }
    return median(samples);
}

double measure_pair(const Test& test, Device& source, Device& target, uint64_t seed) {
    int possible = 0;
    if (&source != &target) check(cudaDeviceCanAccessPeer(&possible, source.index, target.index), "asking for peer access");
    if (!possible) return -1;
    source.use();
    cudaError_t status = cudaDeviceEnablePeerAccess(target.index, 0);
    // Inside a job, access that the job turned on must stay on, and no other may.
    if (status == cudaErrorPeerAccessAlreadyEnabled) cudaGetLastError();
    else check(status, "turning on peer access");
    std::shared_ptr<void> restore(nullptr, [&](void*) {
        if (status == cudaSuccess && cudaSetDevice(source.index) == cudaSuccess) cudaDeviceDisablePeerAccess(target.index);
    });
    return measure(test, source, target, seed);
}

// Any error names the GPUs and the test.
double measure_cell(const Test& test, Device& source, Device& target, uint64_t seed) {
    try {
        return test.peer ? measure_pair(test, source, target, seed) : measure(test, source, target, seed);
    } catch (const Error& error) {
        std::string where = "GPU " + std::to_string(source.index);
        if (test.peer) where += " to GPU " + std::to_string(target.index);
        throw Error(error.kind, where + ", " + test.name + ": " + error.what());
    }
}

std::unique_ptr<Device> open_device(int index, size_t bytes, const cpu_set_t& allowed) {
    try {
        return std::make_unique<Device>(index, bytes, allowed);
    } catch (const Error& error) {
        throw Error(error.kind, "GPU " + std::to_string(index) + ": " + error.what());
    }
}

Devices open_devices(const Options& options, const cpu_set_t& allowed, Report& report) {
    int count = 0;
    check(cudaGetDeviceCount(&count), "looking for a GPU and its driver");
    if (options.gpu >= count) {
        throw Error(Failure::usage, "there is no GPU " + std::to_string(options.gpu) + "; CUDA sees " + std::to_string(count));
    }
    // Making a context is most of a run's time, so they are made side by side.
    std::vector<std::future<std::unique_ptr<Device>>> opening;
    for (int index = 0; index < count; ++index) {
        if (options.gpu >= 0 && index != options.gpu) continue;
        opening.push_back(std::async(std::launch::async, open_device, index, options.bytes, allowed));
    }
    if (options.memory) known_answer(Unit::tensor);  // the CPU has time for its share meanwhile
    Devices devices;
    for (auto& each : opening) {
        devices.push_back(each.get());
        cudaDeviceProp properties;
        check(cudaGetDeviceProperties(&properties, devices.back()->index), "asking for the GPU's name");
        report.gpus.push_back({properties.name, devices.back()->pci});
    }
    return devices;
}

}  // namespace

std::vector<std::string> link_test_names(bool quick_only) {
    std::vector<std::string> names;
    for (const Test& test : kTests) {
        if (test.quick || !quick_only) names.push_back(test.name);
    }
    return names;
}

void measure_gpus(const Options& options, Report& report) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof allowed, &allowed);
    auto devices = open_devices(options, allowed, report);
    uint64_t seed = 0;
    for (const std::string& name : options.tests) {
        const Test* found = std::find_if(std::begin(kTests), std::end(kTests), [&](const Test& each) { return name == each.name; });
        if (found == std::end(kTests)) {
            sched_setaffinity(0, sizeof allowed, &allowed);
            run_check(name, options, devices, report);
            continue;
        }
        const Test& test = *found;
        Matrix matrix{name, std::vector<std::vector<double>>(test.peer ? devices.size() : 1)};
        double best = -1;
        for (size_t row = 0; row < matrix.rows.size(); ++row) {
            for (auto& device : devices) {
                if (!test.peer) device->bind(allowed);
                matrix.rows[row].push_back(measure_cell(test, test.peer ? *devices[row] : *device, *device, ++seed));
                best = std::max(best, matrix.rows[row].back());
            }
        }
        if (best < 0) report.waived.push_back(name);
        else report.matrices.push_back(matrix);
    }
}

}  // namespace probe
