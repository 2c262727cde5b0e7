// Preloaded into every program of a build. It logs what each one reads, looks for, lists, writes, starts and asks for;
// events.py reads the log. It takes itself out of the environment and puts itself back for each new program,
// so no build can see it or drop it.
//
// An event is its process's token, a letter, and fields, each ended by a NUL, and then \036 and a NUL.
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
long syscall(long, ...);

#define VARIABLE "_DOIT_CUDA_OBSERVER="  // TOKEN:LIBRARY:LOG
#define PRELOAD "LD_PRELOAD="
#define NEXT(name, type, ...) ((type(*)(__VA_ARGS__))dlsym(RTLD_NEXT, name))
#define ALSO_AS(other, name) extern __typeof(name) other __attribute__((alias(#name)))
#define STARTS(text, prefix) (!strncmp(text, prefix, sizeof prefix - 1))

enum {
    PROCESS = 'P', STARTING = 'X', NOT_STARTED = 'x', REAPED = 'E', VARIABLE_ASKED = 'V', NETWORK = 'N', WRITE = 'W',
    RENAMED = 'M',
    // A small letter means that it was not found.
    READ = 'R', STAT = 'S', ACCESS = 'A', LINK = 'K', LIST = 'L', GLOB = 'G',
};
enum { FIRST_FD = 900, MOST_FIELDS = 256, TOKEN_SIZE = 64, X_OK = 1 };

static int state;  // 0 before `start`, then 1 if we observe, or -1
static int log_fd = -1, is_build_tool;
static char token[2 * TOKEN_SIZE], library[PATH_MAX], log_path[PATH_MAX];
static const uint64_t* unchanged;  // sorted pairs of inode and device
static size_t unchanged_count;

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

static void load_unchanged(void) {
    char path[PATH_MAX + 16];
    strcpy(stpcpy(path, log_path), ".unchanged");
    int file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    long size = syscall(SYS_lseek, file, 0, 2);
    if (size > 0 && (unchanged = mmap(0, size, PROT_READ, MAP_PRIVATE, file, 0)) != MAP_FAILED) unchanged_count = size / 16;
    syscall(SYS_close, file);
}

static void start(void) {
    char** ours = find_variable(environ, VARIABLE, sizeof VARIABLE - 2);
    if (!ours) {
        state = environ ? -1 : 0;
        return;
    }
    const char *given = *ours + sizeof VARIABLE - 1, *second = strchr(given, ':'), *third = second ? strchr(second + 1, ':') : 0;
    state = -1;
    if (!third || second - given >= TOKEN_SIZE || strlen(second) >= PATH_MAX) return;
    hex(stpcpy(mempcpy(token, given, second - given), "."), syscall(SYS_getpid));
    memcpy(library, second + 1, third - second - 1);
    strcpy(log_path, third + 1);
    remove_variable(ours);
    char** preload = find_variable(environ, PRELOAD, sizeof PRELOAD - 2);
    char* last = preload ? strstr(*preload, library) : 0;
    if (last && last == *preload + sizeof PRELOAD - 1 && !last[strlen(library)]) remove_variable(preload);
    else if (last && !last[strlen(library)]) last[-1] = 0;
    open_log();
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

// `folder` is what a relative path starts from.
static void note(char letter, int folder, const char* path) {
    if (!path || !*path || !observing()) return;
    int saved = errno;
    char whole[2 * PATH_MAX];
    if (*path != '/' && strlen(path) < PATH_MAX) {
        long length = syscall(SYS_getcwd, whole, PATH_MAX) - 1;
        if (folder != AT_FDCWD) {
            char link[40], *digit = link + sizeof link - 1;
            for (*digit = 0; folder || !*digit; folder /= 10) *--digit = '0' + folder % 10;
            length = syscall(SYS_readlinkat, AT_FDCWD, memcpy(digit - 14, "/proc/self/fd/", 14), whole, PATH_MAX);
        }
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

static int note_library(struct dl_phdr_info* loaded, size_t size, void* unused) {
    if (strchr(loaded->dlpi_name, '/') && strcmp(loaded->dlpi_name, library)) note(READ, AT_FDCWD, loaded->dlpi_name);
    return 0;
}

__attribute__((constructor)) static void begin(int count, char** arguments) {
    if (!observing()) return;
    int saved = errno;
    char program[PATH_MAX] = "", folder[PATH_MAX] = "", output[20] = "";
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, PATH_MAX - 1);
    syscall(SYS_getcwd, folder, PATH_MAX);
    struct stat status;
    if (!syscall(SYS_fstat, 1, &status)) hex(output, status.st_ino);
    const char* called = (const char*)getauxval(AT_EXECFN);
    const char* fields[MOST_FIELDS] = {program, called ? called : "", folder, output};
    send(PROCESS, fields, with_arguments(fields, 4, arguments));
    dl_iterate_phdr(note_library, 0);
    const char* name = strrchr(program, '/');
    is_build_tool = name && (!strcmp(name, "/make") || !strcmp(name, "/gmake") || STARTS(name, "/ninja"));
    if (is_build_tool) load_unchanged();
    errno = saved;
}

// For what it loaded later. Wrapping dlopen would change where that looks.
__attribute__((destructor)) static void end(void) {
    if (state > 0) dl_iterate_phdr(note_library, 0);
}

// AddressSanitizer would refuse to start behind another preloaded library.
const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }

// ---- Variables and the network

char* getenv(const char* name) {
    note_text(VARIABLE_ASKED, name);
    size_t length = strlen(name);
    char** found = find_variable(environ, name, length);
    return found ? *found + length + 1 : 0;
}

char* secure_getenv(const char* name) { return getauxval(AT_SECURE) ? 0 : getenv(name); }

int connect(int socket, const unsigned short* family, unsigned size) {
    if (family && (*family == 2 || *family == 10)) note_text(NETWORK, "");  // IPv4 and IPv6
    return NEXT("connect", int, int, const void*, unsigned)(socket, family, size);
}

// ---- Opening

int openat(int folder, const char* path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    int writes = (flags & (O_ACCMODE | O_CREAT)) != O_RDONLY;
    if (writes) note(WRITE, folder, path);  // first, so that a kill cannot hide it
    if (!(flags & (O_CREAT | __O_TMPFILE))) mode = 0;
    long result = syscall(SYS_openat, folder, path, flags, mode);
    return writes ? result : noted(flags & (O_PATH | O_DIRECTORY) ? ACCESS : READ, folder, path, result);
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
    int writes = *mode != 'r' || strchr(mode, '+');
    if (writes) note(WRITE, AT_FDCWD, path);
    void* stream = reopened ? NEXT("freopen64", void*, const char*, const char*, void*)(path, mode, reopened)
                            : NEXT("fopen64", void*, const char*, const char*)(path, mode);
    if (!writes) noted(READ, AT_FDCWD, path, stream ? 0 : -1);
    return stream;
}

void* fopen(const char* path, const char* mode) { return open_stream(path, mode, 0); }
void* freopen(const char* path, const char* mode, void* stream) { return open_stream(path, mode, stream); }
ALSO_AS(fopen64, fopen);
ALSO_AS(freopen64, freopen);

// ---- Looking

// A file whose content we know to be as it was is made to look old, so that `touch` compiles nothing.
static int is_unchanged(uint64_t inode, uint64_t device) {
    for (size_t low = 0, high = unchanged_count; low < high;) {
        const uint64_t* pair = unchanged + 2 * ((low + high) / 2);
        if (pair[0] == inode && pair[1] == device) return 1;
        if (pair[0] < inode || (pair[0] == inode && pair[1] < device)) low = (low + high) / 2 + 1;
        else high = (low + high) / 2;
    }
    return 0;
}

int fstatat(int folder, const char* path, struct stat* status, int flags) {
    long result = syscall(SYS_newfstatat, folder, path, status, flags);
    if (!result && is_unchanged(status->st_ino, status->st_dev)) status->st_mtime = 1, status->st_mtime_nsec = 0;
    return noted(STAT, folder, path, result);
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
#define LOOKS(name, parameters, arguments, letter, folder)                                     \
    int name parameters {                                                                      \
        return noted(letter, folder, path, ((int(*) parameters)dlsym(RTLD_NEXT, #name))arguments); \
    }

LOOKS(statx, (int folder, const char* path, int flags, unsigned mask, void* to), (folder, path, flags, mask, to), STAT, folder)
LOOKS(faccessat, (int folder, const char* path, int mode, int flags), (folder, path, mode, flags), ACCESS, folder)
LOOKS(eaccess, (const char* path, int mode), (path, mode), ACCESS, AT_FDCWD)
LOOKS(euidaccess, (const char* path, int mode), (path, mode), ACCESS, AT_FDCWD)
LOOKS(scandir, (const char* path, void* to, void* filter, void* order), (path, to, filter, order), LIST, AT_FDCWD)
LOOKS(scandir64, (const char* path, void* to, void* filter, void* order), (path, to, filter, order), LIST, AT_FDCWD)

int access(const char* path, int mode) { return noted(ACCESS, AT_FDCWD, path, syscall(SYS_faccessat, AT_FDCWD, path, mode)); }

long readlinkat(int folder, const char* path, char* to, size_t size) {
    long result = syscall(SYS_readlinkat, folder, path, to, size);
    return result < 0 && errno == EINVAL ? result : noted(LINK, folder, path, result);  // EINVAL: it is no link
}

long readlink(const char* path, char* to, size_t size) { return readlinkat(AT_FDCWD, path, to, size); }

char* realpath(const char* path, char* to) {
    // Without a version, dlsym could give the old one, which needs `to`.
    char* (*next)(const char*, char*, size_t) = dlsym(RTLD_NEXT, "__realpath_chk");
    char* result = next(path, to, PATH_MAX);
    if (!result || strcmp(result, path)) noted(LINK, AT_FDCWD, path, result ? 0 : -1);
    else note(ACCESS, AT_FDCWD, path);
    return result;
}

void* opendir(const char* path) {
    void* result = NEXT("opendir", void*, const char*)(path);
    noted(LIST, AT_FDCWD, path, result ? 0 : -1);
    return result;
}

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

#define WRITES(name, parameters, arguments, notes)                     \
    int name parameters {                                              \
        notes;                                                         \
        return ((int(*) parameters)dlsym(RTLD_NEXT, #name))arguments;  \
    }
#define AT(folder, path) note(WRITE, folder, path)
#define HERE(path) note(WRITE, AT_FDCWD, path)

WRITES(unlink, (const char* path), (path), HERE(path))
WRITES(remove, (const char* path), (path), HERE(path))
WRITES(rmdir, (const char* path), (path), HERE(path))
WRITES(mkdir, (const char* path, int mode), (path, mode), HERE(path))
WRITES(truncate, (const char* path, long size), (path, size), HERE(path))
WRITES(utime, (const char* path, void* times), (path, times), HERE(path))
WRITES(utimes, (const char* path, void* times), (path, times), HERE(path))
WRITES(chmod, (const char* path, int mode), (path, mode), HERE(path))
WRITES(symlink, (const char* target, const char* path), (target, path), HERE(path))
WRITES(rename, (const char* from, const char* to), (from, to), (HERE(from), note(RENAMED, AT_FDCWD, to)))
WRITES(link, (const char* from, const char* to), (from, to), (note(READ, AT_FDCWD, from), HERE(to)))
WRITES(unlinkat, (int folder, const char* path, int flags), (folder, path, flags), AT(folder, path))
WRITES(mkdirat, (int folder, const char* path, int mode), (folder, path, mode), AT(folder, path))
WRITES(fchmodat, (int folder, const char* path, int mode, int flags), (folder, path, mode, flags), AT(folder, path))
WRITES(utimensat, (int folder, const char* path, void* times, int flags), (folder, path, times, flags), AT(folder, path))
WRITES(symlinkat, (const char* target, int folder, const char* path), (target, folder, path), AT(folder, path))
WRITES(renameat, (int a, const char* from, int b, const char* to), (a, from, b, to), (AT(a, from), note(RENAMED, b, to)))
WRITES(renameat2, (int a, const char* from, int b, const char* to, unsigned flags), (a, from, b, to, flags), (AT(a, from), note(RENAMED, b, to)))
WRITES(linkat, (int a, const char* from, int b, const char* to, int flags), (a, from, b, to, flags), (note(READ, a, from), AT(b, to)))

int mkostemps(char* path, int suffix, int flags) {
    int result = NEXT("mkostemps", int, char*, int, int)(path, suffix, flags);
    HERE(path);
    return result;
}

int mkstemp(char* path) { return mkostemps(path, 0, 0); }
int mkstemps(char* path, int suffix) { return mkostemps(path, suffix, 0); }
int mkostemp(char* path, int flags) { return mkostemps(path, 0, flags); }
ALSO_AS(mkstemp64, mkstemp);
ALSO_AS(mkstemps64, mkstemps);
ALSO_AS(mkostemp64, mkostemp);
ALSO_AS(mkostemps64, mkostemps);

char* mkdtemp(char* path) {
    char* result = NEXT("mkdtemp", char*, char*)(path);
    HERE(path);
    return result;
}

// ---- Starting programs

// Logs where a shell would look for a program.
static void search(const char* name) {
    char** path = find_variable(environ, "PATH", 4);
    for (const char* folder = path ? *path + 5 : "/bin:/usr/bin"; strlen(name) < NAME_MAX;) {
        const char* colon = strchrnul(folder, ':');
        char candidate[PATH_MAX + NAME_MAX + 2];
        if (colon - folder < PATH_MAX) {
            strcpy(stpcpy(mempcpy(candidate, folder, colon - folder), colon > folder ? "/" : ""), name);
            if (!access(candidate, X_OK)) return note(READ, AT_FDCWD, candidate);
        }
        if (!*colon) return;
        folder = colon + 1;
    }
}

typedef long (*Starter)(void* call, char** env);

// Has `starter` start a program with `env`, and us in it. A start that is logged and has no PROCESS event was not observed.
static long launch(const char* path, int searched, char* const* arguments, char* const* env, Starter starter, void* call) {
    // A daemon may outlive the build, and its log.
    if (!observing() || syscall(SYS_faccessat, AT_FDCWD, log_path, 0)) return starter(call, (char**)env);
    char child[TOKEN_SIZE], folder[PATH_MAX] = "";
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    hex(stpcpy(hex(child, syscall(SYS_gettid)), "-"), now.tv_sec * 1000000000ull + now.tv_nsec);
    if (searched && !strchr(path, '/')) search(path);
    else noted(READ, AT_FDCWD, path, syscall(SYS_faccessat, AT_FDCWD, path, 0));
    syscall(SYS_getcwd, folder, PATH_MAX);
    const char* fields[MOST_FIELDS] = {child, path, folder};
    send(STARTING, fields, with_arguments(fields, 3, arguments));

    size_t count = 0, kept = 0;
    while (env && env[count]) ++count;
    char** theirs = find_variable((char**)env, PRELOAD, sizeof PRELOAD - 2);
    char *copy[count + 3], variable[sizeof VARIABLE + TOKEN_SIZE + strlen(library) + strlen(log_path) + 2];
    char preload[(theirs ? strlen(*theirs) : sizeof PRELOAD) + strlen(library) + 2];
    for (size_t index = 0; index < count; ++index) {
        if (!STARTS(env[index], PRELOAD) && !STARTS(env[index], VARIABLE)) copy[kept++] = env[index];
    }
    strcpy(stpcpy(stpcpy(preload, theirs ? *theirs : PRELOAD), theirs ? ":" : ""), library);
    strcpy(stpcpy(stpcpy(stpcpy(stpcpy(stpcpy(variable, VARIABLE), child), ":"), library), ":"), log_path);
    copy[kept++] = preload, copy[kept++] = variable, copy[kept] = 0;
    long result = starter(call, copy);
    if (result) note_text(NOT_STARTED, child);
    return result;
}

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

// Tells which of a build tool's commands finished, for when the build as a whole does not.
int wait4(int pid, int* status, int options, void* usage) {
    int own = 0, result = NEXT("wait4", int, int, int*, int, void*)(pid, &own, options, usage);
    char text[20];
    if (result > 0 && status) *status = own;
    if (result > 0 && !own && is_build_tool && hex(text, result)) note_text(REAPED, text);
    return result;
}

int waitpid(int pid, int* status, int options) { return wait4(pid, status, options, 0); }
int wait(int* status) { return wait4(-1, status, 0, 0); }
