"""The examples in the README and in the Python page are run as they stand."""

import os
import re

import pytest

RUN_HEADS = """
#include <stdio.h>
int main(int count, char **arguments) {
    static unsigned short src[4096];
    static unsigned char dst[4096];
    weft_kernel *kernel;
    weft_error error;
    src[5] = 0x4080; // 4.0
    if (prepare(arguments[1], &kernel, &error) ||
        step(kernel, (weft_buffer){src, sizeof src}, (weft_buffer){dst, sizeof dst}, 1, NULL, &error))
        return fputs(error.message, stderr), 1;
    printf("%x", dst[5]);
}
"""


PERMUTE_IN_C = """
#include <stdio.h>
#include <weft.h>
int main(void) {
    const int64_t extents[] = {2, 3, 4};
    double A[24], B[24];
    for (int i = 0; i < 24; i++) A[i] = i;
    weft_kernel *kernel;
    weft_error error;
    void *stream = NULL;
    BLOCK
    for (int i = 0; i < 6; i++) printf("%g ", B[i]);
}
"""


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert found
    return found


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python(root, page):
    """The blocks assert their own results."""
    exec(compile("\n".join(blocks(root / page, "python")), page, "exec"), {})


def test_commands(root, build, run, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(build / "bin"), prepend=os.pathsep)
    (tmp_path / "heads.json").write_text(*blocks(root / "README.md", "json"))
    (commands,) = (block for block in blocks(root / "README.md", "sh") if block.startswith("weft "))
    assert "WEFT_KERNEL" in run("sh", "-ec", commands, cwd=tmp_path).stdout
    assert (tmp_path / "heads.hsaco").read_bytes().startswith(b"\x7fELF")


def test_c(root, build, run, tmp_path, monkeypatch):
    for variable in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        monkeypatch.setenv(variable, "-1")  # the buffers are in host memory
    (tmp_path / "main.c").write_text("".join(blocks(root / "README.md", "c")) + RUN_HEADS)
    library = f"-I{build}/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lweft"
    run("cc", "-std=c11", "-Wall", "-Werror", "main.c", *library, "-o", "main", cwd=tmp_path)
    assert run(tmp_path / "main", *blocks(root / "README.md", "json")).stdout == "40"  # 2.0 in f8e4m3


def test_porting_from_c(root, build, run, tmp_path, monkeypatch):
    for variable in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        monkeypatch.setenv(variable, "-1")
    (tmp_path / "main.c").write_text(PERMUTE_IN_C.replace("BLOCK", *blocks(root / "docs/porting.md", "c")))
    library = f"-I{build}/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lweft"
    run("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "main.c", *library, "-o", "main", cwd=tmp_path)
    assert run(tmp_path / "main").stdout == "0 6 12 18 1 7 "


def test_links_lead_somewhere(root):
    pages = [
        root / "README.md",
        *(page for top in ("docs", "examples", "bench") for page in (root / top).rglob("*.md")),
    ]
    broken = [
        f"{page.relative_to(root)}: {link}"
        for page in pages
        for link in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
        if not (page.parent / link).exists()
    ]
    assert not broken, "\n".join(broken)
