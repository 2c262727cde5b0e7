"""The observer covers each function that glibc's own headers declare with a path or a command."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from doit_cuda._trace import observer

HEADERS = "dirent dlfcn fcntl fts ftw glob spawn stdio stdlib unistd utime wordexp"
HEADERS += " sys/inotify sys/ipc sys/stat sys/statfs sys/statvfs sys/time sys/xattr"
PATH_PARAMETER = re.compile(
    r"char \*(__restrict )?__(path|pathname|file|filename|dir|name|old|new|from|to|template|pattern|command|words)\b"
)
NEEDS_NO_WRAPPER = {
    "the loader's list of libraries shows it": "dlmopen",
    "its name is that of a symbol, a variable, a host or an account": "dlsym dlvsym setenv unsetenv gethostname "
    "sethostname getdomainname setdomainname getlogin_r setlogin",
    "it makes up a name, and the file is observed when it is opened": "mktemp tempnam",
    "no result holds an owner or an extended attribute": "chown lchown fchownat setxattr lsetxattr fsetxattr getxattr "
    "lgetxattr fgetxattr listxattr llistxattr removexattr lremovexattr fremovexattr",
    "it needs root, or does nothing on Linux": "acct chroot revoke",
    "the file is observed when it is then read": "inotify_add_watch name_to_handle_at glob_pattern_p",
    "the new program reports the folder that it starts in": "posix_spawn_file_actions_addchdir_np",
}


def test_each_call_that_takes_a_path_or_starts_a_program_is_observed(tmp_path):
    includes = "".join(f"#include <{name}.h>\n" for name in HEADERS.split())
    text = subprocess.check_output(["cc", "-D_GNU_SOURCE", "-E", "-P", "-"], input=includes, text=True)
    declarations = re.findall(r"extern [\w *]+?(\w+) \(([^;]*);", " ".join(text.split()))
    with_a_path = {name for name, parameters in declarations if PATH_PARAMETER.search(parameters)}
    assert {"openat", "execvpe", "renameat2", "nftw", "popen"} < with_a_path

    source, library = Path(observer.__file__).with_name("observer.c"), tmp_path / "observer.so"
    subprocess.run(["cc", *observer.FLAGS, source, "-o", library], check=True)
    with open(library, "rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        observed = {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}
    assert with_a_path - observed - set(" ".join(NEEDS_NO_WRAPPER.values()).split()) == set()


SPAWNER = """\
#define _GNU_SOURCE
#include <spawn.h>
#include <sys/wait.h>
int main(int count, char** words) {
    int child;
    if (pidfd_spawnp(&child, words[1], 0, 0, words + 1, (char*[]){0})) return 1;
    return waitid(P_PIDFD, child, &(siginfo_t){0}, WEXITED);
}
"""


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "pidfd_spawnp"), reason="needs glibc 2.39")
def test_what_a_program_reads_counts_if_pidfd_spawn_started_it(project):
    project.write({"src/spawn.c": SPAWNER, "../outside": "one"})
    commands = [["cc", "spawn.c", "-o", "spawn"], ["./spawn", "cp", f"{project.root.parent}/outside", "out"]]
    project.recipe("hello", path="src", commands=commands)
    project.doit("build")
    assert (project.made("out"), project.doit("build").steps) == ("one", set())
    project.write({"../outside": "two"})
    project.doit("build")
    assert project.made("out") == "two"
