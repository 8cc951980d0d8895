"""Adds to an unpacked wheel the licence of each conda package that has gone into it.

python add_licences.py CONDA_PREFIX UNPACKED_WHEEL
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

COMPILED_IN = ["include/dlpack/dlpack.h"]
MISLABELLED = {"dlpack": "Apache-2.0"}  # as its own text says


def packages_in(wheel: Path, prefix: Path) -> list[dict[str, Any]]:
    packages = [json.loads(file.read_text()) for file in sorted(prefix.glob("conda-meta/*.json"))]
    owners = {file: package for package in packages for file in package["files"]}
    # auditwheel names libuv.so.1.0.0 libuv-HASH.so.1.0.0.
    parts = (library.name.partition(".so") for library in wheel.glob("*.libs/*"))
    files = [f"lib/{stem.rpartition('-')[0]}.so{version}" for stem, _, version in parts]
    return list({owners[file]["name"]: owners[file] for file in sorted(files) + COMPILED_IN}.values())


def main(prefix: Path, wheel: Path) -> None:
    (info,) = wheel.glob("*.dist-info")
    packages = packages_in(wheel, prefix)
    for package in packages:
        texts = Path(package["extracted_package_dir"], "info/licenses")
        shutil.copytree(texts, info / "licenses" / f"{package['name']}-{package['version']}")

    licences = (MISLABELLED.get(package["name"], package["license"]) for package in packages)
    expression = " AND ".join(dict.fromkeys(["MIT", *licences]))
    added = sorted(
        file.relative_to(info / "licenses") for file in info.glob("licenses/*/**/*") if file.is_file()
    )
    fields = f"License-Expression: {expression}\n" + "".join(f"License-File: {file}\n" for file in added)
    metadata = info / "METADATA"
    metadata.write_text(metadata.read_text().replace("License-Expression: MIT\n", fields, 1))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
