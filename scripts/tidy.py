"""Runs clang-tidy on the sources named on standard input, with the commands of build/compile_commands.json.

Most of its time goes into Weft's headers. So sources of one folder with one command are checked as one file. Only
if that has a finding, which may come from the joining, are they checked one by one.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
WORK = TOP / "build/lint"
MOST_JOINED = 10
# Clang takes neither GCC's precompiled header nor these flags of GCC's.
NOT_FOR_CLANG = r" -Winvalid-pch -include \S+| -fno-allow-store-data-races| -fvect-cost\S+| -o \S+ -c \S+"


def commands() -> dict[str, str]:
    """A kernel has a command for each instruction set. This keeps the last, the widest."""
    entries = json.loads((TOP / "build/compile_commands.json").read_text())
    return {entry["file"]: re.sub(NOT_FOR_CLANG, "", entry["command"]) for entry in entries}


def findings(source: str, *options: str) -> str:
    # Without -U__DEPRECATED, each std::stable_sort of libstdc++ 12 counts as a deprecated call.
    extra = ["--extra-arg=-U__DEPRECATED", f"--extra-arg=-I{TOP}/examples/embedded/board"]
    command = ["clang-tidy-19", "--quiet", *options, *extra, "-p", str(WORK), source]
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    return run.stdout if run.returncode != 0 else ""


def check(joined: str, sources: list[str]) -> str:
    if len(sources) > 1:
        subprocess.run([TOP / "scripts/join-sources", joined, *sources], check=True)
        if not findings(joined, "--checks=-readability-duplicate-include"):
            return ""
        print(f"clang-tidy takes these one by one: {' '.join(Path(each).name for each in sources)}", flush=True)
    return "".join(map(findings, sources))


def main() -> bool:
    known = commands()
    # The build compiles the conformance rows as one file.
    rows = known[str(TOP / "build/tests/all_rows.cpp")]
    known |= {str(path): f"{rows} -DJOINED" for path in TOP.glob("tests/conformance/*_rows.cpp")}
    alike: dict[tuple[Path, str], list[str]] = defaultdict(list)
    for name in sorted(sys.stdin.read().split()):
        source = TOP / name
        if str(source) not in known and re.search("/cuda/|/gpu_|/nccl_", name):
            print(f"clang-tidy skips {name}, which needs NVIDIA's headers")
        elif str(source) not in known or re.search(r"^int main\(", source.read_text(), re.MULTILINE):
            alike[source, ""].append(str(source))
        else:
            alike[source.parent, known[str(source)]].append(str(source))

    groups = [each[at : at + MOST_JOINED] for each in alike.values() for at in range(0, len(each), MOST_JOINED)]
    jobs = {str(WORK / f"joined_{at}.cpp"): group for at, group in enumerate(sorted(groups, key=len, reverse=True))}
    known |= {joined: known[group[0]] for joined, group in jobs.items() if len(group) > 1}
    WORK.mkdir(exist_ok=True)
    entries = [{"directory": str(TOP / "build"), "file": f, "command": f"{c} -c {f}"} for f, c in known.items()]
    (WORK / "compile_commands.json").write_text(json.dumps(entries))
    with ThreadPoolExecutor(int(sys.argv[1])) as pool:
        report = "".join(pool.map(check, jobs, jobs.values()))
    print(report, end="")
    return bool(report)


if __name__ == "__main__":
    sys.exit(main())
