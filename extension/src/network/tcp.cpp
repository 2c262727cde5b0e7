// Measures one TCP stream, and checks every byte of it.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <vector>

#include "network.h"

namespace network {
namespace {

// The stream repeats so many words. A prime, so that a piece which is lost or doubled shifts the rest.
constexpr size_t kStreamWords = 262139, kStreamBytes = 4 * kStreamWords;
constexpr double kSecondsOfSending = 0.6, kSecondsOfWarmUp = 0.15;

class Stream {
public:
    Stream(const Job& job, const Ring& ring) : job(job), ring(ring), words(kStreamWords), arrived(kStreamBytes) {
        Pattern pattern(job);
        for (size_t index = 0; index < kStreamWords; ++index) words[index] = pattern[index];
        int unsent = 1 << 18;  // a slow link would take long to empty a full buffer
        setsockopt(ring.next, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent, sizeof unsent);
    }

    void transfer(bool is_sending, bool is_receiving) {
        double end_of_sending = now() + kSecondsOfSending;
        while (is_sending || is_receiving) {
            pollfd states[] = {{is_sending ? ring.next : -1, POLLOUT, 0}, {is_receiving ? ring.previous : -1, POLLIN, 0}};
            if (poll(states, 2, int(job.patience() * 1000)) == 0) throw Failure{"dead", "the connection carries no data"};
            if (states[0].revents) is_sending = send_more(end_of_sending);
            if (states[1].revents) is_receiving = receive_more();
        }
    }

    double rate() const { return (received - received_in_warm_up) / (last_arrival - end_of_warm_up) / 1e9; }

private:
    const Job& job;
    const Ring& ring;
    std::vector<uint32_t> words;
    std::vector<char> arrived;
    size_t sent = 0, received = 0, received_in_warm_up = 0;
    double first_arrival = 0, end_of_warm_up = 0, last_arrival = 0;

    const char* bytes_at(size_t offset) const { return (const char*)words.data() + offset % kStreamBytes; }
    static size_t bytes_left_at(size_t offset) { return kStreamBytes - offset % kStreamBytes; }
    static Failure broken() { return {errno == ETIMEDOUT ? "dead" : "abandoned", std::strerror(errno)}; }

    bool send_more(double end) {
        ssize_t count = ::send(ring.next, bytes_at(sent), bytes_left_at(sent), MSG_DONTWAIT);
        if (count < 0 && errno != EAGAIN) throw broken();
        sent += count < 0 ? 0 : count;
        if (now() < end) return true;
        shutdown(ring.next, SHUT_WR);
        return false;
    }

    bool receive_more() {
        ssize_t count = recv(ring.previous, arrived.data(), bytes_left_at(received), 0);
        if (count < 0) throw broken();
        if (count == 0) {
            if (received == received_in_warm_up) throw Failure{"abandoned", "the partner sent too little to measure"};
            return false;
        }
        if (std::memcmp(arrived.data(), bytes_at(received), count))
            throw Failure{"wrong", "after " + std::to_string(received) + " right bytes"};
        last_arrival = now();
        if (!received) first_arrival = last_arrival;
        received += count;
        if (last_arrival < first_arrival + kSecondsOfWarmUp) {
            received_in_warm_up = received;
            end_of_warm_up = last_arrival;
        }
        return true;
    }
};

}  // namespace

double test_tcp(const Job& job, const Ring& ring) {
    Stream stream(job, ring);
    if (job.is_pair) {  // one way after the other, so that a slow direction shows by itself
        stream.transfer(job.position == 0, job.position == 1);
        stream.transfer(job.position == 1, job.position == 0);
    } else {
        ring.wait_for_all(job);
        stream.transfer(true, true);
    }
    return stream.rate();
}

}  // namespace network
