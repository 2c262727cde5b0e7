"""Random build programs, for make, CMake or plain commands, and random edits of what they read.

A program is a chain of shell commands. Step N writes the file oN, and may do anything else to the build folder.
"""

import os
import shutil
import subprocess
from pathlib import Path

from doit_cuda._store import programs

SYSTEMS = ("make", "cmake", "command")
NAMES = ("a", "b", "c", "d/x", "d/y", "d/e/z")
VARIABLES = ("COLOUR", "MALLOC_LIB", "XDG_DATA_HOME")
SCRATCH = ("t", "u", "g/p", "g/q")


def random_step(random, number, outside):
    """$S stands for the source, which for make and commands is the build folder itself."""
    source, variable = f"$S/{random.choice(NAMES)}", random.choice(VARIABLES)
    scratch, other = random.sample(SCRATCH, 2)
    earlier = f"o{random.randrange(number)}" if number else "$S/a"
    any_file = random.choice([source, scratch, earlier, "$S/link", f"{outside}/file", "l", "conf"])
    prints = [
        f"cat {any_file}",
        f"cat {any_file} {earlier}",
        f"wc -c < {any_file}",
        f"head -c 1 {any_file}",
        f"if test {random.choice(['-e', '-x', '-s', '-L', '-d'])} {any_file}; then echo yes; fi",
        f"ls {random.choice(['$S/d', 'g', outside])}",
        "cat g/* $S/d/*",
        "(cd $S && find d -type f | sort)",
        "readlink $S/link",
        f"realpath {random.choice(['$S/link', f'{outside}/link'])} | sed s,.*/,,",
        f"cat {outside}/link",
        f"cat $S/folder/{random.choice('xy')}",
        f"echo ${variable}",
        f"printenv {variable}",
        f"sh $S/script {variable}",
        "env | grep ^COLO",
        f"awk -f $S/print.awk -v name={variable}",
        f"stat -c %a {any_file}",
        f"PATH={outside}/{random.choice(['one', 'two'])}:$PATH tool",
        "tool",
        "git -C $S describe --tags --always",
    ]
    changes = [
        f"cat {any_file} > {scratch}.new && mv {scratch}.new {scratch}",
        f"echo {number} >> {scratch}",
        f"echo {number} >> {random.choice([earlier if number else 't', 'conf', 'l'])}",
        f"cp {any_file} {scratch}",
        f"mv {scratch} {other}",
        f"rm {scratch}",
        f"rm -f {random.choice([scratch, 'a', 'conf', 'l'])}",
        f"sed -i s/1/{number}/ {random.choice([scratch, 'conf', 'b'])}",
        f"ln -sf {scratch} l",
        f"ln -sf {source} k && cat k; rm k",
        f"ln -sfn $S/d k && cat k/{random.choice('xy')}; rm k",
        "cat l; rm l",
        f"ln {scratch} {other}",
        f"chmod +x {scratch}",
        f"test -e {source} && touch {scratch}",
        f"for name in `cat {source}`; do echo $name > g/$name; done",
        "rm -r g",
        "rm -rf h && mv g h",
        "cp -r $S/d/. g",
        "mkdir g && echo first > t",
        f"gzip -n < {any_file} > {scratch}",
    ]
    parts = [random.choice(prints) for _ in range(random.randint(1, 2))]
    parts += [random.choice(changes) for _ in range(random.randint(0, 2))]
    random.shuffle(parts)
    start = "mkdir -p g; " if random.random() < 0.6 else ""
    return f"{start}({'; '.join(parts)}) > o{number} 2> /dev/null; true"


class Program:
    def __init__(self, random, system, source, outside):
        self.random, self.system, self.source, self.outside = random, system, source, outside
        self.steps = [random_step(random, number, outside) for number in range(random.randint(3, 7))]
        self.is_phony = [random.random() < 0.3 for _ in self.steps]
        self.env = {}
        for folder in (source / "d/e", outside):
            folder.mkdir(parents=True)
        for name in NAMES:
            (source / name).write_text(f"1{name[-1]}\n")
        (source / "d/e/kept").touch()  # git keeps no empty folder
        (source / "script").write_text("eval echo \\$$1\n")
        (source / "print.awk").write_text("BEGIN { print ENVIRON[name] }\n")
        (source / "conf.in").write_text("1conf\n")
        (source / "link").symlink_to("a")
        (source / "folder").symlink_to("d")
        for name in ("file", "other"):
            (outside / name).write_text(f"1{name}\n")
        (outside / "link").symlink_to("file")
        for name, program in (("one", "true"), ("two", "uname")):
            (outside / name).mkdir()
            (outside / name / "tool").symlink_to(shutil.which(program))
        self._history = []
        self.write()

    @property
    def commands(self):
        return [["sh", "-c", step.replace("$S", ".")] for step in self.steps] if self.system == "command" else None

    def write(self):
        if self.system == "make":
            self._write_makefile()
        elif self.system == "cmake":
            self._write_cmake_lists()

    def _write_makefile(self):
        """The second half is a Makefile of its own, for a make below the first."""
        half = len(self.steps) // 2
        texts = {"Makefile": f"all: o{half - 1}\n\t$(MAKE) -f inner.mk\n", "inner.mk": f"all: o{len(self.steps) - 1}\n"}
        for number, step in enumerate(self.steps):
            before = "" if number in (0, half) else f"o{number - 1}"
            rule = f"o{number}: {before}\n\t{step.replace('$S', '.').replace('$', '$$')}\n"
            if self.is_phony[number]:
                rule += f"\techo $(COLOUR) $(sort $(wildcard d/*)) $(shell cat c) >> $@\n.PHONY: o{number}\n"
            texts["Makefile" if number < half else "inner.mk"] += rule
        for name, text in texts.items():
            (self.source / name).write_text(text)

    def _write_cmake_lists(self):
        lines = [
            "cmake_minimum_required(VERSION 3.24)",
            "project(random NONE)",
            "configure_file(conf.in conf COPYONLY)",
        ]
        lines.append("file(GLOB found RELATIVE ${CMAKE_SOURCE_DIR} d/*)")
        lines.append('file(WRITE ${CMAKE_BINARY_DIR}/found "${found} $ENV{MALLOC_LIB}")')
        for number, step in enumerate(self.steps):
            (self.source / f"step{number}").write_text(f"S=$1\n{step}\n")
            command = f"COMMAND sh ${{CMAKE_SOURCE_DIR}}/step{number} ${{CMAKE_SOURCE_DIR}}"
            if self.is_phony[number]:
                lines.append(f"add_custom_target(s{number} ALL {command})")
            else:
                lines.append(f"add_custom_command(OUTPUT o{number} {command})")
                lines.append(f"add_custom_target(s{number} ALL DEPENDS o{number})")
            if number:
                lines.append(f"add_dependencies(s{number} s{number - 1})")
        (self.source / "CMakeLists.txt").write_text("\n".join(lines) + "\n")

    def edit(self):
        """Makes one random change, and returns what it was."""
        random = self.random
        kind = random.choice(
            ["write"] * 3 + ["remove", "mode", "link", "outside", "variable", "variable", "path", "step", "undo"]
        )
        path = self.source / random.choice([*NAMES, "d/new", "t", "conf.in"])
        if kind == "write":
            self._history.append((path, path.read_bytes(), path.stat()) if path.exists() else (path, None, None))
            path.write_text(random.choice(["", "1p\n", "2p\n", "p q\n"]))
        elif kind == "undo" and self._history:  # as a backup would, with the old time
            path, content, status = self._history.pop()
            path.unlink(missing_ok=True)
            if status:
                path.write_bytes(content)
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        elif kind == "remove" and path.name != "conf.in":
            path.unlink(missing_ok=True)
        elif kind == "mode" and path.exists():
            path.chmod(path.stat().st_mode ^ 0o111)
        elif kind == "link":
            path, targets = random.choice(
                [
                    (self.source / "link", NAMES),
                    (self.source / "folder", ("d", "d/e")),
                    (self.outside / "link", ("file", "other")),
                ]
            )
            path.unlink()
            path.symlink_to(random.choice(targets))
        elif kind == "outside":
            path = self.outside / random.choice(["file", "other", "new"])
            path.write_text(random.choice(["1p\n", "2p\n"]))
        elif kind == "variable":
            path = random.choice(VARIABLES)
            self.env[path] = random.choice([None, "red", "blue"])
        elif kind == "path":
            path = self.outside / random.choice(["one", "two"])
            self.env["PATH"] = f"{path}:{os.environ['PATH']}"
        elif kind == "step":
            path = random.randrange(len(self.steps))
            self.steps[path] = random_step(random, path, self.outside)
            self.write()
        return f"{kind} {path}"

    def build_by_hand(self, folder):
        """Builds from nothing, with no help from doit-cuda."""
        shutil.rmtree(folder, ignore_errors=True)
        env = {name: value for name, value in (os.environ | self.env).items() if value is not None}
        env = {name: value for name, value in env.items() if not name.startswith(("LC_", "COLORTERM"))} | {
            "LANG": "C.UTF-8"
        }
        if self.system == "cmake":
            folder.mkdir()
            ninja = programs.find("ninja")
            commands = [[programs.find("cmake"), self.source, "-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}"], [ninja]]
        else:
            shutil.copytree(self.source, folder, symlinks=True)
            commands = self.commands or [["make"]]
        for command in commands:
            subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, stdin=subprocess.DEVNULL)


def read_tree(top, leave_out=()):
    """Returns each file's content and mode, each link's target, and each folder."""
    tree = {}
    for folder, subfolders, files in os.walk(top):
        subfolders[:] = [name for name in subfolders if name not in leave_out]
        for path in (Path(folder, name) for name in (*subfolders, *files) if name not in leave_out):
            if path.is_symlink():
                tree[str(path.relative_to(top))] = os.readlink(path)
            else:
                tree[str(path.relative_to(top))] = path.is_dir() or (path.read_bytes(), path.stat().st_mode)
    return tree
