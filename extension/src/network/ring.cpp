// Connects a node to its two neighbours in a test, and to nobody else.
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <vector>

#include "network.h"

namespace network {
namespace {

constexpr size_t kMostCallers = 64;
constexpr double kSecondsBetweenTries = 0.5;

std::string to_text(const sockaddr* address) {
    char text[NI_MAXHOST] = "";
    socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    getnameinfo(address, size, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
    return text;
}

struct Address {
    std::string interface, text;
};

// IPv4 comes first. An IPv6 address that holds only on its own link means nothing to a peer.
std::vector<Address> list_own_addresses() {
    ifaddrs* all = nullptr;
    getifaddrs(&all);
    std::vector<Address> addresses;
    for (int family : {AF_INET, AF_INET6}) {
        for (ifaddrs* each = all; each; each = each->ifa_next) {
            if (!each->ifa_addr || each->ifa_addr->sa_family != family) continue;
            std::string text = to_text(each->ifa_addr);
            if (text.find('%') == std::string::npos) addresses.push_back({each->ifa_name, text});
        }
    }
    freeifaddrs(all);
    return addresses;
}

// Returns a socket on a free port of that address, or -1.
int bind_to(const std::string& address) {
    addrinfo wanted{}, *found = nullptr;
    wanted.ai_flags = AI_NUMERICHOST;
    wanted.ai_socktype = SOCK_STREAM;
    if (getaddrinfo(address.c_str(), "0", &wanted, &found)) return -1;
    int made = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK, 0), off = 0;
    if (found->ai_family == AF_INET6) setsockopt(made, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (made >= 0 && bind(made, found->ai_addr, found->ai_addrlen)) {
        close(made);
        made = -1;
    }
    freeaddrinfo(found);
    return made;
}

// Calls the next node on each of its addresses, and shows the token on the first that answers.
class Call {
public:
    int accepted = -1;
    int error = ETIMEDOUT;

    Call(const Job& job, const Listener& listener) : job(job), source(listener.address) {
        addrinfo wanted{};
        wanted.ai_socktype = SOCK_STREAM;
        if (int code = getaddrinfo(job.host.c_str(), job.port.c_str(), &wanted, &addresses))
            throw Failure{"error", "the name " + job.host + " is not known here: " + gai_strerror(code) + "; set interface="};
    }

    void advance() {
        if (accepted >= 0) return;
        if (connected < 0 && now() >= next_try) try_again();
        for (size_t index = 0; connected < 0 && index < tries.size(); ++index) check_try(tries[index]);
        char answer;
        if (connected >= 0 && recv(connected, &answer, 1, MSG_DONTWAIT) == 1) accepted = connected;
    }

    // Whether something at the other end, or a rule at this one, has said no. The link is then not to blame.
    bool was_turned_away() const { return connected >= 0 || error == ECONNREFUSED || error == EACCES || error == EPERM; }

private:
    const Job& job;
    std::string source;
    addrinfo* addresses = nullptr;
    // A socket for each address, or -1 after a failure.
    std::vector<int> tries;
    double next_try = 0;
    int connected = -1;

    void try_again() {
        size_t index = 0;
        for (addrinfo* each = addresses; each; each = each->ai_next, ++index) {
            if (index == tries.size()) tries.push_back(-1);
            int& attempt = tries[index];
            if (attempt >= 0) continue;
            attempt = source.empty() ? socket(each->ai_family, SOCK_STREAM | SOCK_NONBLOCK, 0) : bind_to(source);
            if (attempt >= 0 && connect(attempt, each->ai_addr, each->ai_addrlen) && errno != EINPROGRESS) give_up(attempt, errno);
        }
        next_try = now() + kSecondsBetweenTries;
    }

    void check_try(int& attempt) {
        pollfd state{attempt, POLLOUT, 0};
        if (poll(&state, 1, 0) < 1) return;
        if (::send(attempt, job.token.data(), kTokenSize, 0) == kTokenSize) connected = attempt;
        else give_up(attempt, errno);
    }

    void give_up(int& attempt, int reason) {
        error = reason;
        close(attempt);
        attempt = -1;
    }
};

// Waits for the caller that knows the token. A stranger gets no byte, and holds up nobody.
class Reception {
public:
    int accepted = -1;

    Reception(const Job& job, const Listener& listener) : job(job), listener(listener) {}
    ~Reception() {
        for (int caller : callers) close(caller);
    }

    void advance() {
        if (accepted >= 0) return;
        if (int caller = accept(listener.socket, nullptr, nullptr); caller >= 0) callers.push_back(caller);
        for (size_t index = callers.size(); index-- && accepted < 0;) {
            char token[kTokenSize];
            int caller = callers[index];
            bool has_spoken = recv(caller, token, kTokenSize, MSG_DONTWAIT | MSG_PEEK) == kTokenSize;
            if (!has_spoken && callers.size() - index <= kMostCallers) continue;
            callers.erase(callers.begin() + index);
            if (has_spoken && !job.token.compare(0, kTokenSize, token, kTokenSize)) welcome(caller);
            else close(caller);
        }
    }

private:
    const Job& job;
    const Listener& listener;
    std::vector<int> callers;

    void welcome(int caller) {
        char token[kTokenSize];
        recv(caller, token, kTokenSize, 0);
        ::send(caller, "!", 1, 0);
        accepted = caller;
    }
};

const Failure kAbandoned{"abandoned", "the partner ended its test"};

}  // namespace

Listener listen_on(const std::string& interface) {
    Listener listener{-1, 0, ""};
    if (interface.empty()) {
        listener.socket = bind_to("::");
        if (listener.socket < 0) listener.socket = bind_to("0.0.0.0");
    } else {
        for (const Address& each : list_own_addresses())
            if (each.interface == interface && listener.address.empty()) listener.address = each.text;
        if (listener.address.empty())
            throw Failure{"error", "this node has no interface " + interface + " with an address; `ip address` lists them"};
        listener.socket = bind_to(listener.address);
    }
    sockaddr_in6 bound{};  // IPv4 has its port in the same place
    socklen_t size = sizeof bound;
    if (listener.socket < 0 || listen(listener.socket, SOMAXCONN) || getsockname(listener.socket, (sockaddr*)&bound, &size))
        throw Failure{"error", std::string("cannot listen: ") + std::strerror(errno)};
    listener.port = ntohs(bound.sin6_port);
    return listener;
}

Ring join_ring(const Job& job, const Listener& listener) {
    Call call(job, listener);
    Reception reception(job, listener);
    for (double end = now() + job.patience(); (call.accepted < 0 || reception.accepted < 0) && now() < end; usleep(1000)) {
        call.advance();
        reception.advance();
    }
    if (call.accepted < 0) {
        // If the previous node could call us, the link carries packets both ways.
        bool is_link_alive = call.was_turned_away() || reception.accepted >= 0;
        throw Failure{is_link_alive ? "blocked" : "unreachable", "cannot connect to " + job.host + ": " + std::strerror(call.error)};
    }
    if (reception.accepted < 0) throw Failure{"abandoned", "the partner did not connect"};
    int on = 1;
    setsockopt(call.accepted, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return {call.accepted, reception.accepted};
}

void Ring::send(const void* data, size_t size) const {
    if (::send(next, data, size, 0) != ssize_t(size)) throw kAbandoned;
}

void Ring::receive(void* data, size_t size) const {
    if (recv(previous, data, size, MSG_WAITALL) != ssize_t(size)) throw kAbandoned;
}

void Ring::wait_for_all(const Job& job) const {
    char baton = 0;
    for (int lap = 0; lap < 2; ++lap) {  // the first lap finds that all are here, and the second says so
        if (job.position == 0) send(&baton, 1);
        receive(&baton, 1);
        if (job.position != 0) send(&baton, 1);
    }
}

void Ring::wait_for_a_leaver() const {
    pollfd states[] = {{next, POLLRDHUP, 0}, {previous, POLLRDHUP, 0}};
    while (poll(states, 2, -1) < 1) continue;
}

std::string Ring::find_interface() const {
    sockaddr_storage own{};
    socklen_t size = sizeof own;
    getsockname(next, (sockaddr*)&own, &size);
    for (const Address& each : list_own_addresses())
        if (each.text == to_text((sockaddr*)&own)) return each.interface;
    return "";
}

}  // namespace network
