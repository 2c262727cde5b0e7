// The program that `doit network` runs on each node. It measures, and doit-cuda gives the verdict.
#pragma once

#include <time.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace network {

// Ends a test. `outcome` is a word that _run/network/rounds.py knows.
struct Failure {
    const char* outcome;
    std::string cause;
};

constexpr size_t kTokenSize = 32;

// One test, among nodes that form a ring. A pair is a ring of two.
struct Job {
    bool is_pair;
    // Only the nodes of this test know the token. It also seeds the data.
    std::string token;
    int position, nodes;
    // Where the next node of the ring listens.
    std::string host, port;
    double seconds;
    // For a pair: the GPU to use.
    int gpu;
    // For the collective: the rank of this node's first GPU, the number of all GPUs, and the size of each one's data.
    int first_rank, ranks;
    size_t bytes;

    // How long a connection may take, or carry nothing, before the link counts as dead.
    double patience() const { return seconds / 3 < 10 ? seconds / 3 : 10; }
};

struct Listener {
    int socket;
    int port;
    // That of the interface that the user has named, or "".
    std::string address;
};

// The connections to the next node and from the previous one.
struct Ring {
    int next = -1, previous = -1;

    void send(const void* data, size_t size) const;
    void receive(void* data, size_t size) const;
    // Returns when every node has called it.
    void wait_for_all(const Job& job) const;
    // Returns when a neighbour has ended its test.
    void wait_for_a_leaver() const;
    std::string find_interface() const;
};

inline double now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// The test's data, in which no two words are the same.
struct Pattern {
    uint32_t seed = 0;

    explicit Pattern(const Job& job) {
        for (char letter : job.token) seed = seed * 31 + letter;
    }
    uint32_t operator[](size_t index) const { return (uint32_t(index) + seed) * 2654435761u; }
};

// main.cpp. Any thread of a test may end that test.
[[noreturn]] void end_test(const Failure& failure);

// ring.cpp
Listener listen_on(const std::string& interface);
Ring join_ring(const Job& job, const Listener& listener);

// tcp.cpp and nccl.cpp. A test returns GB/s: what this node received, or for NCCL's collective the bus bandwidth.
double test_tcp(const Job& job, const Ring& ring);
double test_nccl(const Job& job, const Ring& ring, const std::string& spare_library);
// Returns a line for NCCL's version and for each GPU.
std::string describe_gpus(const std::string& spare_library);

}  // namespace network
