// Takes one test a line on standard input, and prints its result. _run/network/agent.py is the other side.
// Each test runs in a process of its own, which is killed when its time is up. The program ends with its input.
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "network.h"

namespace network {
namespace {

// doit-cuda sends an empty line far more often. A connection can break without a word, and must not leave us running.
constexpr double kLongestSilence = 120;
constexpr int kMostLogLines = 60;

struct Options {
    bool cpu = false;
    std::string interface, spare_library;
    double seconds_to_start = 60;
};

class Orders {
public:
    // Waits for input, or until `other` can be read, which it then returns true for.
    bool wait(int other, double until) {
        pollfd states[] = {{STDIN_FILENO, POLLIN, 0}, {other, POLLIN, 0}};
        poll(states, 2, until - now() < 1 ? 10 : 1000);
        if (states[0].revents) {
            char block[4096];
            ssize_t count = read(STDIN_FILENO, block, sizeof block);
            if (count <= 0) _exit(0);
            unread.append(block, count);
            last_heard = now();
        }
        if (now() > last_heard + kLongestSilence) _exit(2);
        return states[1].revents;
    }

    std::string take_line() {
        size_t end;
        while ((end = unread.find('\n')) == std::string::npos) wait(-1, now() + kLongestSilence);
        std::string line = unread.substr(0, end);
        unread.erase(0, end + 1);
        return line;
    }

private:
    std::string unread;
    double last_heard = now();
};

Job read_job(const std::string& line) {
    Job job;
    char kind[16], token[kTokenSize + 1], host[256], port[8];
    int fields = std::sscanf(line.c_str(), "%15s %32s %d %d %255s %7s %lf %d %d %d %zu", kind, token, &job.position,
                             &job.nodes, host, port, &job.seconds, &job.gpu, &job.first_rank, &job.ranks, &job.bytes);
    if (fields != 11 || std::strlen(token) != kTokenSize) throw Failure{"error", "this is no test: " + line};
    job.is_pair = !std::strcmp(kind, "pair");
    job.token = token;
    job.host = host;
    job.port = port;
    return job;
}

std::string to_result(Failure failure) {
    for (char& letter : failure.cause) letter = letter == '\n' ? ' ' : letter;
    return std::string("doit-cuda: result ") + failure.outcome + " " + failure.cause + "\n";
}

// NCCL's log says which transport and adapter it took, and what went wrong.
void print_log(int file) {
    FILE* log = fdopen(file, "r");
    std::rewind(log);
    char line[2000];
    int count = 0;
    while (count < kMostLogLines && std::fgets(line, sizeof line, log)) {
        bool is_channel = std::strstr(line, "Channel 00/") && std::strstr(line, " via ");
        bool is_device = std::strstr(line, " : Using") || std::strstr(line, "virtual device");
        if (!(is_channel || is_device || std::strstr(line, "WARN"))) continue;
        std::printf("doit-cuda: log %.*s\n", int(std::strcspn(line, "\n")), line);
        ++count;
    }
    std::fclose(log);
}

int answer_pipe = -1;

// _exit, as CUDA's teardown may hang. Of two threads, the first one answers.
[[noreturn]] void answer_and_exit(const std::string& answer) {
    static std::atomic_flag has_answered = ATOMIC_FLAG_INIT;
    while (has_answered.test_and_set()) pause();
    _exit(write(answer_pipe, answer.data(), answer.size()) < 0);
}

// Returns what `work` returns in a child process, or the result line that says why it did not.
template <typename Work>
std::string run_apart(Orders& orders, double seconds, Work work) {
    int ends[2], log = memfd_create("log", 0);
    pid_t parent = getpid(), child = log < 0 || pipe(ends) ? -1 : fork();
    if (child < 0) throw Failure{"error", std::string("cannot start a test: ") + std::strerror(errno)};
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent) _exit(0);
        dup2(log, STDOUT_FILENO);
        answer_pipe = ends[1];
        try {
            answer_and_exit(work());
        } catch (const Failure& failure) {
            end_test(failure);
        }
    }
    close(ends[1]);
    std::string answer;
    bool has_ended = false;
    for (double end = now() + seconds; !has_ended && now() < end;) {
        if (!orders.wait(ends[0], end)) continue;
        char block[4096];
        ssize_t count = read(ends[0], block, sizeof block);
        has_ended = count <= 0;
        answer.append(block, has_ended ? 0 : count);
    }
    if (!has_ended) kill(child, SIGKILL);
    close(ends[0]);
    print_log(log);
    if (!answer.empty()) return answer;
    if (has_ended) return to_result({"error", "the test crashed or was killed"});
    return to_result({"hung", "it was stopped after " + std::to_string(int(seconds)) + " s"});
}

// NCCL takes its settings from the environment first, and then from these files.
void set_unless_the_site_has(const std::string& name, const std::string& value) {
    const char *named = getenv("NCCL_CONF_FILE"), *home = getenv("HOME");
    std::string users = named && *named ? named : std::string(home ? home : "") + "/.nccl.conf";
    bool is_set = false;
    for (const char* path : {users.c_str(), "/etc/nccl.conf"}) {
        FILE* file = std::fopen(path, "r");
        for (char line[2000]; file && std::fgets(line, sizeof line, file);) is_set |= !std::string(line).find(name + "=");
        if (file) std::fclose(file);
    }
    if (!is_set) setenv(name.c_str(), value.c_str(), 0);
}

std::string run_test(const Job& job, const Listener& listener, const Options& options) {
    Ring ring = join_ring(job, listener);
    std::string interface = ring.find_interface();
    if (!options.interface.empty()) setenv("NCCL_SOCKET_IFNAME", ("=" + options.interface).c_str(), 1);
    else if (!interface.empty()) set_unless_the_site_has("NCCL_SOCKET_IFNAME", "=" + interface);
    double rate = options.cpu ? test_tcp(job, ring) : test_nccl(job, ring, options.spare_library);
    return "doit-cuda: result ok " + std::to_string(rate) + " " + interface + "\n";
}

void prepare_nccl() {
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_SUBSYS", "INIT,NET", 1);
    setenv("NCCL_DEBUG_FILE", "/dev/stdout", 1);
    unsetenv("NCCL_COMM_ID");  // that is a job's own meeting place
    setenv("NCCL_RAS_ENABLE", "0", 1);  // that service would answer anyone on the node
    set_unless_the_site_has("NCCL_MNNVL_ENABLE", "0");  // the adapters, and not a rack's NVLink
    set_unless_the_site_has("NCCL_IB_TIMEOUT", "18");   // a dead link then shows in 8 s, and not in 30
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
}

[[noreturn]] void serve(const Options& options) {
    Orders orders;
    Listener listener = listen_on(options.interface);
    if (!options.cpu) {
        prepare_nccl();
        std::fputs(run_apart(orders, options.seconds_to_start, [&] { return describe_gpus(options.spare_library); }).c_str(), stdout);
    }
    std::printf("doit-cuda: ready %d %s\n", listener.port, listener.address.c_str());
    while (!std::fflush(stdout)) {
        std::string line = orders.take_line();
        if (line.empty()) continue;
        Job job = read_job(line);
        std::fputs(run_apart(orders, job.seconds, [&] { return run_test(job, listener, options); }).c_str(), stdout);
    }
    _exit(2);
}

}  // namespace

void end_test(const Failure& failure) { answer_and_exit(to_result(failure)); }

}  // namespace network

int main(int count, char** arguments) {
    network::Options options;
    for (int index = 1; index < count; ++index) {
        std::string word = arguments[index];
        bool has_value = index + 1 < count;
        if (word == "--cpu") {
            options.cpu = true;
        } else if (word == "--interface" && has_value) {
            options.interface = arguments[++index];
        } else if (word == "--nccl" && has_value) {
            options.spare_library = arguments[++index];
        } else if (word == "--seconds" && has_value) {
            options.seconds_to_start = std::atof(arguments[++index]);
        } else {
            std::fputs("`doit network` starts this program on each node, and tells it what to test.\n", stderr);
            return 3;
        }
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);  // a child that hangs in the driver cannot be waited for
    try {
        network::serve(options);
    } catch (const network::Failure& failure) {
        std::fprintf(stderr, "ERROR: %s\n", failure.cause.c_str());
        return 2;
    }
}
