// Measures with NCCL, which is loaded at run time so that the node's own library and its plugins are the ones tested.
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "network.h"

namespace network {
namespace {

// What we use of NCCL's interface, which is the same in every release from 2.13 on.
struct Id {
    char bytes[128];
};
using Communicator = struct Opaque*;
constexpr int kUint32 = 3, kSum = 0, kRemoteError = 6;

class Nccl {
public:
    int (*get_version)(int*);
    int (*get_id)(Id*);
    int (*join)(Communicator*, int ranks, Id, int rank);
    int (*broadcast)(const void*, void*, size_t count, int type, int root, Communicator, cudaStream_t);
    int (*all_reduce)(const void*, void*, size_t count, int type, int operation, Communicator, cudaStream_t);
    int (*start_group)();
    int (*end_group)();
    int (*get_late_error)(Communicator, int*);
    bool is_transferring = false;

    explicit Nccl(const std::string& spare_library) {
        library = dlopen("libnccl.so.2", RTLD_NOW);
        if (!library && !access(spare_library.c_str(), F_OK)) library = dlopen(spare_library.c_str(), RTLD_NOW);
        if (!library) throw Failure{"error", std::string("NCCL cannot be loaded (") + dlerror() + "); send one with nccl="};
        find(get_version, "ncclGetVersion");
        find(get_id, "ncclGetUniqueId");
        find(join, "ncclCommInitRank");
        find(broadcast, "ncclBroadcast");
        find(all_reduce, "ncclAllReduce");
        find(start_group, "ncclGroupStart");
        find(end_group, "ncclGroupEnd");
        find(get_late_error, "ncclCommGetAsyncError");
        find(get_error_name, "ncclGetErrorString");
        find(get_last_error, "ncclGetLastError");
    }

    // Any other error may come from the node's setup, such as its limit on locked memory.
    void check(int code) const {
        if (!code) return;
        const char* outcome = code == kRemoteError && is_transferring ? "dead" : "error";
        throw Failure{outcome, std::string("NCCL: ") + get_error_name(code) + ": " + get_last_error(nullptr)};
    }

private:
    void* library;
    const char* (*get_error_name)(int);
    const char* (*get_last_error)(Communicator);

    template <typename Function>
    void find(Function& function, const char* name) {
        function = Function(dlsym(library, name));
        if (!function) throw Failure{"error", std::string("this node's NCCL lacks ") + name + "; it needs 2.13 or later"};
    }
};

void check(cudaError_t status) {
    if (status != cudaSuccess) throw Failure{"error", std::string("CUDA: ") + cudaGetErrorString(status)};
}

// One GPU in a test. The process ends with the test, which frees all this.
struct Rank {
    int gpu;
    void *input, *output;
    cudaStream_t stream;
    Communicator communicator = nullptr;

    Rank(int gpu, size_t bytes) : gpu(gpu) {
        check(cudaSetDevice(gpu));
        check(cudaMalloc(&input, bytes));
        check(cudaMalloc(&output, bytes));
        check(cudaStreamCreate(&stream));
    }
};

class Test {
public:
    Test(const Job& job, const Ring& ring, const std::string& spare_library)
        : job(job), ring(ring), nccl(spare_library), pattern(job), words(job.bytes / 4) {
        int gpus = 1;
        if (!job.is_pair) check(cudaGetDeviceCount(&gpus));
        for (int index = 0; index < gpus; ++index) {
            ranks.emplace_back(job.is_pair ? job.gpu : index, job.bytes);
            // In the collective each rank adds its own number, so that a part which is left out changes the sum.
            uint32_t own = job.is_pair ? 0 : job.first_rank + index;
            for (size_t word = 0; word < words.size(); ++word) words[word] = pattern[word] + own;
            check(cudaMemcpy(ranks.back().input, words.data(), job.bytes, cudaMemcpyHostToDevice));
        }
        join_communicator();
    }

    double measure_pair() {
        double rate = 0;
        for (int sender = 0; sender < 2; ++sender) {
            if (sender == job.position) send_on_request();
            else rate = request_until_steady();
        }
        return rate;
    }

    double measure_collective() {
        constexpr int kRepeats = 5;
        reduce(1);
        ring.wait_for_all(job);
        double seconds = reduce(kRepeats);
        return kRepeats * job.bytes / seconds / 1e9 * 2 * (job.ranks - 1) / job.ranks;
    }

private:
    // The receiver asks for `repeats` broadcasts of `words` each. No repeats ends the direction.
    struct Request {
        size_t words, repeats;
    };

    const Job& job;
    const Ring& ring;
    Nccl nccl;
    Pattern pattern;
    std::vector<uint32_t> words;
    std::vector<Rank> ranks;

    void join_communicator() {
        Id id;
        if (job.position == 0) nccl.check(nccl.get_id(&id));
        else ring.receive(&id, sizeof id);
        if (job.position + 1 < job.nodes) ring.send(&id, sizeof id);
        nccl.check(nccl.start_group());
        for (size_t index = 0; index < ranks.size(); ++index) {
            check(cudaSetDevice(ranks[index].gpu));
            nccl.check(nccl.join(&ranks[index].communicator, job.ranks, id, job.first_rank + index));
        }
        nccl.check(nccl.end_group());
        nccl.is_transferring = true;
    }

    // A blocking wait would never end if the link has failed.
    void wait_for_gpus() {
        for (const Rank& rank : ranks) {
            cudaError_t status;
            while ((status = cudaStreamQuery(rank.stream)) == cudaErrorNotReady) {
                int error = 0;
                nccl.check(nccl.get_late_error(rank.communicator, &error));
                nccl.check(error);
                usleep(50);
            }
            check(status);
        }
    }

    void clear_outputs() {
        for (const Rank& rank : ranks) {
            check(cudaSetDevice(rank.gpu));
            check(cudaMemsetAsync(rank.output, 0, job.bytes, rank.stream));
        }
        wait_for_gpus();
    }

    void check_outputs(size_t count, uint32_t factor, uint32_t addend) {
        for (const Rank& rank : ranks) {
            check(cudaMemcpy(words.data(), rank.output, 4 * count, cudaMemcpyDeviceToHost));
            for (size_t word = 0; word < count; ++word) {
                if (words[word] == factor * pattern[word] + addend) continue;
                throw Failure{"wrong", "at byte " + std::to_string(4 * word) + " on GPU " + std::to_string(rank.gpu)};
            }
        }
    }

    // A broadcast between two ranks fills the link one way. ncclSend uses fewer channels, and may get half as much.
    void broadcast(Request request, int sender) {
        const Rank& rank = ranks[0];
        void* buffer = sender == job.position ? rank.input : rank.output;
        for (size_t turn = 0; turn < request.repeats; ++turn)
            nccl.check(nccl.broadcast(buffer, buffer, request.words, kUint32, sender, rank.communicator, rank.stream));
        wait_for_gpus();
    }

    void send_on_request() {
        for (Request request; ring.receive(&request, sizeof request), request.repeats;) broadcast(request, job.position);
    }

    double time_request(Request request) {
        clear_outputs();
        double start = now();
        ring.send(&request, sizeof request);
        broadcast(request, 1 - job.position);
        double seconds = now() - start;
        check_outputs(request.words, 1, 0);
        return seconds;
    }

    // Links differ a thousandfold, so the amount grows until it takes long enough to time.
    double request_until_steady() {
        constexpr double kLeastSeconds = 0.4;
        Request request{std::min(words.size(), size_t(1) << 18), 1};
        time_request(request);  // this makes NCCL's connections
        double seconds;
        while ((seconds = time_request(request)) < kLeastSeconds) {
            size_t total = request.words * request.repeats * std::min(1.5 * kLeastSeconds / seconds, 8.0);
            request.repeats = (total + words.size() - 1) / words.size();
            request.words = total / request.repeats / 1024 * 1024;
        }
        Request end{0, 0};
        ring.send(&end, sizeof end);
        return 4.0 * request.words * request.repeats / seconds / 1e9;
    }

    double reduce(int repeats) {
        clear_outputs();
        double start = now();
        for (int turn = 0; turn < repeats; ++turn) {
            nccl.check(nccl.start_group());
            for (const Rank& rank : ranks)
                nccl.check(nccl.all_reduce(rank.input, rank.output, words.size(), kUint32, kSum, rank.communicator, rank.stream));
            nccl.check(nccl.end_group());
        }
        wait_for_gpus();
        double seconds = now() - start;
        check_outputs(words.size(), job.ranks, uint64_t(job.ranks) * (job.ranks - 1) / 2);
        return seconds;
    }
};

}  // namespace

double test_nccl(const Job& job, const Ring& ring, const std::string& spare_library) {
    // NCCL would wait for ever for a node that has given up.
    static std::atomic<bool> has_measured{false};
    std::thread([ring] {
        ring.wait_for_a_leaver();
        if (!has_measured) end_test({"abandoned", "the partner ended its test"});
    }).detach();
    Test test(job, ring, spare_library);
    double rate = job.is_pair ? test.measure_pair() : test.measure_collective();
    has_measured = true;
    ring.wait_for_all(job);  // a node that left early could cut off data that is still on its way
    return rate;
}

std::string describe_gpus(const std::string& spare_library) {
    int gpus = 0, version = 0;
    check(cudaGetDeviceCount(&gpus));
    Nccl(spare_library).get_version(&version);
    std::string lines = "doit-cuda: version " + std::to_string(version) + "\n";
    for (int gpu = 0; gpu < gpus; ++gpu) {
        char address[32];
        cudaDeviceProp properties;
        check(cudaDeviceGetPCIBusId(address, sizeof address, gpu));
        check(cudaGetDeviceProperties(&properties, gpu));
        lines += std::string("doit-cuda: gpu ") + address + " " + properties.name + "\n";
    }
    return lines;
}

}  // namespace network
