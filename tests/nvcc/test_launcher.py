"""The launcher in a shell, held against `nvcc --keep`."""

import shutil
import subprocess

import pytest

from projects import write

pytestmark = pytest.mark.slow

KERNEL = "__global__ void scale(float* x) {\n  *x *= 2;\n}\n"
HOST = "int answer() {\n  return 42;\n}\n"
COMPILE = ["-gencode", "arch=compute_80,code=sm_80", "-c", "app.cu", "-o", "app.o"]
DEVICE_PHASES = ["assembler", "cicc compute_80", "cudafe++", "fatbinary", "ptxas sm_80"]


@pytest.fixture
def shell(open_shell):
    return open_shell()


@pytest.fixture
def compile(shell, tmp_path):
    """Saves a source and compiles it. Returns the outcome, which must be nvcc's."""

    def compile(source, *options, folder="work", **files):
        write(tmp_path / folder, {"app.cu": source, **files})
        expected = shell.compile_with_nvcc(tmp_path / folder, [*COMPILE, *options])
        outcome = shell.compile(tmp_path / folder, [*COMPILE, *options])
        assert outcome[:3] == expected[:3]
        assert not {name for name, _ in outcome.files.items() ^ expected.files.items()}
        assert not shell.reason
        return outcome

    return compile


def test_each_kind_of_edit_repeats_only_its_own_phases(shell, compile):
    compile(KERNEL + HOST)
    compile(KERNEL.replace("*= 2;", "*= 3;\n  *x += 1;") + HOST)
    assert shell.ran == DEVICE_PHASES
    compile(KERNEL + HOST.replace("42", "43"))
    assert shell.ran == ["assembler", "cicc compute_80", "cudafe++", "host compiler"]
    compile("// A comment.\n" * 20 + KERNEL + HOST)
    assert shell.ran == []
    compile(KERNEL + HOST, "-gencode", "arch=compute_90,code=sm_90")
    assert not {"cicc compute_80", "ptxas sm_80"}.intersection(shell.ran)


def test_slow_compression_is_repeated_only_for_the_images_that_changed(shell, compile):
    compile(KERNEL, "-compress-mode=size")
    compile(KERNEL, "-compress-mode=size", "-gencode", "arch=compute_90,code=[sm_90,compute_90]")
    assert [name for name in shell.ran if name.startswith("fatbinary")] == ["fatbinary elf 90", "fatbinary ptx 90"]
    assert "fatbinary elf 80" in shell.reused


def test_another_folder_reuses_only_what_does_not_hold_the_path(shell, compile):
    compile(KERNEL, folder="one")
    compile(KERNEL, folder="two")
    assert shell.ran == ["cudafe++"]
    hidden = f"namespace {{\n{KERNEL}}}\nvoid start() {{ scale<<<1, 1>>>(0); }}\n"
    assert compile(hidden, folder="one").files != compile(hidden, folder="two").files


def test_debug_information_of_relocatable_code_names_the_stub_once(shell, compile):
    compile(KERNEL + HOST, "-g", "-rdc=true")
    assert "host compiler" in shell.ran


def test_a_new_first_symbol_gives_the_device_code_its_new_name(compile):
    hidden = f"namespace {{\n{KERNEL}}}\nvoid start() {{ scale<<<1, 1>>>(0); }}\n"
    compile(hidden)
    compile(hidden.replace("start", "begin"))


def test_a_file_without_an_external_symbol_gives_the_same_object_each_time(open_shell, tmp_path):
    """nvcc itself puts its process id into such an object."""
    shell = open_shell("build_cache=off")
    write(tmp_path / "work", {"app.cu": f"namespace {{\n{KERNEL}}}\n"})
    first, second = (shell.compile(tmp_path / "work", COMPILE) for _ in range(2))
    assert shell.ran and first.files["app.o"] == second.files["app.o"]


def test_warnings_come_again_on_a_hit_with_todays_lines_and_comments(shell, compile):
    source = "__global__ void sloppy() {\n  int unused;\n}\nbool less(int a, unsigned b) {\n  return a < b;\n}\n"
    options = ("-Xcompiler", "-Wsign-compare")
    assert "app.cu(2): warning" in compile(source, *options).stderr
    assert "app.cu:5:" in compile(source, *options).stderr and shell.ran == []
    assert "// why" in compile(source.replace("b;", "b; // why"), *options).stderr
    assert "app.cu(4): warning" in compile(f"\n\n{source}", *options).stderr


def test_a_host_warning_has_todays_line_when_the_other_phases_are_from_older_lines(compile):
    source = KERNEL + "bool less(int a, unsigned b) {\n  return a < b;\n}\n"
    compile(source)
    assert "app.cu:7:" in compile(f"\n\n{source}", "-Xcompiler", "-Wsign-compare").stderr


def test_a_header_that_is_no_longer_a_system_header_gives_its_warnings(compile):
    header = {"folder/noisy.h": "inline void noisy() { int unused; }\n"}
    assert not compile(f"#include <noisy.h>\n{KERNEL}", "-isystem", "folder", **header).stderr
    assert "unused" in compile(f"#include <noisy.h>\n{KERNEL}", "-I", "folder", **header).stderr


def test_code_that_moves_from_a_header_into_the_source_gets_the_sources_warnings(compile):
    unused = "static int unused() { return 1; }\n"
    assert not compile(f'#include "m.h"\n{KERNEL}', "-Werror", "all-warnings", "-MD", **{"m.h": unused}).code
    assert compile(f'#include "m.h"\n{unused}{KERNEL}', "-Werror", "all-warnings", "-MD", **{"m.h": ""}).code


def test_a_warning_of_the_assembler_has_todays_line(compile):
    source = KERNEL + 'void noisy() { asm(".warning \\"here\\""); }\n'
    assert compile(source).stderr != compile(f"\n{source}").stderr


def test_line_information_has_the_sources_time_and_size(compile):
    assert compile(KERNEL, "-lineinfo").files != compile(f"{KERNEL}// The end.", "-lineinfo").files


def test_the_options_of_torchs_extensions_are_understood(compile):
    compile(KERNEL, "--compiler-options", "'-fPIC'", '-DPYBIND11_STDLIB="_libstdcpp"', "--expt-relaxed-constexpr")


def test_one_launcher_does_not_wait_for_another_below_it(open_shell, tmp_path):
    shell = open_shell("jobs=1")
    write(tmp_path, {"app.cu": KERNEL})
    subprocess.run([shell.launcher, "nvcc", "-v", *COMPILE], cwd=tmp_path, env=shell.env, timeout=120, check=True)
    assert (tmp_path / "app.o").exists()


def test_options_from_a_pipe_reach_nvcc(shell, tmp_path):
    write(tmp_path, {"app.cu": "int NAME;\n"})
    subprocess.run(["bash", "-c", "nvcc -optf <(echo -DNAME=piped) -c app.cu"], cwd=tmp_path, env=shell.env, check=True)
    assert b"piped" in (tmp_path / "app.o").read_bytes()


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("__device__ int at(int n = __builtin_LINE()) { return n; }\nHERE__global__ void k(int* x) { *x = at(); }", []),
        ("int at(int n = __builtin_LINE()) { return n; }\nHEREint asked() { return at(); }", []),
        ('const char* text = R"(a\nHEREb)";', []),
        (f"HERE{KERNEL}", ["-lineinfo"]),
        (f"HERE{HOST}", ["-g"]),
        (f"HERE{HOST}", ["-g", "-ccbin", "clang++"]),
    ],
)
def test_an_empty_line_counts_where_the_object_holds_it(compile, source, options):
    if "clang++" in options and not shutil.which("clang++"):
        pytest.skip("needs clang++")
    assert compile(source.replace("HERE", ""), *options).files != compile(source.replace("HERE", "\n"), *options).files


@pytest.mark.parametrize("host", ["g++", "clang++"])
def test_a_file_that_the_assembler_includes_is_read_again(compile, host):
    if not shutil.which(host):
        pytest.skip(f"needs {host}")
    source = KERNEL + 'asm(".data\\n.incbin \\"blob\\"\\n.text");\n'
    compile(source, "-ccbin", host, blob="the first blob")
    assert b"the other blob" in compile(source, "-ccbin", host, blob="the other blob").files["app.o"]


@pytest.mark.parametrize("options", [["-MD"], ["-MMD", "-MP", "-MT", "a b", "-MF", "x.d"], ["-MD", "-g", "-odir", "."]])
def test_the_dependency_file_has_the_headers_of_every_pass(compile, options):
    source = '#ifdef __CUDA_ARCH__\n#include "the device.h"\n#else\n#include "host.h"\n#endif\n#line 1 "made.y"\n'
    files = compile(source + KERNEL, *options, **{"the device.h": "", "host.h": ""}).files
    assert any(b"the\\ device.h" in content and b"host.h" in content for content in files.values())


def test_threads_and_variables_change_nothing(shell, compile):
    shell.env["NVCC_APPEND_FLAGS"] = "--threads 2 -gencode arch=compute_90a,code=sm_90a -MD"
    compile(KERNEL + HOST)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--keep"], "it was given --keep"),
        (["-optf", "options"], "it was given --time"),
        (["-Xcompiler", "--coverage"], "the host compiler was given -coverage"),
        (["-ccbin", "./sanitizing-g++"], "the host compiler was given -fsanitize=undefined"),
        (["-lineinfo", "--source-in-ptx"], "cicc was given -show-src"),
    ],
)
def test_what_is_not_understood_goes_to_nvcc_with_the_reason(shell, tmp_path, options, reason):
    wrapper = '#!/bin/sh\nexec g++ -fsanitize=undefined "$@"\n'
    write(tmp_path / "work", {"app.cu": KERNEL, "options": "--time times.csv", "sanitizing-g++": wrapper})
    (tmp_path / "work/sanitizing-g++").chmod(0o755)
    outcome = shell.compile(tmp_path / "work", [*options, *COMPILE])
    assert (outcome.code, shell.reason, shell.ran) == (0, reason, ["nvcc"])
    assert b"scale" in outcome.files["app.o"]


def test_a_dry_run_of_an_unknown_shape_goes_to_nvcc(shell, tmp_path):
    newer = '#!/bin/sh\n[ "$1" != --dryrun ] || echo "#\\$ tileiras x" >&2\nexec "$CUDACXX" "$@"\n'
    write(tmp_path / "work", {"app.cu": KERNEL, "newer": newer})
    (tmp_path / "work/newer").chmod(0o755)
    outcome = shell.compile(tmp_path / "work", COMPILE, nvcc=[shell.launcher, "./newer"])
    assert (outcome.code, shell.reason) == (0, "its dry run starts tileiras") and outcome.files
