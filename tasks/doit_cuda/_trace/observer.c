// Preloaded into every program of a build. It logs what each one reads, looks for, lists, writes, starts and asks for;
// events.py reads the log. It takes itself out of the environment and puts itself back for each new program,
// so no build can see it or drop it.
//
// A driver is make, Ninja or a Python backend. Each program that a driver starts first asks job_server.py whether it
// need run at all, and the driver tells that server when the program has ended. Every program also tells the
// server before it changes a file that is older than the build, which may be the user's work. In a build that
// runs in the user's source, make asks whether such a file is a product, and then gets an old time for it.
//
// While a variable names nvcc's launcher, nvcc starts that in its own place. The launcher's reads and writes are those
// of a cache, so they are not logged until it calls doit_cuda_resume_observing. The programs that it starts are observed.
//
// Offline, no program may connect to a network address or look up a host. While a variable names our folder for fetches,
// `git clone` waits for the server, which leads it to a mirror, and CMake's file(DOWNLOAD) goes through download.cmake.
//
// An event is its process's token, a letter, and fields, each ended by a NUL, and then \036 and a NUL.
// observer.py compiles this file, and defines LONG_AGO, in seconds.
// Nothing here allocates memory: these functions are called from inside allocators, and after vfork.
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <linux/fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
// Not libc's own <fcntl.h>, <sys/stat.h> and <unistd.h>, whose declarations of what we define differ by version.
#include <asm/stat.h>

extern char** environ;
extern const ElfW(Ehdr) __ehdr_start;
long syscall(long, ...);

#define VARIABLE "_DOIT_CUDA_OBSERVER="  // TOKEN:SOCKET:LIBRARY:START:FLAGS:LOG
#define LAUNCHER "_DOIT_CUDA_LAUNCHER"
#define FETCHES "_DOIT_CUDA_FETCHES"
#define DOWNLOAD_SCRIPT "_DOIT_CUDA_DOWNLOAD_SCRIPT"
#define PRELOAD "LD_PRELOAD="
// AddressSanitizer would refuse to start behind another preloaded library.
#define SANITIZER "ASAN_OPTIONS=verify_asan_link_order=0:"
#define SYSTEM_LIBRARIES "/usr/local/lib:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib"
#define NEXT(name, type, ...) ((type(*)(__VA_ARGS__))dlsym(RTLD_NEXT, name))
#define ALSO_AS(other, name) extern __typeof(name) other __attribute__((alias(#name)))
#define STARTS(text, prefix) (!strncmp(text, prefix, sizeof prefix - 1))

enum {
    PROCESS = 'P', STARTING = 'X', NOT_STARTED = 'x', VARIABLE_ASKED = 'V', NETWORK = 'N', LINK_TARGET = 'Y', CHILD_KILLED = 'Z',
    REFUSED = 'U',
    // A small letter means that the path was not there before.
    READ = 'R', LOAD = 'O', STAT = 'S', ACCESS = 'A', LINK = 'K', RESOLVE = 'Q', LIST = 'L', WALK = 'T', GLOB = 'G',
    WRITE = 'W', APPEND = 'B', RENAMED = 'M', MAKE_FOLDER = 'D',
};
// The first letter of a token, and the server's answers.
enum { IS_JOB = 'J', IS_DRIVER = 'D', IS_LAUNCHER = 'L', IS_PART = '-', REPLAYED = 'R', FAILED = 'F', LOOKS_OLD = 'O' };
enum { FIRST_FD = 900, MOST_FIELDS = 256, TOKEN_SIZE = 64, X_OK = 1, R_OK = 4 };

static int state;  // 0 before `start`, then 1 if we observe, or -1
static int log_fd = -1, is_driver, is_make, is_ninja, is_ccache, is_cmake, is_sccache, is_launcher;
static int is_offline, is_in_users_source;  // the flags
static uint64_t start_time;  // of the build, in nanoseconds
static char token[2 * TOKEN_SIZE], settings[2 * PATH_MAX], library[PATH_MAX];
static const char* log_path;
static struct {
    unsigned short family;
    char name[108];
} server = {1};  // AF_UNIX. The name starts with a NUL, and so is no file.

static char* hex(char* end, uint64_t number) {
    do *end++ = "0123456789abcdef"[number & 15];
    while (number >>= 4);
    *end = 0;
    return end;
}

static char** find_variable(char** env, const char* name, size_t length) {
    for (; env && *env; ++env) {
        if (!strncmp(*env, name, length) && (*env)[length] == '=') return env;
    }
    return 0;
}

static void open_log(void) {
    // High up, where no program counts on a free number.
    int low = syscall(SYS_openat, AT_FDCWD, log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    int high = low < 0 ? -1 : syscall(SYS_fcntl, low, F_DUPFD_CLOEXEC, FIRST_FD);
    if (high >= 0) syscall(SYS_close, low);
    log_fd = high < 0 ? low : high;
}

static void send(char letter, const char* const* fields, int count) {
    if (is_launcher && letter != PROCESS && letter != STARTING && letter != NOT_STARTED) return;
    char head[2] = {letter, 0};
    struct iovec parts[count + 3];
    parts[0] = (struct iovec){token, strlen(token) + 1};
    parts[1] = (struct iovec){head, 1};
    for (int index = 0; index < count; ++index) {
        parts[index + 2] = (struct iovec){(char*)fields[index], strlen(fields[index]) + 1};
    }
    parts[count + 2] = (struct iovec){"\036", 2};
    if (syscall(SYS_writev, log_fd, parts, count + 3) < 0 && errno == EBADF) {  // the program has closed all its files
        open_log();
        syscall(SYS_writev, log_fd, parts, count + 3);
    }
    if (log_fd >= 0 && log_fd < FIRST_FD) {  // its limit of open files is low
        syscall(SYS_close, log_fd);
        log_fd = -1;
    }
}

static void remove_variable(char** place) {
    while ((place[0] = place[1])) ++place;
}

static void start(void) {
    char** ours = find_variable(environ, VARIABLE, sizeof VARIABLE - 2);
    if (!ours) {
        state = environ ? -1 : 0;
        return;
    }
    state = -1;
    const char *given = *ours + sizeof VARIABLE - 1, *first = strchr(given, ':');
    if (!first || first - given >= TOKEN_SIZE || strlen(first) >= sizeof settings) return;
    const char *second = strchr(strcpy(settings, first) + 1, ':'), *third = second ? strchr(second + 1, ':') : 0;
    if (!third || second - settings >= sizeof server.name || third - second >= PATH_MAX) return;
    hex(stpcpy(mempcpy(token, given, first - given), "."), syscall(SYS_getpid));
    memcpy(server.name + 1, settings + 1, second - settings - 1);
    memcpy(library, second + 1, third - second - 1);
    for (log_path = third + 1; *log_path && *log_path != ':'; ++log_path) start_time = 10 * start_time + *log_path - '0';
    if (strlen(log_path) < 4) return;
    is_offline = log_path[1] == '1';
    is_in_users_source = log_path[2] == '1';
    log_path += 4;
    remove_variable(ours);
    if (*environ && STARTS(*environ, SANITIZER)) remove_variable(environ);
    char** preload = find_variable(environ, PRELOAD, sizeof PRELOAD - 2);
    char* last = preload ? strstr(*preload, library) : 0;
    if (last && last == *preload + sizeof PRELOAD - 1 && !last[strlen(library)]) remove_variable(preload);
    else if (last && !last[strlen(library)]) last[-1] = 0;
    open_log();
    is_launcher = *token == IS_LAUNCHER;
    state = 1;
}

static int observing(void) {
    if (!state) start();
    return state > 0;
}

static void note_text(char letter, const char* text) {
    int saved = errno;
    if (observing()) send(letter, &text, 1);
    errno = saved;
}

// `to` has room for PATH_MAX characters and a NUL. Returns the length, or -1.
static long path_of_open_file(int file, char* to) {
    char link[40], *digit = link + sizeof link - 1;
    for (*digit = 0; file || !*digit; file /= 10) *--digit = '0' + file % 10;
    long length = syscall(SYS_readlinkat, AT_FDCWD, memcpy(digit - 14, "/proc/self/fd/", 14), to, PATH_MAX);
    to[length > 0 ? length : 0] = 0;
    return length;
}

// `folder` is what a relative path starts from.
static void note(char letter, int folder, const char* path) {
    if (!path || !*path || !observing()) return;
    int saved = errno;
    char whole[2 * PATH_MAX + 1];
    if (*path != '/' && strlen(path) < PATH_MAX) {
        long length = folder == AT_FDCWD ? syscall(SYS_getcwd, whole, PATH_MAX) - 1 : path_of_open_file(folder, whole);
        if (length > 0) {
            strcpy(stpcpy(whole + length, "/"), path);
            path = whole;
        }
    }
    if (*path == '/') send(letter, &path, 1);
    errno = saved;
}

static long noted(char letter, int folder, const char* path, long result) {
    if (result >= 0 || errno != EFAULT) note(result < 0 ? letter | 32 : letter, folder, path);
    return result;
}

static int with_arguments(const char** fields, int count, char* const* arguments) {
    while (arguments && *arguments && count < MOST_FIELDS) fields[count++] = *arguments++;
    return count;
}

// Sends a message, and waits until the server has dealt with it. Returns the answer, or 0 if there is none.
static char tell_server(const char* message) {
    int saved = errno, connection = syscall(SYS_socket, server.family, 1 | O_CLOEXEC, 0);  // SOCK_STREAM
    char answer = 0;
    long result;
    while ((result = syscall(SYS_connect, connection, &server, 3 + strlen(server.name + 1))) < 0 && errno == EINTR) {}
    if (!result && syscall(SYS_sendto, connection, message, strlen(message), 0x4000, 0, 0) > 0) {  // MSG_NOSIGNAL
        while (syscall(SYS_read, connection, &answer, 1) < 0 && errno == EINTR) {}
    }
    syscall(SYS_close, connection);
    errno = saved;
    return answer;
}

// Logs each place in a search path where a file is looked for, up to the first that has it, which is left in `found`.
static int search(const char* folders, const char* name, int mode, char* found) {
    while (strlen(name) < NAME_MAX) {
        const char* colon = strchrnul(folders, ':');
        if (colon - folders < PATH_MAX) {
            strcpy(stpcpy(mempcpy(found, folders, colon - folders), colon > folders ? "/" : ""), name);
            if (!noted(ACCESS, AT_FDCWD, found, syscall(SYS_faccessat, AT_FDCWD, found, mode))) return 1;
        }
        if (!*colon) break;
        folders = colon + 1;
    }
    return 0;
}

static int note_library(struct dl_phdr_info* loaded, size_t size, void* unused) {
    const char* slash = strrchr(loaded->dlpi_name, '/');
    if (!slash || !strcmp(loaded->dlpi_name, library)) return 0;
    note(LOAD, AT_FDCWD, loaded->dlpi_name);
    char **folders = find_variable(environ, "LD_LIBRARY_PATH", 15), found[PATH_MAX + NAME_MAX + 2];
    if (folders && (*folders)[16]) search(*folders + 16, slash + 1, 0, found);
    return 0;
}

int execve(const char* path, char* const* arguments, char* const* env);
char* getenv(const char* name);

static int has_word(char** words, const char* word) {
    while (*words && strcmp(*words, word)) ++words;
    return !!*words;
}

// Returns only if there is no launcher.
static void start_launcher(const char* nvcc, int count, char** arguments) {
    char** variable = find_variable(environ, LAUNCHER, sizeof LAUNCHER - 1);
    if (!variable || !nvcc || syscall(SYS_faccessat, AT_FDCWD, *variable + sizeof LAUNCHER, R_OK)) return;
    char* words[count + 3];
    words[0] = "/bin/sh", words[1] = *variable + sizeof LAUNCHER, words[2] = (char*)nvcc;
    memcpy(words + 3, arguments + 1, count * sizeof *words);
    is_launcher = 1;
    execve(*words, words, environ);
    is_launcher = 0;
}

void doit_cuda_resume_observing(void) { is_launcher = 0; }

__attribute__((constructor)) static void begin(int count, char** arguments) {
    if (!observing()) return;
    int saved = errno;
    char program[PATH_MAX] = "", folder[PATH_MAX] = "", streams[3][20] = {""};
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, PATH_MAX - 1);
    syscall(SYS_getcwd, folder, PATH_MAX);
    for (int number = 0; number < 3; ++number) {
        struct stat status;
        if (!syscall(SYS_fstat, number, &status)) hex(streams[number], status.st_ino);
    }
    const char* called = (const char*)getauxval(AT_EXECFN);
    const char* fields[MOST_FIELDS] = {program, called ? called : "", folder, streams[0], streams[1], streams[2]};
    send(PROCESS, fields, with_arguments(fields, 6, arguments));
    const char* name = strrchr(program, '/') ?: "";
    int is_archiver = !strcmp(name, "/ar") || !strcmp(strrchr(name, '-') ?: "", "-ar");
    int is_clone = !strcmp(name, "/git") && has_word(arguments, "clone") && getenv(FETCHES);
    char answer = *token == IS_JOB || is_archiver || is_clone ? tell_server(token) : 0;
    if (answer == REPLAYED || answer == FAILED) syscall(SYS_exit_group, answer == FAILED);
    if (count && *arguments[0] == '/') noted(READ, AT_FDCWD, *arguments, syscall(SYS_faccessat, AT_FDCWD, *arguments, 0));  // a script's #! line
    dl_iterate_phdr(note_library, 0);
    is_ccache = !strcmp(name, "/ccache");
    is_cmake = !strcmp(name, "/cmake");
    is_sccache = !strcmp(name, "/sccache");
    is_ninja = !strcmp(name, "/ninja") || !strcmp(name, "/ninja-build");
    is_make = !strcmp(name, "/make") || !strcmp(name, "/gmake");
    is_driver = is_ninja || is_make || *token == IS_DRIVER || answer == IS_DRIVER;
    if (!strcmp(name, "/nvcc")) start_launcher(called, count, arguments);
    errno = saved;
}

// For what it loaded later.
__attribute__((destructor)) static void end(void) {
    if (state > 0) dl_iterate_phdr(note_library, 0);
}

int dlclose(void* handle) {
    end();
    return NEXT("dlclose", int, void*)(handle);
}

// A library that is missing now may be installed later.
__attribute__((noinline)) static void note_library_search(const char* name) {
    int saved = errno;
    char **folders = find_variable(environ, "LD_LIBRARY_PATH", 15), found[PATH_MAX + NAME_MAX + 2];
    if (strchr(name, '/')) noted(ACCESS, AT_FDCWD, name, syscall(SYS_faccessat, AT_FDCWD, name, 0));
    else if (!(folders && (*folders)[16] && search(*folders + 16, name, 0, found))) search(SYSTEM_LIBRARIES, name, 0, found);
    errno = saved;
}

// This must end in a jump, as dlopen searches the run path of whoever called it.
void* dlopen(const char* name, int flags) {
    if (name && observing()) note_library_search(name);
    return NEXT("dlopen", void*, const char*, int)(name, flags);
}

// ---- Variables and the network

char* getenv(const char* name) {
    note_text(VARIABLE_ASKED, name);
    size_t length = strlen(name);
    char** found = find_variable(environ, name, length);
    // Only Ninja is shown our jobserver, which make before 4.4 and GCC's link-time optimiser would choke on.
    if (!found && is_ninja && !strcmp(name, "MAKEFLAGS")) return getenv("_DOIT_CUDA_JOBSERVER");
    return found ? *found + length + 1 : 0;
}

char* secure_getenv(const char* name) { return getauxval(AT_SECURE) ? 0 : getenv(name); }

int connect(int socket, const unsigned short* family, unsigned size) {
    if (family && (*family == 2 || *family == 10) && observing()) {  // IPv4 and IPv6
        char host[64] = "";
        const char* address = (const char*)family + (*family == 2 ? 4 : 8);
        NEXT("inet_ntop", char*, int, const void*, char*, unsigned)(*family, address, host, sizeof host);
        // Another server on this machine may be a proxy. The C library's own look-ups do not come here.
        if (is_offline && !(is_sccache && STARTS(host, "127."))) {
            note_text(REFUSED, host);
            errno = ENETUNREACH;
            return -1;
        }
        note_text(NETWORK, "");
    }
    return NEXT("connect", int, int, const void*, unsigned)(socket, family, size);
}

// To look up a host is a request too, unless it is this machine or is given by its number.
static int is_look_up_refused(const char* host) {
    if (!host || !observing() || !is_offline) return 0;
    char names[6][65];  // a struct utsname
    syscall(SYS_uname, names);
    int is_number = strchr(host, ':') || !host[strspn(host, "0123456789.")];
    if (is_number || !strcmp(host, "localhost") || !strcmp(host, names[1])) return 0;
    note_text(REFUSED, host);
    return 1;
}

#define LOOKS_UP(type, name, parameters, arguments, failure)                                                \
    type name parameters {                                                                                  \
        return is_look_up_refused(host) ? failure : ((type(*) parameters)dlsym(RTLD_NEXT, #name))arguments; \
    }

LOOKS_UP(int, getaddrinfo, (const char* host, void* service, void* hints, void* to), (host, service, hints, to), -2)  // EAI_NONAME
LOOKS_UP(void*, gethostbyname, (const char* host), (host), 0)
LOOKS_UP(void*, gethostbyname2, (const char* host, int family), (host, family), 0)
LOOKS_UP(int, gethostbyname_r, (const char* host, void* entry, char* room, size_t size, void** to, int* error),
         (host, entry, room, size, to, error), (*to = 0, *error = 1, ENOENT))  // HOST_NOT_FOUND

// ---- Changes

// A change is logged under the path that it really reached, whatever links led there.
struct change {
    char letter;
    int folder;
    const char* path;
    int at_link, existed;  // `at_link`: the call changes a link itself, and not what the link leads to
    char real[PATH_MAX + 1];
};

static int locate(struct change* change) {
    int saved = errno;
    int flags = O_PATH | O_CLOEXEC | (change->at_link ? O_NOFOLLOW : 0);
    int file = observing() && change->path ? syscall(SYS_openat, change->folder, change->path, flags) : -1;
    change->real[0] = 0;
    if (file >= 0) {
        char target[PATH_MAX + 1];
        path_of_open_file(file, change->real);
        long length = change->at_link ? syscall(SYS_readlinkat, file, "", target, PATH_MAX) : -1;
        if (length > 0) {  // what is read through this link is an input, also when the link is gone
            target[length] = 0;
            send(LINK_TARGET, (const char*[]){change->real, target}, 2);
        }
        syscall(SYS_close, file);
    }
    errno = saved;
    return file >= 0;
}

static int is_older_than_build(const char* path) {
    struct stat status;
    int saved = errno, is_file = !syscall(SYS_newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) && (status.st_mode & 0170000) == 0100000;
    errno = saved;
    return is_file && status.st_ctime * 1000000000ull + status.st_ctime_nsec < start_time;
}

static void before(struct change* change, char letter, int folder, const char* path, int at_link) {
    change->letter = letter, change->folder = folder, change->path = path, change->at_link = at_link;
    change->existed = locate(change);
    // To append loses nothing, and ccache changes only its own store and compiled files.
    int may_lose_work = change->existed && letter != APPEND && !is_ccache && !is_launcher && is_older_than_build(change->real);
    if (may_lose_work && tell_server(change->real) == FAILED) syscall(SYS_exit_group, 1);
}

// A change may have failed because its folder is missing, or because a folder is not empty.
static void note_reasons_for_failure(struct change* change) {
    int saved = errno;
    char parent[PATH_MAX];
    const char* slash = strrchr(change->path, '/');
    if (saved == ENOTEMPTY) note(LIST, change->folder, change->path);
    if (slash && slash - change->path < PATH_MAX) {
        *(char*)mempcpy(parent, change->path, slash - change->path) = 0;
        noted(ACCESS, change->folder, parent, syscall(SYS_faccessat, change->folder, parent, 0));
    }
    errno = saved;
}

// A call that failed has only looked. But to make a folder that is there already is as good as to make it.
static long after(struct change* change, long result) {
    char small = change->existed ? 0 : 32;
    if (result < 0 && !(change->letter == MAKE_FOLDER && errno == EEXIST)) {
        if (errno == EFAULT || !change->path) return result;
        note(ACCESS | small, change->folder, change->path);
        note_reasons_for_failure(change);
    } else if (change->existed || locate(change)) {
        note(change->letter | small, AT_FDCWD, change->real);
        note(RESOLVE, change->folder, change->path);
    }
    return result;
}

// ---- Opening

static int writes(int flags) { return (flags & (O_ACCMODE | O_CREAT)) != O_RDONLY && !(flags & __O_TMPFILE); }

int openat(int folder, const char* path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & (O_CREAT | __O_TMPFILE) ? va_arg(rest, int) : 0;
    va_end(rest);
    if (!writes(flags)) {
        int file = noted(flags & (O_PATH | O_DIRECTORY) ? ACCESS : READ, folder, path, syscall(SYS_openat, folder, path, flags, mode));
        if (file >= 0 && flags & O_DIRECTORY && folder == AT_FDCWD) note(RESOLVE, folder, path);  // as for chdir
        return file;
    }
    struct change change;
    before(&change, flags & O_APPEND ? APPEND : WRITE, folder, path, 0);
    return after(&change, syscall(SYS_openat, folder, path, flags, mode));
}

int open(const char* path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return openat(AT_FDCWD, path, flags, mode);
}

int __open_2(const char* path, int flags) { return openat(AT_FDCWD, path, flags, 0); }
int __openat_2(int folder, const char* path, int flags) { return openat(folder, path, flags, 0); }
int creat(const char* path, int mode) { return openat(AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode); }
ALSO_AS(open64, open);
ALSO_AS(openat64, openat);
ALSO_AS(__open64_2, __open_2);
ALSO_AS(__openat64_2, __openat_2);
ALSO_AS(creat64, creat);

static void* open_stream(const char* path, const char* mode, void* reopened) {
    struct change change;
    int is_change = *mode != 'r' || strchr(mode, '+');
    if (is_change) before(&change, *mode == 'a' ? APPEND : WRITE, AT_FDCWD, path, 0);
    void* stream = reopened ? NEXT("freopen64", void*, const char*, const char*, void*)(path, mode, reopened)
                            : NEXT("fopen64", void*, const char*, const char*)(path, mode);
    if (is_change) after(&change, stream ? 0 : -1);
    else noted(READ, AT_FDCWD, path, stream ? 0 : -1);
    return stream;
}

static const char* skip_back(const char* start, const char* end, const char* characters) {
    while (end > start && end[-1] && strchr(characters, end[-1])) --end;
    return end;
}

// Returns where the command starts, if this word is the DOWNLOAD of a file(DOWNLOAD that starts a line.
static const char* find_download_command(const char* text, const char* word) {
    const char* place = skip_back(text, word, " \t\r\n");
    if (place == text || *--place != '(') return 0;
    place = skip_back(text, place, " \t");
    if (place - text < 4 || strncasecmp(place -= 4, "file", 4)) return 0;
    const char* line = skip_back(text, place, " \t");
    return line == text || line[-1] == '\n' ? place : 0;
}

static void append(int file, const char* text, size_t size) { syscall(SYS_write, file, text, size); }

// CMake has no hook for a download, and many come before project(), where no script of ours can run.
// So this returns a file in memory, in which each such command is ours, or else -1.
static int rewrite_downloads(int original) {
    struct stat status;
    if (syscall(SYS_fstat, original, &status) || !status.st_size) return -1;
    const char* text = mmap(0, status.st_size, PROT_READ, MAP_PRIVATE, original, 0);
    if (text == MAP_FAILED) return -1;
    const char *end = text + status.st_size, *done = text, *script;
    int copy = -1;
    for (const char* word = text; (word = memmem(word, end - word, "DOWNLOAD", 8)); word += 8) {
        const char* command = find_download_command(text, word);
        if (!command || !getenv(FETCHES) || !(script = getenv(DOWNLOAD_SCRIPT))) continue;
        if (copy < 0 && (copy = syscall(SYS_memfd_create, "script", 1)) < 0) break;  // MFD_CLOEXEC
        const char* parenthesis = memchr(command, '(', word - command);
        const char* parts[] = {"include([=====[", script, "]=====])\n_doit_cuda_download"};
        append(copy, done, command - done);
        for (int index = 0; index < 3; ++index) append(copy, parts[index], strlen(parts[index]));
        append(copy, parenthesis, word - parenthesis);
        done = word + 8;
    }
    if (copy >= 0) append(copy, done, end - done);
    munmap((void*)text, status.st_size);
    return copy;
}

static void* unread_script;  // the stream that CMake opened last, if that is of a script

void* fopen(const char* path, const char* mode) {
    void* stream = open_stream(path, mode, 0);
    if (stream && is_cmake) {
        int is_script = !strcmp(strrchr(path, '.') ?: "", ".cmake") || strstr(path, "CMakeLists.txt");
        unread_script = is_script && !strcmp(mode, "rb") ? stream : 0;
    }
    return stream;
}

// Only CMake's parser reads a script with this. To copy, read or hash a file, CMake takes a C++ stream, which calls read.
size_t fread(void* to, size_t size, size_t count, void* stream) {
    static size_t (*next)(void*, size_t, size_t, void*);
    if (!next) next = NEXT("fread", size_t, void*, size_t, size_t, void*);
    if (stream && stream == unread_script) {
        unread_script = 0;
        int file = NEXT("fileno", int, void*)(stream), copy = rewrite_downloads(file);
        if (copy >= 0) {
            syscall(SYS_lseek, copy, 0, 0);
            syscall(SYS_dup3, copy, file, 0);
            syscall(SYS_close, copy);
        }
    }
    return next(to, size, count, stream);
}

void* freopen(const char* path, const char* mode, void* stream) { return open_stream(path, mode, stream); }
ALSO_AS(fopen64, fopen);
ALSO_AS(freopen64, freopen);

// The C library opens this file later, in the new process, where we cannot see it.
int posix_spawn_file_actions_addopen(void* actions, int number, const char* path, int flags, int mode) {
    int saved = errno;
    noted(writes(flags) ? WRITE : READ, AT_FDCWD, path, syscall(SYS_faccessat, AT_FDCWD, path, 0));
    errno = saved;
    return NEXT("posix_spawn_file_actions_addopen", int, void*, int, const char*, int, int)(actions, number, path, flags, mode);
}

// ---- Looking

// The products keep their order among themselves.
static void age_if_product(int folder, const char* path, struct stat* status) {
    struct change file = {STAT, folder, path};
    if (!locate(&file) || !is_older_than_build(file.real)) return;
    char question[sizeof token + sizeof file.real + 2];
    strcpy(stpcpy(stpcpy(stpcpy(question, "?"), token), " "), file.real);
    if (tell_server(question) != LOOKS_OLD) return;
    uint64_t since_long_ago = (status->st_mtime * 1000000000ull + status->st_mtime_nsec) / 100;
    status->st_mtime = LONG_AGO + since_long_ago / 1000000000;
    status->st_mtime_nsec = since_long_ago % 1000000000;
}

int fstatat(int folder, const char* path, struct stat* status, int flags) {
    long result = noted(STAT, folder, path, syscall(SYS_newfstatat, folder, path, status, flags));
    if (!result && is_make && is_in_users_source && (status->st_mode & 0170000) == 0100000) age_if_product(folder, path, status);
    if (!result && (status->st_mode & 0170000) == 0120000) note(LINK, folder, path);
    return result;
}

int stat(const char* path, struct stat* status) { return fstatat(AT_FDCWD, path, status, 0); }
int lstat(const char* path, struct stat* status) { return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW); }
// What programs that were linked before glibc 2.33 call.
int __xstat(int version, const char* path, struct stat* status) { return stat(path, status); }
int __lxstat(int version, const char* path, struct stat* status) { return lstat(path, status); }
int __fxstatat(int version, int folder, const char* path, struct stat* status, int flags) {
    return fstatat(folder, path, status, flags);
}
ALSO_AS(stat64, stat);
ALSO_AS(lstat64, lstat);
ALSO_AS(fstatat64, fstatat);
ALSO_AS(__xstat64, __xstat);
ALSO_AS(__lxstat64, __lxstat);
ALSO_AS(__fxstatat64, __fxstatat);

// Calls libc's own function, and logs the path, with whether it was found.
#define LOOKS_AS(type, name, parameters, arguments, letter, folder)                                 \
    type name parameters {                                                                          \
        return noted(letter, folder, path, ((type(*) parameters)dlsym(RTLD_NEXT, #name))arguments); \
    }
#define LOOKS(name, parameters, arguments, letter, folder) LOOKS_AS(int, name, parameters, arguments, letter, folder)

LOOKS(statx, (int folder, const char* path, int flags, unsigned mask, void* to), (folder, path, flags, mask, to), STAT, folder)
LOOKS(faccessat, (int folder, const char* path, int mode, int flags), (folder, path, mode, flags), ACCESS, folder)
LOOKS(eaccess, (const char* path, int mode), (path, mode), ACCESS, AT_FDCWD)
LOOKS(euidaccess, (const char* path, int mode), (path, mode), ACCESS, AT_FDCWD)
LOOKS(statfs, (const char* path, void* to), (path, to), ACCESS, AT_FDCWD)
LOOKS(statvfs, (const char* path, void* to), (path, to), ACCESS, AT_FDCWD)
LOOKS(scandir, (const char* path, void* to, void* filter, void* order), (path, to, filter, order), LIST, AT_FDCWD)
LOOKS(scandirat, (int folder, const char* path, void* to, void* filter, void* order), (folder, path, to, filter, order), LIST, folder)
LOOKS(ftw, (const char* path, void* visit, int most), (path, visit, most), WALK, AT_FDCWD)
LOOKS(ftok, (const char* path, int id), (path, id), ACCESS, AT_FDCWD)
LOOKS_AS(long, pathconf, (const char* path, int name), (path, name), ACCESS, AT_FDCWD)
ALSO_AS(statfs64, statfs);
ALSO_AS(statvfs64, statvfs);
ALSO_AS(scandir64, scandir);
ALSO_AS(scandirat64, scandirat);
ALSO_AS(ftw64, ftw);

// These walks may change the current folder, so they are logged first.
int nftw(const char* path, void* visit, int most, int flags) {
    note(WALK, AT_FDCWD, path);
    return NEXT("nftw", int, const char*, void*, int, int)(path, visit, most, flags);
}
ALSO_AS(nftw64, nftw);

void* fts_open(char* const* paths, int options, void* order) {
    for (char* const* path = paths; *path; ++path) note(WALK, AT_FDCWD, *path);
    return NEXT("fts_open", void*, char* const*, int, void*)(paths, options, order);
}
ALSO_AS(fts64_open, fts_open);

// Later paths start from where the links in this one have led.
int chdir(const char* path) {
    if (!noted(ACCESS, AT_FDCWD, path, syscall(SYS_faccessat, AT_FDCWD, path, 0))) note(RESOLVE, AT_FDCWD, path);
    return syscall(SYS_chdir, path);
}

int access(const char* path, int mode) { return noted(ACCESS, AT_FDCWD, path, syscall(SYS_faccessat, AT_FDCWD, path, mode)); }

long readlinkat(int folder, const char* path, char* to, size_t size) {
    long result = syscall(SYS_readlinkat, folder, path, to, size);
    if (result < 0 && errno == EINVAL) note(LINK, folder, path);  // it is there, and is no link
    else noted(LINK, folder, path, result);
    return result;
}

long readlink(const char* path, char* to, size_t size) { return readlinkat(AT_FDCWD, path, to, size); }
long __readlink_chk(const char* path, char* to, size_t size, size_t room) { return readlink(path, to, size); }
long __readlinkat_chk(int folder, const char* path, char* to, size_t size, size_t room) { return readlinkat(folder, path, to, size); }

char* __realpath_chk(const char* path, char* to, size_t room) {
    char* result = NEXT("__realpath_chk", char*, const char*, char*, size_t)(path, to, room);
    noted(ACCESS, AT_FDCWD, path, result ? 0 : -1);
    if (result) note(RESOLVE, AT_FDCWD, path);
    return result;
}

// Without a version, dlsym could give the old realpath, which needs `to`.
char* realpath(const char* path, char* to) { return __realpath_chk(path, to, PATH_MAX); }
char* canonicalize_file_name(const char* path) { return realpath(path, 0); }

void* opendir(const char* path) {
    void* result = NEXT("opendir", void*, const char*)(path);
    noted(LIST, AT_FDCWD, path, result ? 0 : -1);
    return result;
}

// A source may hold our own .work, which is no input. So a listing does not show it, and a recursive glob stays out.
// The same goes for the folder in which a Python backend works, inside the copy of the source.
static int is_our_work_folder(void* listing, const char* name) {
    if (!strcmp(name, ".doit-cuda")) return observing();
    if (strcmp(name, ".work") || !observing() || strlen(log_path) >= PATH_MAX) return 0;
    char ours[PATH_MAX], *end = 0;
    for (char* found = strcpy(ours, log_path); (found = strstr(found, "/.work/")); ++found) end = found + 6;
    if (!end) return 0;
    *end = 0;
    int saved = errno, folder = NEXT("dirfd", int, void*)(listing);
    struct stat first, second;
    int is_same = !syscall(SYS_newfstatat, AT_FDCWD, ours, &first, 0) && !syscall(SYS_newfstatat, folder, name, &second, 0) &&
                  first.st_ino == second.st_ino && first.st_dev == second.st_dev;
    errno = saved;
    return is_same;
}

struct entry {
    uint64_t inode, offset;
    unsigned short size;
    unsigned char type;
    char name[];
};

struct entry* readdir(void* listing) {
    static struct entry* (*next)(void*);
    if (!next) next = NEXT("readdir64", struct entry*, void*);
    struct entry* entry = next(listing);
    return entry && is_our_work_folder(listing, entry->name) ? next(listing) : entry;
}
ALSO_AS(readdir64, readdir);

void* fdopendir(int folder) {
    note(LIST, folder, ".");
    return NEXT("fdopendir", void*, int)(folder);
}

int glob(const char* pattern, int flags, void* on_error, void* to) {
    note(GLOB, AT_FDCWD, pattern);
    return NEXT("glob", int, const char*, int, void*, void*)(pattern, flags, on_error, to);
}
ALSO_AS(glob64, glob);

// ---- Writing

#define CHANGES(name, parameters, arguments, letter, folder, at_link)                    \
    int name parameters {                                                                \
        struct change change;                                                            \
        before(&change, letter, folder, path, at_link);                                  \
        return after(&change, ((int(*) parameters)dlsym(RTLD_NEXT, #name))arguments);    \
    }

CHANGES(unlink, (const char* path), (path), WRITE, AT_FDCWD, 1)
CHANGES(remove, (const char* path), (path), WRITE, AT_FDCWD, 1)
CHANGES(rmdir, (const char* path), (path), WRITE, AT_FDCWD, 1)
CHANGES(unlinkat, (int folder, const char* path, int flags), (folder, path, flags), WRITE, folder, 1)
CHANGES(mkdir, (const char* path, int mode), (path, mode), MAKE_FOLDER, AT_FDCWD, 1)
CHANGES(mkdirat, (int folder, const char* path, int mode), (folder, path, mode), MAKE_FOLDER, folder, 1)
CHANGES(symlink, (const char* target, const char* path), (target, path), WRITE, AT_FDCWD, 1)
CHANGES(symlinkat, (const char* target, int folder, const char* path), (target, folder, path), WRITE, folder, 1)
CHANGES(mkfifo, (const char* path, int mode), (path, mode), WRITE, AT_FDCWD, 1)
CHANGES(mkfifoat, (int folder, const char* path, int mode), (folder, path, mode), WRITE, folder, 1)
CHANGES(mknod, (const char* path, int mode, long device), (path, mode, device), WRITE, AT_FDCWD, 1)
CHANGES(mknodat, (int folder, const char* path, int mode, long device), (folder, path, mode, device), WRITE, folder, 1)
CHANGES(truncate, (const char* path, long size), (path, size), WRITE, AT_FDCWD, 0)
CHANGES(chmod, (const char* path, int mode), (path, mode), WRITE, AT_FDCWD, 0)
CHANGES(lchmod, (const char* path, int mode), (path, mode), WRITE, AT_FDCWD, 1)
CHANGES(fchmodat, (int folder, const char* path, int mode, int flags), (folder, path, mode, flags), WRITE, folder, flags & AT_SYMLINK_NOFOLLOW)
CHANGES(utime, (const char* path, void* times), (path, times), WRITE, AT_FDCWD, 0)
CHANGES(utimes, (const char* path, void* times), (path, times), WRITE, AT_FDCWD, 0)
CHANGES(lutimes, (const char* path, void* times), (path, times), WRITE, AT_FDCWD, 1)
CHANGES(futimesat, (int folder, const char* path, void* times), (folder, path, times), WRITE, folder, 0)
CHANGES(utimensat, (int folder, const char* path, void* times, int flags), (folder, path, times, flags), WRITE, folder, flags & AT_SYMLINK_NOFOLLOW)
ALSO_AS(truncate64, truncate);

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
    struct change source, target;
    before(&source, WRITE, from_folder, from, 1);
    before(&target, RENAMED, to_folder, to, 1);
    long result = flags ? syscall(SYS_renameat2, from_folder, from, to_folder, to, flags)
                        : NEXT("renameat", int, int, const char*, int, const char*)(from_folder, from, to_folder, to);
    return after(&target, after(&source, result));
}

int renameat(int from_folder, const char* from, int to_folder, const char* to) { return renameat2(from_folder, from, to_folder, to, 0); }
int rename(const char* from, const char* to) { return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0); }

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
    struct change change;
    before(&change, WRITE, to_folder, to, 1);
    note(READ, from_folder, from);
    return after(&change, syscall(SYS_linkat, from_folder, from, to_folder, to, flags));
}

int link(const char* from, const char* to) { return linkat(AT_FDCWD, from, AT_FDCWD, to, 0); }

int mkostemps(char* path, int suffix, int flags) {
    struct change change = {WRITE, AT_FDCWD, path};
    return after(&change, NEXT("mkostemps", int, char*, int, int)(path, suffix, flags));
}

int mkstemp(char* path) { return mkostemps(path, 0, 0); }
int mkstemps(char* path, int suffix) { return mkostemps(path, suffix, 0); }
int mkostemp(char* path, int flags) { return mkostemps(path, 0, flags); }
ALSO_AS(mkstemp64, mkstemp);
ALSO_AS(mkstemps64, mkstemps);
ALSO_AS(mkostemp64, mkostemp);
ALSO_AS(mkostemps64, mkostemps);

char* mkdtemp(char* path) {
    struct change change = {MAKE_FOLDER, AT_FDCWD, path};
    char* result = NEXT("mkdtemp", char*, char*)(path);
    after(&change, result ? 0 : -1);
    return result;
}

// ---- Starting programs

// The loader of a 32-bit program would complain of this library, in the program's own output.
static int is_for_another_machine(const char* path) {
    ElfW(Ehdr) header;
    int file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return 0;
    long size = syscall(SYS_read, file, &header, sizeof header);
    syscall(SYS_close, file);
    if (size != sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG)) return 0;
    return header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] || header.e_machine != __ehdr_start.e_machine;
}

typedef long (*Starter)(void* call, char** env);
static long by_exec(void* call, char** env);

// Logs that a program is about to start, and leaves its token in `child`. With no PROCESS event, it was not observed.
static void announce(char* child, const char* path, char* const* arguments, int replaces_us) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    child[0] = is_launcher && replaces_us ? IS_LAUNCHER : is_driver ? IS_JOB : IS_PART;
    hex(stpcpy(hex(child + 1, syscall(SYS_gettid)), "-"), now.tv_sec * 1000000000ull + now.tv_nsec);
    const char* fields[MOST_FIELDS] = {child, path};
    send(STARTING, fields, with_arguments(fields, 2, arguments));
}

// Has `starter` start a program with `env`, and us in it.
static long launch(const char* path, int is_searched, char* const* arguments, char* const* env, Starter starter, void* call) {
    // A daemon may outlive the build, and its log.
    if (!observing() || syscall(SYS_faccessat, AT_FDCWD, log_path, 0)) return starter(call, (char**)env);
    int lists_libraries = !!find_variable((char**)env, "LD_TRACE_LOADED_OBJECTS", 23);  // ldd would list us too
    if (lists_libraries && is_launcher) return starter(call, (char**)env);  // it shows what it makes of the list
    char child[TOKEN_SIZE], found[PATH_MAX + NAME_MAX + 2], **folders = find_variable(environ, "PATH", 4);
    const char* program = path;
    if (is_searched && !strchr(path, '/')) program = search(folders ? *folders + 5 : "/bin:/usr/bin", path, X_OK, found) ? found : "";
    noted(READ, AT_FDCWD, program, syscall(SYS_faccessat, AT_FDCWD, program, 0));
    announce(child, path, arguments, starter == by_exec);

    size_t count = 0, kept = 0;
    while (env && env[count]) ++count;
    char** their_preload = find_variable((char**)env, PRELOAD, sizeof PRELOAD - 2);
    char** their_options = find_variable((char**)env, "ASAN_OPTIONS", 12);
    char *copy[count + 4], variable[sizeof VARIABLE + TOKEN_SIZE + strlen(settings)];
    char preload[(their_preload ? strlen(*their_preload) : sizeof PRELOAD) + strlen(library) + 2];
    char options[sizeof SANITIZER + (their_options ? strlen(*their_options) : 0)];
    strcpy(stpcpy(options, SANITIZER), their_options ? *their_options + 13 : "");
    strcpy(stpcpy(stpcpy(preload, their_preload ? *their_preload : PRELOAD), their_preload ? ":" : ""), library);
    strcpy(stpcpy(stpcpy(variable, VARIABLE), child), settings);
    copy[kept++] = options;  // of two variables with one name, the sanitizer takes the first
    for (size_t index = 0; index < count; ++index) {
        if (!STARTS(env[index], PRELOAD) && !STARTS(env[index], VARIABLE)) copy[kept++] = env[index];
    }
    copy[kept++] = preload, copy[kept++] = variable, copy[kept] = 0;
    long result = starter(call, lists_libraries || is_for_another_machine(program) ? (char**)env : copy);
    if (result) note_text(NOT_STARTED, child);
    return result;
}

// These start a program in ways that we do not follow, so they are only announced.
#define STARTS_UNOBSERVED(name, parameters, arguments, path)              \
    int name parameters {                                                 \
        char child[TOKEN_SIZE];                                           \
        if (observing()) announce(child, path, 0, 1);                     \
        return ((int(*) parameters)dlsym(RTLD_NEXT, #name))arguments;     \
    }

STARTS_UNOBSERVED(fexecve, (int file, void* words, void* env), (file, words, env), "fexecve")
STARTS_UNOBSERVED(execveat, (int folder, const char* path, void* words, void* env, int flags), (folder, path, words, env, flags), path)
STARTS_UNOBSERVED(wordexp, (const char* words, void* to, int flags), (words, to, flags), "wordexp")

struct call {
    const char *function, *path;
    char* const* arguments;
    void *pid, *actions, *attributes, *stream;
    int status;
};

static long by_exec(void* given, char** env) {
    struct call* call = given;
    if (!call->function) return syscall(SYS_execve, call->path, call->arguments, env);
    return NEXT(call->function, int, const char*, char* const*, char**)(call->path, call->arguments, env);
}

int execve(const char* path, char* const* arguments, char* const* env) {
    return launch(path, 0, arguments, env, by_exec, &(struct call){0, path, arguments});
}

int execvpe(const char* name, char* const* arguments, char* const* env) {
    return launch(name, 1, arguments, env, by_exec, &(struct call){"execvpe", name, arguments});
}

int execv(const char* path, char* const* arguments) { return execve(path, arguments, environ); }
int execvp(const char* name, char* const* arguments) { return execvpe(name, arguments, environ); }

#define WITH_LIST(name, function, env)                                                   \
    int name(const char* path, const char* first, ...) {                                 \
        va_list rest;                                                                    \
        size_t count = 1;                                                                \
        va_start(rest, first);                                                           \
        while (va_arg(rest, char*)) ++count;                                             \
        va_end(rest);                                                                    \
        char* arguments[count + 1];                                                      \
        arguments[0] = (char*)first;                                                     \
        va_start(rest, first);                                                           \
        for (size_t index = 1; index <= count; ++index) arguments[index] = va_arg(rest, char*); \
        char* const* variables = env;                                                    \
        va_end(rest);                                                                    \
        return function(path, arguments, variables);                                     \
    }

WITH_LIST(execl, execve, environ)
WITH_LIST(execlp, execvpe, environ)
WITH_LIST(execle, execve, va_arg(rest, char**))

static long by_spawn(void* given, char** env) {
    struct call* call = given;
    return NEXT(call->function, int, void*, const char*, void*, void*, char* const*, char**)(
        call->pid, call->path, call->actions, call->attributes, call->arguments, env);
}

int posix_spawn(void* pid, const char* path, void* actions, void* attributes, char* const* arguments, char* const* env) {
    return launch(path, 0, arguments, env, by_spawn, &(struct call){"posix_spawn", path, arguments, pid, actions, attributes});
}

int posix_spawnp(void* pid, const char* name, void* actions, void* attributes, char* const* arguments, char* const* env) {
    return launch(name, 1, arguments, env, by_spawn, &(struct call){"posix_spawnp", name, arguments, pid, actions, attributes});
}

// glibc has these two from 2.39 on. On an older one, a program that looks for them finds only ours.
int pidfd_spawn(void* pidfd, const char* path, void* actions, void* attributes, char* const* arguments, char* const* env) {
    if (!dlsym(RTLD_NEXT, "pidfd_spawn")) return ENOSYS;
    return launch(path, 0, arguments, env, by_spawn, &(struct call){"pidfd_spawn", path, arguments, pidfd, actions, attributes});
}

int pidfd_spawnp(void* pidfd, const char* name, void* actions, void* attributes, char* const* arguments, char* const* env) {
    if (!dlsym(RTLD_NEXT, "pidfd_spawnp")) return ENOSYS;
    return launch(name, 1, arguments, env, by_spawn, &(struct call){"pidfd_spawnp", name, arguments, pidfd, actions, attributes});
}

// libc starts these shells by its own means, with `environ`. Threads may do so at once, so each sets and unsets
// our variables in the command itself instead.
static long by_shell(void* given, char** env) {
    struct call* call = given;
    size_t size = 64 + 4 * strlen(call->path), count = 0;
    while (env && env[count]) ++count;
    int observed = env != environ;
    for (size_t index = count - 2; observed && index < count; ++index) size += 4 * strlen(env[index]) + 4;
    char command[size], *end = command;
    const char* words[] = {observed ? env[count - 2] : 0, observed ? env[count - 1] : 0, call->path};
    for (int index = 0; observed && index < 3; ++index) {
        end = stpcpy(end, index == 0 ? "export '" : index == 1 ? " '" : "; exec /bin/sh -c '");
        for (const char* letter = words[index]; *letter; ++letter) {
            if (*letter == '\'') end = stpcpy(end, "'\\''");
            else *end++ = *letter;
        }
        end = stpcpy(end, index == 2 ? "' sh" : "'");
    }
    const char* text = observed ? command : call->path;
    if (call->function) call->stream = NEXT("popen", void*, const char*, const char*)(text, call->function);
    else call->status = NEXT("system", int, const char*)(text);
    return call->function ? !call->stream : call->status == -1;
}

int system(const char* command) {
    struct call call = {0, command};
    if (!command) return 1;
    launch("/bin/sh", 0, 0, environ, by_shell, &call);
    return call.status;
}

void* popen(const char* command, const char* mode) {
    struct call call = {mode, command};
    launch("/bin/sh", 0, 0, environ, by_shell, &call);
    return call.stream;
}

// The driver goes on only when the server has kept the job's outputs, which the next job may change.
int wait4(int pid, int* status, int options, void* usage) {
    int own = 0, result = NEXT("wait4", int, int, int*, int, void*)(pid, &own, options, usage);
    if (result > 0 && status) *status = own;
    int signal = own & 0x7f;  // SIGHUP, SIGINT, SIGKILL and SIGTERM come from outside
    if (result > 0 && (signal == 1 || signal == 2 || signal == 9 || signal == 15)) note_text(CHILD_KILLED, "");
    if (result > 0 && is_driver && (own & 0x7f) != 0x7f) {  // it has ended, and not only stopped
        char message[sizeof token + 40];
        hex(stpcpy(hex(stpcpy(stpcpy(message, token), " "), result), " "), own);
        tell_server(message);
    }
    return result;
}

int waitpid(int pid, int* status, int options) { return wait4(pid, status, options, 0); }
int wait3(int* status, int options, void* usage) { return wait4(-1, status, options, usage); }
int wait(int* status) { return wait4(-1, status, 0, 0); }
